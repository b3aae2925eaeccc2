#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "node/process_place.hpp"

// Which container of which pod a process is in. Unlike the metrics, this never takes the likeliest.
namespace rocport::agent {

// One run of a container.
struct PodContainer {
  // It ends in the runtime's id, which is new at each restart. Pods can share a pid namespace, but never this.
  std::string cgroup;
  std::string pod_uid;
  std::string name;

  bool operator==(const PodContainer&) const = default;
};

// From /proc/PID/cgroup, without the cgroups that the container has made below its own. Empty outside a pod's
// container.
std::string container_cgroup_of(std::string_view cgroups);

// Nothing unless the cgroup and the kubelet's mounts agree on the pod, and the mounts name one container.
std::optional<PodContainer> pod_container_of(const node::ProcessPlace& place);

}  // namespace rocport::agent
