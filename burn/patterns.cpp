#include "burn/patterns.hpp"

#include <fmt/core.h>

#include "burn/scramble.hpp"

namespace rocport::burn {

Pattern pattern_of_round(std::uint64_t seed, std::uint64_t round) {
  const std::uint64_t cycle = round / 4;
  const Pattern plain = round % 4 < 2 ? Pattern{scramble(seed, 2 * cycle), scramble(seed, 2 * cycle + 1) | 1}
                                      : Pattern{0x5555555555555555 ^ (std::uint64_t{1} << (cycle % 64)), 0};
  return round % 2 == 0 ? plain : Pattern{~plain.base, 0 - plain.stride};
}

Damage judge_digests(std::span<const Digest> digests, Pattern pattern, std::uint64_t begin, std::uint64_t salt) {
  constexpr std::uint64_t strides = kStretchWords * (kStretchWords - 1) / 2;
  Damage damage;
  for (const Digest& digest : digests) {
    const std::uint64_t sum = salt + kStretchWords * pattern.word(begin) + strides * pattern.stride;
    if (digest.sum != sum || digest.wrong_words != 0 || digest.flipped_bits != 0) {
      // The digest itself may be what is damaged.
      const bool counted = digest.wrong_words > 0 && digest.wrong_words <= kStretchWords && digest.flipped_bits != 0;
      if (damage.words == 0) {
        const std::string place = fmt::format("the 512 KiB of memory at {:#x}", begin * sizeof(std::uint64_t));
        damage.first = counted ? fmt::format("{} have the bits {:#018x} wrong, in {} of their words", place,
                                             digest.flipped_bits, digest.wrong_words)
                               : fmt::format("the device's checksum of {} is wrong", place);
      }
      damage.words += counted ? digest.wrong_words : 1;
    }
    begin += kStretchWords;
  }
  return damage;
}

Damage judge_words(std::span<const std::uint64_t> words, Pattern pattern, std::uint64_t begin) {
  Damage damage;
  for (const std::uint64_t word : words) {
    if (word != pattern.word(begin) && damage.words++ == 0) {
      damage.first = fmt::format("the word of memory at {:#x} reached the host as {:#018x}, not {:#018x}",
                                 begin * sizeof word, word, pattern.word(begin));
    }
    ++begin;
  }
  return damage;
}

}  // namespace rocport::burn
