#include "plugin/offer.hpp"

#include <algorithm>
#include <set>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"
#include "kube/fit.hpp"
#include "kube/kubelet/device_ids.hpp"

namespace rocport::plugin {
namespace {

// The kubelet drops a list of more than 4 MiB, and shows a capacity of 0.
constexpr std::uint64_t kMostIds = 1 << 16;

bool is_on_offer(const Resource& resource, const node::GpuStatus& each) {
  return each.health.healthy() && !resource.withheld.contains(each.gpu.plugin_id);
}

unsigned count_devices(const node::GpuStatus& each) {
  return each.is_shared() ? each.capacity.offered_gib : each.policy.replicas;
}

void check_length(const Resource& resource) {
  std::uint64_t ids = 0;
  for (const node::GpuStatus& each : resource.gpus) ids += count_devices(each);
  if (ids <= kMostIds) return;
  if (resource.is_shared()) {
    fail("the shared GPUs have {} GiB, and the kubelet can list {}; share fewer of them", ids, kMostIds);
  }
  fail("{} would have {} devices, and the kubelet can list {}; lower `replicas`", resource.name, ids, kMostIds);
}

// With hints the kubelet would pick some ids itself: a share's on any GPU, and several slices on one. And if only the
// whole GPUs had them, a strict topology manager would admit no pod to a slice.
bool has_numa_hints(const Resource& resource) {
  return !resource.is_shared() && std::ranges::none_of(resource.gpus, &node::GpuStatus::is_sliced) &&
         std::ranges::none_of(resource.leaving,
                              [](const auto& each) { return kube::parse_slice_id(each.first).has_value(); });
}

}  // namespace

bool Resource::is_shared() const {
  return name == kube::kShareResource;
}

bool Resource::has_whole_gpus() const {
  return !is_shared() && !std::ranges::all_of(gpus, &node::GpuStatus::is_sliced);
}

std::string whole_resource_name(const Gpu& gpu, Naming naming) {
  const std::string mode = gpu.card->mode();
  return "amd.com/" + (naming == Naming::mixed && !mode.empty() ? mode : "gpu");
}

std::string choose_single_mode(const node::NodeSnapshot& node, const std::string& earlier) {
  std::map<std::string, std::set<std::string>> cards;
  for (const node::GpuStatus& each : node.gpus) {
    const std::string mode = each.gpu.card->mode();
    if (mode.empty() || !each.is_present() || !each.policy.offered || each.is_shared()) continue;
    cards[mode].insert(each.gpu.pci_address);
  }
  if (cards.empty() || cards.contains(earlier)) return earlier;
  const auto rank = [](const auto& each) { return std::pair(each.second.size(), each.first.starts_with("spx")); };
  return std::ranges::max_element(cards, {}, rank)->first;
}

bool is_in_other_mode(const node::GpuStatus& gpu, const std::string& single_mode) {
  const std::string mode = gpu.gpu.card->mode();
  return !gpu.is_shared() && !single_mode.empty() && !mode.empty() && mode != single_mode;
}

Resources offer_resources(const node::NodeSnapshot& node, Naming naming, const std::string& single_mode) {
  Resources resources;
  const auto add = [&](const std::string& name, const node::GpuStatus& gpu) {
    resources.try_emplace(name, Resource{name, {}, node.settings && node.settings->card_nodes})
        .first->second.gpus.push_back(gpu);
  };
  for (const node::GpuStatus& each : node.gpus) {
    if (!each.is_offered() || is_in_other_mode(each, single_mode)) continue;
    if (each.is_shared()) {
      // Memory that is gone is no capacity, and the extender must not count on it.
      if (!each.is_present() || each.capacity.offered_gib == 0) continue;
      add(std::string(kube::kShareResource), each);
      continue;
    }
    add(whole_resource_name(each.gpu, naming), each);
  }
  for (const auto& [name, resource] : resources) check_length(resource);
  return resources;
}

std::vector<ListedDevice> list_devices(const Resource& resource) {
  std::vector<ListedDevice> devices;
  const bool hinted = has_numa_hints(resource);
  for (const node::GpuStatus& each : resource.gpus) {
    const bool healthy = is_on_offer(resource, each);
    for (unsigned at = 0; at < count_devices(each); ++at) {
      if (each.is_shared()) {
        devices.push_back({kube::share_id(each.gpu, at), healthy});
      } else if (each.is_sliced()) {
        devices.push_back({kube::slice_id(each.gpu, at, each.policy.replicas), healthy});
      } else {
        devices.push_back({each.gpu.plugin_id, healthy, hinted ? each.gpu.card->numa_node : std::nullopt});
      }
    }
  }
  for (const auto& [id, each] : resource.leaving) {
    devices.push_back({id, each.healthy, hinted ? each.numa_node : std::nullopt});
  }
  return devices;
}

std::string summary_of(const Resource& resource) {
  unsigned healthy = 0;
  unsigned all = 0;
  for (const node::GpuStatus& each : resource.gpus) {
    const unsigned devices = count_devices(each);
    all += devices;
    if (is_on_offer(resource, each)) healthy += devices;
  }
  return fmt::format("{}: {} of {}{} healthy", resource.name, healthy, all, resource.is_shared() ? " GiB" : "");
}

}  // namespace rocport::plugin
