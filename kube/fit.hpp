#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace rocport::kube {

// One unit is one GiB of one shared GPU.
constexpr std::string_view kShareResource = "amd.com/gpu-mem";

// Where a share goes: the GPU with the least free memory that holds it, and the first of equals.
// The plugin places shares with this function and the extender predicts them with it.
constexpr std::optional<std::size_t> best_fit(std::span<const std::uint64_t> free_gib, std::uint64_t wanted_gib) {
  std::optional<std::size_t> best;
  for (std::size_t gpu = 0; gpu < free_gib.size(); ++gpu) {
    if (free_gib[gpu] >= wanted_gib && (!best || free_gib[gpu] < free_gib[*best])) best = gpu;
  }
  return best;
}

}  // namespace rocport::kube
