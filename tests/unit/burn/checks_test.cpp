#include <numeric>

#include "burn/patterns.hpp"
#include "burn/products.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::burn {
namespace {

constexpr unsigned kOrder = 16;

// The long way.
std::vector<std::int64_t> totals_of(const Factors& factors, unsigned turns) {
  std::vector<std::int64_t> totals(std::size_t{kOrder} * kOrder);
  for (unsigned turn = 0; turn < turns; ++turn) {
    for (unsigned at = 0; at < totals.size(); ++at) {
      float sum = 0;
      for (unsigned k = 0; k < kOrder; ++k) {
        sum += factors.left[k * kOrder + (at / kOrder + turn) % kOrder] * factors.right[k * kOrder + at % kOrder];
      }
      totals[at] += (turn + 1) * static_cast<std::int64_t>(sum);
    }
  }
  return totals;
}

TEST_CASE("a right product passes, and any bit that is flipped once or twice in a row shows that row") {
  const Factors factors = make_factors(kOrder, 1);
  const ExpectedTotals expected = expect_totals(factors, 20, 2);
  const std::vector<std::int64_t> right = totals_of(factors, 20);
  CHECK(wrong_rows(expected, right).empty());
  for (unsigned bit = 0; bit < 64; ++bit) {
    std::vector<std::int64_t> totals = right;
    for (const unsigned column : {3, 11}) {
      totals[5 * kOrder + column] ^= static_cast<std::int64_t>(std::uint64_t{1} << bit);
      CHECK(wrong_rows(expected, totals) == std::vector<unsigned>{5});
    }
  }
}

TEST_CASE("the totals of other factors, or of a turn too few, are wrong in every row") {
  const ExpectedTotals expected = expect_totals(make_factors(kOrder, 1), 3, 2);
  CHECK(wrong_rows(expected, totals_of(make_factors(kOrder, 7), 3)).size() == kOrder);
  CHECK(wrong_rows(expected, totals_of(make_factors(kOrder, 1), 2)).size() == kOrder);
}

TEST_CASE("the number of turns follows the device's speed, within bounds") {
  CHECK(next_turns(10, 0.25, 0.5) == 20);
  CHECK(next_turns(10, 0, 0.5) == 80);
  CHECK(next_turns(1, 9, 0.5) == 1);
  CHECK(next_turns(kMostTurns, 0.01, 0.5) == kMostTurns);
}

TEST_CASE("each pair of rounds turns every bit over, and no round repeats the one before") {
  for (std::uint64_t round = 0; round < 600; round += 2) {
    for (const std::uint64_t at : {0ULL, 1ULL, 1ULL << 35}) {
      CHECK(pattern_of_round(9, round).word(at) == ~pattern_of_round(9, round + 1).word(at));
      CHECK(pattern_of_round(9, round + 1).word(at) != pattern_of_round(9, round + 2).word(at));
    }
  }
}

TEST_CASE("a digest passes only with the sum of its own words and salt, whatever the device counted") {
  const Pattern pattern = pattern_of_round(9, 0);
  constexpr std::uint64_t begin = 3 * kStretchWords;
  std::vector<std::uint64_t> words(kStretchWords);
  for (std::uint64_t at = 0; at < words.size(); ++at) words[at] = pattern.word(begin + at);
  const std::uint64_t sum = std::accumulate(words.begin(), words.end(), std::uint64_t{77});
  const auto judge = [&](Digest digest, std::uint64_t at) { return judge_digests({&digest, 1}, pattern, at, 77); };
  CHECK(judge({sum}, begin).words == 0);
  CHECK(judge({sum}, 0).words == 1);
  CHECK(judge({sum + 1}, begin).first == "the device's checksum of the 512 KiB of memory at 0x180000 is wrong");
  CHECK(judge({sum, 2, 0x10}, begin).words == 2);
  CHECK(judge({sum, UINT64_MAX, 1}, begin).words == 1);

  CHECK(judge_words(words, pattern, begin).words == 0);
  words[1] ^= 4;
  CHECK(contains(judge_words(words, pattern, begin).first, "0x180008"));
}

}  // namespace
}  // namespace rocport::burn
