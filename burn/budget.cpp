#include "burn/budget.hpp"

#include <algorithm>

#include "burn/products.hpp"
#include "core/sys/error.hpp"
#include "core/sys/fd.hpp"

namespace rocport::burn {
namespace {

// What the runtime is left for its queues and code.
std::uint64_t less_reserve(std::uint64_t bytes) {
  return bytes - std::min(bytes / 2, std::max<std::uint64_t>(256 * kMiB, bytes / 10));
}

std::uint64_t budget_for(const Device& device, const Surroundings& surroundings, unsigned sharers,
                         std::optional<unsigned> wanted_mib) {
  std::uint64_t most = less_reserve(device.free_bytes);
  const char* bound = "the device's free memory";
  const auto keep_within = [&](std::uint64_t bytes, const char* what) {
    if (less_reserve(bytes) >= most) return;
    most = less_reserve(bytes);
    bound = what;
  };
  const std::uint64_t of_system = surroundings.spare_system_bytes / std::max(sharers, 1U);
  if (device.uses_system_memory) keep_within(of_system, "the system's spare memory");
  if (device.is_gpu && surroundings.share_bytes) keep_within(*surroundings.share_bytes, "this container's share");

  const std::uint64_t needed = std::uint64_t{wanted_mib.value_or(kLeastMib)} * kMiB;
  if (needed > most) {
    fail("{} {} MiB, but {} leaves room for {}", wanted_mib ? "--memory asks for" : "the test needs", needed / kMiB,
         bound, most / kMiB);
  }
  if (wanted_mib) return needed;

  // Those who share the memory may want theirs at any time.
  if (device.uses_system_memory) most = std::min(most, of_system / 4);
  most = std::min<std::uint64_t>(most,
                                 device.is_gpu ? less_reserve(device.memory_bytes / surroundings.replicas) : 64 * kMiB);
  return std::max(most, needed);
}

// Two factors of floats, and totals of 64 bits.
std::uint64_t matrix_bytes(std::uint64_t order) {
  return 16 * order * order;
}

}  // namespace

Layout plan_layout(const Device& device, const Surroundings& surroundings, unsigned sharers,
                   std::optional<unsigned> wanted_mib) {
  Layout layout{.order = device.is_gpu ? kLargestOrder : 256,
                .bytes = budget_for(device, surroundings, sharers, wanted_mib) / kMiB * kMiB};
  while (matrix_bytes(layout.order) > layout.bytes / 2) layout.order /= 2;
  const std::uint64_t largest = std::clamp<std::uint64_t>(device.largest_buffer / kMiB, 1, 1024) * kMiB;
  // One MiB is for the digests.
  for (std::uint64_t left = layout.bytes - matrix_bytes(layout.order) - kMiB; left > 0; left -= layout.blocks.back()) {
    layout.blocks.push_back(std::min(left, largest));
  }
  return layout;
}

}  // namespace rocport::burn
