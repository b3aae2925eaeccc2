#include "plugin/offer.hpp"

#include <set>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"
#include "kube/fit.hpp"
#include "kube/kubelet/device_ids.hpp"

namespace rocport::plugin {
namespace {

// The kubelet drops a list of more than 4 MiB, and shows a capacity of 0.
constexpr std::uint64_t kMostShareIds = 1 << 16;

bool is_on_offer(const Resource& resource, const node::GpuStatus& each) {
  return each.health.healthy() && !resource.withheld.contains(each.gpu.plugin_id);
}

}  // namespace

bool Resource::is_shared() const {
  return name == kube::kShareResource;
}

Resources offer_resources(const node::NodeSnapshot& node, Naming naming) {
  Resources resources;
  const auto add = [&](const std::string& name, const node::GpuStatus& gpu) {
    resources.try_emplace(name, Resource{name, {}, node.settings && node.settings->card_nodes})
        .first->second.gpus.push_back(gpu);
  };
  std::set<std::string> modes;
  std::uint64_t share_ids = 0;
  for (const node::GpuStatus& each : node.gpus) {
    if (each.is_shared()) {
      // Memory that is gone is no capacity, and the extender must not count on it.
      if (!each.is_present() || each.capacity.offered_gib == 0) continue;
      add(std::string(kube::kShareResource), each);
      share_ids += each.capacity.offered_gib;
      continue;
    }
    const std::string mode = each.gpu.card->mode();
    if (each.is_present() && !mode.empty()) modes.insert(mode);
    add("amd.com/" + (naming == Naming::mixed && !mode.empty() ? mode : "gpu"), each);
  }
  if (naming == Naming::single && modes.size() > 1) {
    fail("the GPUs are in different partition modes ({}); split them alike, or use --resource_naming_strategy=mixed",
         join({modes.begin(), modes.end()}, ", "));
  }
  if (share_ids > kMostShareIds) {
    fail("the shared GPUs have {} GiB, and the kubelet can list {}; share fewer of them", share_ids, kMostShareIds);
  }
  return resources;
}

std::vector<ListedDevice> list_devices(const Resource& resource) {
  std::vector<ListedDevice> devices;
  for (const node::GpuStatus& each : resource.gpus) {
    if (!resource.is_shared()) {
      devices.push_back({each.gpu.plugin_id, is_on_offer(resource, each), each.gpu.card->numa_node});
    }
    // With NUMA hints the kubelet would pick some of a share's ids itself, on any GPU.
    for (unsigned unit = 0; each.is_shared() && unit < each.capacity.offered_gib; ++unit) {
      devices.push_back({kube::share_id(each.gpu, unit), each.health.healthy()});
    }
  }
  return devices;
}

std::string summary_of(const Resource& resource) {
  unsigned healthy = 0;
  unsigned all = 0;
  for (const node::GpuStatus& each : resource.gpus) {
    const unsigned devices = resource.is_shared() ? each.capacity.offered_gib : 1;
    all += devices;
    if (is_on_offer(resource, each)) healthy += devices;
  }
  return fmt::format("{}: {} of {}{} healthy", resource.name, healthy, all, resource.is_shared() ? " GiB" : "");
}

}  // namespace rocport::plugin
