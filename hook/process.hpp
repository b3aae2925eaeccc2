#pragma once

#include <string>

#include "core/grant/id_map.hpp"
#include "core/host/paths.hpp"
#include "core/sys/fd.hpp"

namespace rocport::hook {

// The container's first process, pinned so that a reused pid cannot stand in for it.
class ContainerProcess {
 public:
  ContainerProcess(const HostPaths& paths, pid_t pid);

  pid_t pid() const { return pid_; }

  // A file of /proc/PID.
  std::string read(const std::string& name) const;

  // The folder that /proc/PID/root or /proc/PID/cwd leads to, as the container's mount namespace has it.
  Fd folder(const std::string& link) const;

  bool shares_namespace(const std::string& kind) const;

  IdMaps id_maps() const;

  // From here on, what we mount is the container's alone, and host paths are not to be trusted.
  void enter_mount_namespace() const;

 private:
  pid_t pid_;
  Fd handle_;
  Fd proc_;
  Fd own_proc_;
};

}  // namespace rocport::hook
