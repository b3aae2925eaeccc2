#pragma once

#include "core/grant/edits.hpp"
#include "hook/process.hpp"

namespace rocport::hook {

// The cgroups that belong to the container alone, outermost first: its own, and the systemd scope that crun nests that
// in. Never one that holds the hook itself, since that is the engine's.
std::vector<std::string> cgroups_of_container(std::string_view container_cgroup, std::string_view own_cgroup,
                                              std::string_view container_id);

// Lets the container read and write `nodes`, on cgroup v1 or v2. Only the hook alone needs this.
void allow_devices(const HostPaths& paths, const ContainerProcess& process, std::string_view container_id,
                   const std::vector<DeviceNode>& nodes);

}  // namespace rocport::hook
