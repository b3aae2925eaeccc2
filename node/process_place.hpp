#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "core/host/paths.hpp"

// Which container or pod a process runs in.
namespace rocport::node {

// A pod's UID and a runtime's id have at least this many digits.
constexpr std::size_t kShortestId = 32;

// What /proc tells any user of where a process runs. Its own variables and name count for nothing, as it can set them.
struct ProcessPlace {
  std::string cgroups;
  // Those of its mount sources that name a pod's container, one a line.
  std::string mounts;
  // The number of its first mount, which no other mount namespace has.
  std::string first_mount;
};

// Empty for a process that has ended.
ProcessPlace read_place(const HostPaths& paths, pid_t pid);

// As in "/podUID/" and "-podUID.slice", where systemd spells it with underscores. The first counts, since a container
// may name the cgroups below its own. Empty if there is none.
std::string_view first_pod_uid(std::string_view path);

// The same, as Kubernetes spells it.
std::string pod_uid_in(std::string_view path);

}  // namespace rocport::node
