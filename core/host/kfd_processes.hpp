#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "core/host/inventory.hpp"

namespace rocport::inline core {

// A monitoring tool that merely starts ROCm holds less than this, and must not block a GPU.
constexpr std::uint64_t kOccupyingBytes = std::uint64_t{64} << 20;

// The memory that one process holds on one GPU.
struct VramUse {
  // In the host's pid namespace, whoever reads it.
  pid_t pid = 0;
  // Matches Gpu::kfd_gpu_id.
  unsigned kfd_gpu_id = 0;
  std::uint64_t bytes = 0;

  // On an APU the driver can subtract what it never added.
  bool has_wrapped() const { return bytes >> 63U != 0; }
};

// From KFD's per-process files, in order of pid and without zeros. These are software counters: no GPU wakes.
// A process that ends meanwhile is left out, and no driver gives an empty list.
std::vector<VramUse> read_vram_use(const HostPaths& paths);

// The process that holds the most of this GPU's memory. A count that has wrapped is passed over.
VramUse largest_use(const Gpu& gpu, const std::vector<VramUse>& uses);

}  // namespace rocport::core
