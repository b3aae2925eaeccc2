#pragma once

#include <cstdint>

namespace rocport::burn {

// Number `at` of the random sequence that `seed` names. The generator is SplitMix64, which can start anywhere.
constexpr std::uint64_t scramble(std::uint64_t seed, std::uint64_t at) {
  std::uint64_t bits = seed + (at + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace rocport::burn
