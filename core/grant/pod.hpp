#pragma once

#include "core/grant/container.hpp"

// Knowing a pod's container from its spec.
namespace rocport::inline core {

// Whether it bears any mark of the kubelet. A pod cannot hide them all. Another container can copy one, so this must
// grant nothing.
bool is_kubernetes(const Container& container);

// From a pod's cgroup path; where the kubelet makes no cgroups, from a CRI runtime's annotation together with a file of
// the kubelet's. Empty for anything less, such as a volume or an annotation alone.
std::string pod_uid_of(const Container& container);

}  // namespace rocport::core
