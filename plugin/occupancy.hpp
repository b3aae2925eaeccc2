#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/host/kfd_processes.hpp"
#include "core/host/paths.hpp"
#include "plugin/offer.hpp"

// Whole GPUs that the kubelet takes for free while a process holds their memory. A refused pod fails for good and its
// controller makes the next at once, so such a GPU is also withheld from the list.
namespace rocport::plugin {

std::string describe_use(const Gpu& gpu, const VramUse& use);

// By the text of /proc/PID/cgroup. In doubt it is a pod's: the scheduler would count a pod's withheld GPU twice.
bool is_outside_kubernetes(std::string_view cgroups);

struct Occupancy {
  std::vector<VramUse> uses;
  // Those of them that are known to run in no pod.
  std::set<pid_t> outsiders;
  // The device ids that pods have. The kubelet is asked only if there is an outsider.
  std::set<std::string> granted;
};

// Empty if it cannot be read, which is no reason to withhold anything.
Occupancy read_occupancy(const HostPaths& paths, const std::vector<std::string>& kubelet_roots);

// Why, by device id: each GPU that an outsider occupies and no pod has, and each of `refused` that is still occupied.
std::map<std::string, std::string> gpus_to_withhold(const Resource& resource, const Occupancy& occupancy,
                                                    const std::set<std::string>& refused);

}  // namespace rocport::plugin
