#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "burn/device.hpp"
#include "burn/surroundings.hpp"

// How much of a device's memory the test takes, and for what.
namespace rocport::burn {

constexpr unsigned kLeastMib = 4;

struct Layout {
  // Of the matrices.
  unsigned order = 0;
  // The sizes of the buffers for patterns.
  std::vector<std::uint64_t> blocks;
  // At least the sum of all buffers.
  std::uint64_t bytes = 0;
};

// `sharers` is how many of the loaded devices draw on the system's memory. Fails if `wanted_mib` or the least that a
// test needs is not there.
Layout plan_layout(const Device& device, const Surroundings& surroundings, unsigned sharers,
                   std::optional<unsigned> wanted_mib);

}  // namespace rocport::burn
