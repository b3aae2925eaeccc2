#include "plugin/allocation.hpp"

#include <algorithm>
#include <set>

#include "cdi/spec.hpp"
#include "core/grant/edits.hpp"
#include "core/grant/nodes.hpp"
#include "core/host/preference.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "kube/fit.hpp"
#include "kube/kubelet/device_ids.hpp"
#include "plugin/occupancy.hpp"

namespace rocport::plugin {
namespace {

// Ids by the place of their GPU in Resource::gpus.
using IdsByGpu = std::map<std::size_t, std::set<std::string_view>>;

std::optional<std::size_t> find_gpu(const Resource& resource, std::string_view id) {
  const auto share = resource.is_shared() ? kube::parse_share_id(id) : std::nullopt;
  const auto slice = kube::parse_slice_id(id);
  const auto found = std::ranges::find_if(resource.gpus, [&](const node::GpuStatus& each) {
    if (each.is_sliced()) return slice && each.gpu.name == slice->gpu_name && slice->replicas == each.policy.replicas;
    if (!resource.is_shared()) return each.gpu.plugin_id == id;
    return share && each.gpu.name == share->gpu_name && share->unit < each.capacity.offered_gib;
  });
  return found == resource.gpus.end() ? std::nullopt : std::optional(found - resource.gpus.begin());
}

IdsByGpu check_ids(const Resource& resource, const Ids& ids) {
  IdsByGpu found;
  for (const std::string_view id : ids) {
    const auto at = find_gpu(resource, id);
    if (const auto leaving = resource.leaving.find(id); leaving != resource.leaving.end()) {
      fail("{} is changing pool or going off offer, and takes no new pod until it is free", leaving->second.gpu_name);
    }
    if (!at) fail("{} has no device {}; `rocport list` shows this node's GPUs", resource.name, quote(id));
    const node::GpuStatus& offered = resource.gpus[*at];
    if (!offered.health.healthy()) fail("{} is unhealthy: {}", offered.gpu.name, offered.health.reason);
    if (!found[*at].insert(id).second) fail("the request names {} twice", quote(id));
  }
  return found;
}

// The kubelet may not have seen the latest list yet, so ids that cannot be had are merely passed over.
IdsByGpu usable_ids(const Resource& resource, const Ids& ids) {
  IdsByGpu found;
  for (const std::string_view id : ids) {
    const auto at = find_gpu(resource, id);
    if (at && resource.gpus[*at].health.healthy()) found[*at].insert(id);
  }
  return found;
}

// Those that are more in use than any that was chosen.
std::vector<std::string> describe_avoided(const std::vector<Candidate>& free, const GpuSet& chosen,
                                          const std::vector<VramUse>& uses) {
  std::uint64_t tolerated = 0;
  for (const Candidate& each : free) {
    if (std::ranges::count(chosen, each.gpu) != 0) tolerated = std::max(tolerated, each.used_bytes);
  }
  std::vector<std::string> avoided;
  for (const Candidate& each : free) {
    if (each.used_bytes > tolerated) avoided.push_back(describe_use(*each.gpu, largest_use(*each.gpu, uses)));
  }
  return avoided;
}

Preference prefer_gpus(const Resource& resource, IdsByGpu available, const IdsByGpu& included, std::size_t size,
                       const std::vector<VramUse>& uses) {
  GpuSet required;
  for (const auto& [at, ids] : included) {
    if (ids.size() > 1) return {};
    required.push_back(&resource.gpus[at].gpu);
    available.erase(at);
  }
  const std::size_t wanted = size - required.size();
  if (available.size() < wanted && std::ranges::any_of(resource.gpus, &node::GpuStatus::is_sliced)) return {};
  std::vector<Candidate> free;
  for (const auto& [at, ids] : available) {
    const node::GpuStatus& each = resource.gpus[at];
    free.push_back({&each.gpu, each.is_sliced() ? 0 : largest_use(each.gpu, uses).bytes,
                    1 - static_cast<double>(ids.size()) / each.policy.replicas, each.is_sliced()});
  }
  const GpuSet chosen = choose_gpus(free, size, required);
  Preference preference{.avoided = describe_avoided(free, chosen, uses)};
  available.insert(included.begin(), included.end());
  for (const auto& [at, ids] : available) {
    if (std::ranges::count(chosen, &resource.gpus[at].gpu) != 0) preference.ids.push_back(*ids.begin());
  }
  return preference;
}

Ids prefer_share(const Resource& resource, IdsByGpu available, const IdsByGpu& included, std::size_t size) {
  if (included.size() > 1) return {};
  Ids preferred;
  std::vector<std::uint64_t> free_gib(resource.gpus.size());
  for (const auto& [at, ids] : included) {
    for (const std::string_view id : ids) available[at].erase(id);
    preferred.assign(ids.begin(), ids.end());
  }
  for (const auto& [at, ids] : available) {
    if (included.empty() || included.contains(at)) free_gib[at] = ids.size();
  }
  const std::size_t wanted = size - preferred.size();
  const auto chosen = kube::best_fit(free_gib, wanted);
  if (!chosen) return {};
  std::copy_n(available[*chosen].begin(), wanted, std::back_inserter(preferred));
  return preferred;
}

void check_one_gpu(const Resource& resource, const IdsByGpu& found, std::size_t gib) {
  if (found.size() == 1) return;
  std::vector<std::string> parts;
  for (const auto& [at, ids] : found) parts.push_back(fmt::format("{} on {}", ids.size(), resource.gpus[at].gpu.name));
  fail("a share must fit on one GPU, but these {} GiB are {}; ask for less, or let rocport-scheduler place the pod",
       gib, join(parts, " and "));
}

void check_distinct_gpus(const Resource& resource, const IdsByGpu& found, std::size_t count) {
  for (const auto& [at, ids] : found) {
    if (ids.size() == 1) continue;
    fail(
        "{} of {} must be {} different GPUs, but {} of them are slices of {}, which give no more than one does; ask "
        "for fewer, or use a node where that many GPUs have room",
        count, resource.name, count, ids.size(), resource.gpus[at].gpu.name);
  }
}

void check_unoccupied(const Gpu& gpu, const std::vector<VramUse>& uses) {
  const VramUse use = largest_use(gpu, uses);
  if (use.bytes < kOccupyingBytes) return;
  fail("{}; end it, or run rocport-plugin with --allow-occupied", describe_use(gpu, use));
}

}  // namespace

Preference prefer_devices(const Resource& resource, const PreferenceRequest& request,
                          const std::vector<VramUse>& uses) {
  if (std::cmp_less(request.size, request.must_include.size())) {
    fail("{} devices are wanted, but {} must be included", request.size, request.must_include.size());
  }
  const IdsByGpu included = check_ids(resource, request.must_include);
  IdsByGpu available = usable_ids(resource, request.available);
  if (resource.is_shared()) return {prefer_share(resource, std::move(available), included, request.size)};
  return prefer_gpus(resource, std::move(available), included, request.size, uses);
}

Allocation allocate_devices(const Resource& resource, const Ids& ids, Handover handover,
                            const std::vector<VramUse>& uses) {
  if (!resource.refusal.empty()) fail("{}", resource.refusal);
  if (ids.empty()) fail("the request for {} names no device", resource.name);
  const IdsByGpu found = check_ids(resource, ids);
  Allocation allocation;
  if (resource.is_shared()) {
    check_one_gpu(resource, found, ids.size());
    allocation.variables["ROCPORT_GPU_MEM_SHARE_GIB"] = std::to_string(ids.size());
    allocation.variables["ROCPORT_GPU_MEM_TOTAL_GIB"] =
        std::to_string(resource.gpus[found.begin()->first].capacity.usable_gib);
    allocation.description = fmt::format("{} GiB of ", ids.size());
  } else {
    check_distinct_gpus(resource, found, ids.size());
  }
  std::vector<std::string> names;
  std::vector<std::string> slices;
  bool has_slice = false;
  for (const auto& [at, its_ids] : found) {
    const Gpu& gpu = resource.gpus[at].gpu;
    const Policy& policy = resource.gpus[at].policy;
    if (policy.sharing == Sharing::none) check_unoccupied(gpu, uses);
    has_slice |= policy.sharing == Sharing::time;
    slices.push_back(std::to_string(policy.replicas));
    names.push_back(policy.sharing == Sharing::time ? "a slice of " + gpu.name : gpu.name);
    if (handover == Handover::cdi) {
      allocation.cdi_names.push_back(cdi::qualified_cdi_name(gpu.name));
    } else {
      for (const DeviceNode& node : nodes_of(gpu, resource.card_nodes)) allocation.nodes.push_back(node.path);
    }
  }
  if (has_slice) allocation.variables["ROCPORT_GPU_REPLICAS"] = join(slices, ",");
  allocation.description += join(names, ", ");
  if (handover == Handover::cdi) {
    // The kubelet merges the annotations of a container's resources, so each resource has a key of its own.
    allocation.annotations["cdi.k8s.io/rocport_" + base_name(resource.name)] = join(allocation.cdi_names, ",");
  } else {
    allocation.nodes.emplace(allocation.nodes.begin(), kKfdPath);
  }
  return allocation;
}

}  // namespace rocport::plugin
