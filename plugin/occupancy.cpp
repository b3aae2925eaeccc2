#include "plugin/occupancy.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "kube/kubelet/pod_resources.hpp"

namespace rocport::plugin {
namespace {

// None if the kubelet does not say.
std::set<std::string> granted_ids(const std::vector<std::string>& kubelet_roots) try {
  std::set<std::string> ids;
  const std::optional<std::string> root = kube::find_kubelet_root(kubelet_roots);
  if (!root) return ids;
  for (kube::GrantedContainer& each : kube::PodResources(*root).list().granted) ids.merge(each.device_ids);
  return ids;
} catch (const Error&) {
  return {};
}

}  // namespace

std::string describe_use(const Gpu& gpu, const VramUse& use) {
  return fmt::format("{} is not free: process {} of the node holds {} MiB on it", gpu.name, use.pid,
                     (use.bytes - 1) / kMiB + 1);
}

bool is_outside_kubernetes(std::string_view cgroups) {
  // Seen from a pod the path may begin at "pod<UID>", and a kubelet that makes no cgroups leaves the engine's names.
  for (std::size_t at = cgroups.find("/pod"); at != std::string_view::npos; at = cgroups.find("/pod", at + 1)) {
    if (parse_number(cgroups.substr(at + 4, 8), 16)) return false;
  }
  const auto has = [&](std::string_view mark) { return contains(cgroups, mark); };
  return !cgroups.empty() && !has("kubepods") && !has("/k8s.io/") && !has("cri-containerd") && !has("/crio-");
}

Occupancy read_occupancy(const HostPaths& paths, const std::vector<std::string>& kubelet_roots) try {
  Occupancy occupancy{read_vram_use(paths)};
  for (const VramUse& use : occupancy.uses) {
    if (use.bytes < kOccupyingBytes) continue;
    const auto cgroups = read_attribute(fmt::format("{}/{}/cgroup", paths.proc, use.pid));
    if (is_outside_kubernetes(cgroups.value_or(""))) occupancy.outsiders.insert(use.pid);
  }
  if (!occupancy.outsiders.empty()) occupancy.granted = granted_ids(kubelet_roots);
  return occupancy;
} catch (const Error&) {
  return {};
}

std::map<std::string, std::string> gpus_to_withhold(const Resource& resource, const Occupancy& occupancy,
                                                    const std::set<std::string>& refused) {
  std::map<std::string, std::string> withheld;
  for (const node::GpuStatus& each : resource.gpus) {
    if (each.is_sliced()) continue;
    const std::string& id = each.gpu.plugin_id;
    const auto occupant = std::ranges::find_if(occupancy.uses, [&](const VramUse& use) {
      return use.kfd_gpu_id == each.gpu.kfd_gpu_id && use.bytes >= kOccupyingBytes && !use.has_wrapped() &&
             (refused.contains(id) || (occupancy.outsiders.contains(use.pid) && !occupancy.granted.contains(id)));
    });
    if (occupant != occupancy.uses.end()) withheld[id] = describe_use(each.gpu, *occupant);
  }
  return withheld;
}

}  // namespace rocport::plugin
