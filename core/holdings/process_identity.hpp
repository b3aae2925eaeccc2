#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "core/host/paths.hpp"

namespace rocport::inline core {

// One process for all time: a pid alone comes round again, and so does a start time after a reboot.
struct ProcessIdentity {
  std::string boot_id;
  pid_t pid = 0;
  std::uint64_t start_ticks = 0;

  bool operator==(const ProcessIdentity&) const = default;
};

std::string read_boot_id(const HostPaths& paths);

// Names our own pid namespace, outside which our pids mean nothing. Empty if unknown.
std::string read_pid_namespace(const HostPaths& paths);

// A process that does not exist is an error.
ProcessIdentity identify_process(const HostPaths& paths, pid_t pid);

// False only when it is known to have ended: an unreadable /proc is an error. `boot_id` is the present one.
bool is_running(const HostPaths& paths, const ProcessIdentity& process, const std::string& boot_id);

}  // namespace rocport::core
