#include "scheduler/capacity.hpp"

#include <algorithm>

#include "kube/fit.hpp"

namespace rocport::scheduler {
namespace {

constexpr int kBestScore = 10;

// Takes the demand from the GPU that the plugin would choose.
template <typename AnyDemand>
bool place(std::vector<std::uint64_t>& free_gib, const AnyDemand& demand) {
  const auto gpu = kube::best_fit(free_gib, demand.opening_gib);
  if (!gpu || free_gib[*gpu] < demand.gib) return false;
  free_gib[*gpu] -= demand.gib;
  return true;
}

// Valid until the thread's next call. It saves an allocation for every node of every request.
std::vector<std::uint64_t>& scratch_copy(const std::vector<std::uint64_t>& free_gib) {
  thread_local std::vector<std::uint64_t> copy;
  copy = free_gib;
  return copy;
}

bool replay_succeeds(const NodeCapacity& capacity, const SharingPod& pod) {
  std::vector<std::uint64_t>& free_gib = scratch_copy(capacity.free_gib);
  return std::ranges::all_of(pod.demands, [&](const MemoryDemand& demand) { return place(free_gib, demand); });
}

// Whether best_fit finds a GPU for every demand in every order of admission, even if other pods end in between, which
// moves its choices. It can fail a demand only when the others have left each GPU short of it; so it is enough that the
// others are too small, or too few, to do that wherever they go. This takes no search through orders.
bool fits_in_every_order(const std::vector<std::uint64_t>& free_gib, const std::vector<UnconfirmedDemand>& demands) {
  std::uint64_t sum = 0;
  std::uint64_t largest = 1;
  for (const UnconfirmedDemand& demand : demands) {
    sum += demand.gib;
    largest = std::max(largest, demand.gib);
  }
  return std::ranges::all_of(demands, [&](const UnconfirmedDemand& demand) {
    if (demand.admitted) return true;
    // A demand that grows may be opened on a GPU that holds no more than its first container.
    if (demand.gib > demand.opening_gib && free_gib.size() > 1) return false;
    std::uint64_t gib_to_block = 0;
    std::uint64_t demands_to_block = 0;
    for (const std::uint64_t free : free_gib) {
      if (free < demand.gib) continue;
      gib_to_block += free - demand.gib + 1;
      demands_to_block += (free - demand.gib) / largest + 1;
    }
    return sum - demand.gib < gib_to_block || demands.size() - 1 < demands_to_block;
  });
}

}  // namespace

std::optional<std::size_t> confirmed_gpu(const kube::NodeReport& report, const SharingPod& pod,
                                         const MemoryDemand& demand) {
  for (std::size_t gpu = 0; gpu < report.gpus.size(); ++gpu) {
    for (const auto& [holder, name, portion] : report.gpus[gpu].holders) {
      if ((portion.is_memory() || !report.gpus[gpu].shared) &&
          portion.gib_of(report.gpus[gpu].total_gib) == demand.reported_container.gib &&
          holder.container == demand.reported_container.name && holder.qualified_pod() == pod.name) {
        return gpu;
      }
    }
  }
  return std::nullopt;
}

NodeCapacity capacity_on(const kube::NodeReport& report, std::span<const SharingPod> pods) {
  NodeCapacity capacity;
  std::vector<std::uint64_t> booked(report.gpus.size());
  for (const SharingPod& pod : pods) {
    capacity.has_terminating_pod |= pod.terminating;
    for (const MemoryDemand& demand : pod.demands) {
      if (const auto gpu = confirmed_gpu(report, pod, demand)) {
        booked[*gpu] += demand.gib;
      } else {
        capacity.unconfirmed.push_back({demand.opening_gib, demand.gib, pod.admitted});
      }
    }
  }
  for (std::size_t index = 0; index < report.gpus.size(); ++index) {
    const kube::ReportedGpu& gpu = report.gpus[index];
    if (!gpu.shared) continue;
    for (const Assignment& each : gpu.holders) {
      const std::string name = each.holder.qualified_pod();
      if (std::ranges::count(pods, name, &SharingPod::name) == 0) capacity.departed.push_back(name);
    }
    // The plugin offers none of its memory until the pods of its earlier pool have gone.
    const auto is_share = [](const Assignment& each) { return each.portion.is_memory(); };
    if (!gpu.healthy || !gpu.offered || gpu.total_gib == 0 || !std::ranges::all_of(gpu.holders, is_share)) continue;
    capacity.total_gib.push_back(gpu.total_gib);
    capacity.free_gib.push_back(gpu.total_gib - std::min<std::uint64_t>(gpu.total_gib, booked[index]));
  }
  return capacity;
}

Fit judge(const NodeCapacity& capacity, const SharingPod& pod) {
  if (capacity.total_gib.empty()) return Fit::kNoGpu;
  if (!replay_succeeds(capacity, pod)) {
    return std::ranges::max(pod.demands, {}, &MemoryDemand::gib).gib > std::ranges::max(capacity.total_gib)
               ? Fit::kTooLarge
               : Fit::kNoRoom;
  }
  if (std::ranges::count(capacity.departed, pod.name) != 0) return Fit::kUncertain;
  // With nothing else under way, the replay is what the plugin will do.
  if (capacity.unconfirmed.empty() && !capacity.has_terminating_pod) return Fit::kFits;
  std::vector<UnconfirmedDemand> demands = capacity.unconfirmed;
  for (const MemoryDemand& demand : pod.demands) demands.push_back({demand.opening_gib, demand.gib});
  return fits_in_every_order(capacity.free_gib, demands) ? Fit::kFits : Fit::kUncertain;
}

int score(const NodeCapacity& capacity, const SharingPod& pod, Strategy strategy) {
  std::vector<std::uint64_t>& free_gib = scratch_copy(capacity.free_gib);
  for (const UnconfirmedDemand& demand : capacity.unconfirmed) place(free_gib, demand);
  const auto gpu = pod.demands.empty() ? std::nullopt : kube::best_fit(free_gib, pod.demands.front().opening_gib);
  if (!gpu) return 0;
  // Rounded up, so that the smallest share tells a large GPU from an untouched one.
  const std::uint64_t total = capacity.total_gib[*gpu];
  const auto fullness = static_cast<int>(((total - free_gib[*gpu]) * kBestScore + total - 1) / total);
  return strategy == Strategy::kBinpack ? fullness : kBestScore - fullness;
}

}  // namespace rocport::scheduler
