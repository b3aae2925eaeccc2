#pragma once

#include <cstdint>
#include <vector>

#include "core/host/placement.hpp"

// Which of the free GPUs a request for any gets, from the shim and from the plugin alike.
namespace rocport::inline core {

struct Candidate {
  const Gpu* gpu = nullptr;
  // The most memory that one process holds on it. 0 for a sliced GPU, which is meant to be busy.
  std::uint64_t used_bytes = 0;
  // The part of its time slices that is taken.
  double slices_taken = 0;
  bool is_sliced = false;
};

// `count` GPUs in index order: all of `required`, and the rest from `free`. Each of these decides among the equals that
// those before it leave:
// 1. Those that no process occupies, and of which the fewest slices are taken.
// 2. Discrete GPUs before integrated ones, and whole before partitions, from one such class if it has enough.
// 3. One model and size if it has enough, and the larger first.
// 4. Those on which no process has any memory. For a lone GPU, a sliced one: that leaves more for a request of several.
// 5. The best connected.
// It needs Detail::full. A count that cannot be met is an error.
GpuSet choose_gpus(std::vector<Candidate> free, std::size_t count, GpuSet required = {});

}  // namespace rocport::core
