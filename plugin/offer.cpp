#include "plugin/offer.hpp"

#include <set>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"
#include "kube/fit.hpp"
#include "node/shares.hpp"

namespace rocport::plugin {
namespace {

// The kubelet drops a list of more than 4 MiB, and shows a capacity of 0.
constexpr std::uint64_t kMostShareIds = 1 << 16;

// As "cpx_nps4"; empty for a GPU that cannot be split.
std::string partition_mode(const Gpu& gpu) {
  if (gpu.compute_partition.empty() || gpu.memory_partition.empty()) return "";
  return lower_case(gpu.compute_partition + "_" + gpu.memory_partition);
}

}  // namespace

bool Resource::is_shared() const {
  return name == kube::kShareResource;
}

Resources offer_resources(const std::vector<WatchedGpu>& gpus, const Inventory& inventory, const Settings& settings,
                          Naming naming) {
  Resources resources;
  const auto add = [&](const std::string& name, OfferedGpu gpu) {
    resources.try_emplace(name, Resource{name, {}, settings.card_nodes}).first->second.gpus.push_back(std::move(gpu));
  };
  std::set<std::string> modes;
  std::uint64_t share_ids = 0;
  for (const auto& [gpu, health] : gpus) {
    const bool present = health.fault != Fault::vanished;
    if (const auto gib = node::shared_gib(settings, inventory, gpu)) {
      // Memory that is gone is no capacity, and the extender must not count on it.
      if (!present || *gib == 0) continue;
      add(std::string(kube::kShareResource), {gpu, health, *gib, node::usable_gib(inventory, gpu)});
      share_ids += *gib;
      continue;
    }
    const std::string mode = partition_mode(gpu);
    if (present && !mode.empty()) modes.insert(mode);
    add("amd.com/" + (naming == Naming::mixed && !mode.empty() ? mode : "gpu"), {gpu, health});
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
  for (const OfferedGpu& each : resource.gpus) {
    if (!resource.is_shared()) devices.push_back({each.gpu.plugin_id, each.health.healthy(), each.gpu.numa_node});
    // With NUMA hints the kubelet would pick some of a share's ids itself, on any GPU.
    for (unsigned unit = 0; unit < each.shared_gib; ++unit) {
      devices.push_back({node::share_id(each.gpu, unit), each.health.healthy()});
    }
  }
  return devices;
}

std::string summary_of(const Resource& resource) {
  unsigned healthy = 0;
  unsigned all = 0;
  for (const OfferedGpu& each : resource.gpus) {
    const unsigned devices = resource.is_shared() ? each.shared_gib : 1;
    all += devices;
    if (each.health.healthy()) healthy += devices;
  }
  return fmt::format("{}: {} of {}{} healthy", resource.name, healthy, all, resource.is_shared() ? " GiB" : "");
}

}  // namespace rocport::plugin
