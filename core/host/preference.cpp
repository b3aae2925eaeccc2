#include "core/host/preference.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "core/host/kfd_processes.hpp"

namespace rocport::inline core {
namespace {

// Keys, of which the lowest is best.
auto class_of(const Gpu& gpu) {
  return std::pair(gpu.card->unified_memory, gpu.partition.has_value());
}

// Cards of one model differ by some MiB, as their firmware reserves and retires memory.
auto make_of(const Gpu& gpu) {
  const std::uint64_t gib = (gpu.vram_bytes.value_or(0) + (1U << 29)) >> 30;
  return std::tuple(~gib, ~gpu.simd_count, gpu.device_id);
}

// Takes what is certain from the free GPUs, and drops what is out of the question.
struct Shortlist {
  std::vector<Candidate> free;
  GpuSet taken;
  std::size_t count;

  std::size_t wanted() const { return count - taken.size(); }
  bool has_choice() const { return count > taken.size() && free.size() > wanted(); }

  // Those that rank before the last that is needed are certain, and its equals stay.
  template <typename Key>
  void keep_lowest(const Key& key) {
    if (!has_choice()) return;
    std::ranges::stable_sort(free, {}, key);
    const auto last = key(free[wanted() - 1]);
    for (const Candidate& each : free) {
      if (key(each) < last) taken.push_back(each.gpu);
    }
    std::erase_if(free, [&](const Candidate& each) { return key(each) != last; });
  }

  // The best group that is large enough stays, one like the GPUs already taken first.
  template <typename Kind>
  void keep_alike(const Kind& kind) {
    if (!has_choice()) return;
    const GpuSet earlier = taken;
    const auto key = [&](const Candidate& each) {
      const auto is_alike = [&](const Gpu* other) { return kind(*other) == kind(*each.gpu); };
      return std::pair(std::ranges::none_of(earlier, is_alike), kind(*each.gpu));
    };
    std::map<decltype(key(free.front())), std::vector<Candidate>> groups;
    for (const Candidate& each : free) groups[key(each)].push_back(each);
    const auto enough =
        std::ranges::find_if(groups, [&](const auto& group) { return group.second.size() >= wanted(); });
    if (enough == groups.end()) return keep_lowest(key);
    free = std::move(enough->second);
  }
};

}  // namespace

GpuSet choose_gpus(std::vector<Candidate> free, std::size_t count, GpuSet required) {
  Shortlist list{std::move(free), std::move(required), count};
  list.keep_lowest([](const Candidate& each) {
    return std::pair(each.used_bytes < kOccupyingBytes ? 0 : each.used_bytes, each.slices_taken);
  });
  list.keep_alike(class_of);
  list.keep_alike(make_of);
  list.keep_lowest(
      [&](const Candidate& each) { return std::pair(each.used_bytes != 0, count == 1 && !each.is_sliced); });
  GpuSet equals;
  for (const Candidate& each : list.free) equals.push_back(each.gpu);
  return choose_connected_gpus(equals, count, list.taken);
}

}  // namespace rocport::core
