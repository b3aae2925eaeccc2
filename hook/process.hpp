#pragma once

#include <string>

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

  // The runtime has not pivoted yet: the process's own root is still the host's, and the image lies below it.
  Fd open_root(const std::string& path) const;
  bool has_own_users() const { return has_own_users_; }

  // From here on, what we mount is the container's alone, and host paths are not to be trusted.
  void enter_mount_namespace() const;

 private:
  pid_t pid_;
  Fd handle_;
  Fd proc_;
  // What only a tracer may learn is learnt at once, so that a child with no such power can use this object.
  Fd host_root_;
  bool has_own_users_ = false;
};

}  // namespace rocport::hook
