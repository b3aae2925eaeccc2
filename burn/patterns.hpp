#pragma once

#include <cstdint>
#include <span>
#include <string>

// Memory patterns whose sums the host can work out without a copy of the memory.
namespace rocport::burn {

// The device gives one digest for each 512 KiB.
constexpr std::uint64_t kStretchWords = 65536;
constexpr std::uint64_t kStretchBytes = kStretchWords * sizeof(std::uint64_t);

struct Pattern {
  std::uint64_t base = 0;
  std::uint64_t stride = 0;

  std::uint64_t word(std::uint64_t at) const { return base + at * stride; }
};

// In turn: random words that differ at every address, their complement, alternating bits with one that walks, and the
// complement of that. So each pair of rounds holds every bit at both values.
Pattern pattern_of_round(std::uint64_t seed, std::uint64_t round);

// What the device read in one stretch.
struct Digest {
  // Of the words and a salt, which is new for each inspection. It shows that the device really read them.
  std::uint64_t sum = 0;
  std::uint64_t wrong_words = 0;
  std::uint64_t flipped_bits = 0;
};

struct Damage {
  std::uint64_t words = 0;
  std::string first;
};

// Both take the pattern of the whole memory, and the word of it at which their data begin.
Damage judge_digests(std::span<const Digest> digests, Pattern pattern, std::uint64_t begin, std::uint64_t salt);
Damage judge_words(std::span<const std::uint64_t> words, Pattern pattern, std::uint64_t begin);

}  // namespace rocport::burn
