#pragma once

#include <vector>

#include "core/host/inventory.hpp"

namespace rocport::inline core {

// GPUs of one inventory, each at most once.
using GpuSet = std::vector<const Gpu*>;

// `count` GPUs in index order: all of `required`, and the rest from `free`, which may or may not hold `required` too.
// The choice has the most pairs on one card, then in one XGMI hive, then on one NUMA node; among equals it leaves the
// remainder that is best by the same measure. It needs Detail::full. A count that cannot be met is an error.
GpuSet choose_connected_gpus(const GpuSet& free, std::size_t count, const GpuSet& required = {});

}  // namespace rocport::core
