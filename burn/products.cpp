#include "burn/products.hpp"

#include <algorithm>

#include "burn/scramble.hpp"

namespace rocport::burn {
namespace {

constexpr std::int64_t kLargestFactor = 63;
constexpr std::int64_t kLargestEntry = kLargestFactor * kLargestFactor * kLargestOrder;
constexpr std::int64_t kLargestTotal = kLargestEntry * kMostTurns * (kMostTurns + 1) / 2;
static_assert(kLargestEntry < 1 << 24);

std::vector<float> random_factor(std::size_t entries, std::uint64_t seed) {
  std::vector<float> factor(entries);
  std::uint64_t bits = 0;
  for (std::size_t at = 0; at < entries; ++at) {
    bits = at % 8 == 0 ? scramble(seed, at) : bits >> 8;
    factor[at] = static_cast<float>(2 * static_cast<std::int64_t>(bits & kLargestFactor) - kLargestFactor);
  }
  return factor;
}

// Modulo 2⁶⁴, as all of the check is.
std::uint64_t whole(float entry) {
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(entry));
}

}  // namespace

Factors make_factors(unsigned order, std::uint64_t seed) {
  const std::size_t entries = std::size_t{order} * order;
  return {order, random_factor(entries, scramble(seed, 0)), random_factor(entries, scramble(seed, 1))};
}

ExpectedTotals expect_totals(const Factors& factors, unsigned turns, std::uint64_t seed) {
  const std::size_t order = factors.order;
  ExpectedTotals expected{std::vector<std::uint64_t>(order), std::vector<std::uint64_t>(order)};
  for (std::size_t column = 0; column < order; ++column) expected.weights[column] = scramble(seed, column) | 1;

  std::vector<std::uint64_t> of_product(order);
  for (std::size_t k = 0; k < order; ++k) {
    std::uint64_t of_right = 0;
    for (std::size_t at = 0; at < order; ++at) of_right += whole(factors.right[k * order + at]) * expected.weights[at];
    for (std::size_t row = 0; row < order; ++row) of_product[row] += whole(factors.left[k * order + row]) * of_right;
  }
  for (std::size_t turn = 0; turn < turns; ++turn) {
    for (std::size_t row = 0; row < order; ++row) {
      expected.row_sums[row] += (turn + 1) * of_product[(row + turn) & (order - 1)];
    }
  }
  return expected;
}

std::vector<unsigned> wrong_rows(const ExpectedTotals& expected, std::span<const std::int64_t> totals) {
  const std::size_t order = expected.weights.size();
  std::vector<unsigned> wrong;
  for (unsigned row = 0; row < order; ++row) {
    std::uint64_t sum = 0;
    // Two flips of the top bit would cancel in the sum, whatever the weights.
    bool in_range = true;
    for (std::size_t column = 0; column < order; ++column) {
      const std::int64_t total = totals[row * order + column];
      in_range &= total >= -kLargestTotal && total <= kLargestTotal;
      sum += static_cast<std::uint64_t>(total) * expected.weights[column];
    }
    if (!in_range || sum != expected.row_sums[row]) wrong.push_back(row);
  }
  return wrong;
}

unsigned next_turns(unsigned turns, double taken, double wanted) {
  const double growth = std::min(8.0, wanted / std::max(taken, 1e-9));
  return static_cast<unsigned>(std::clamp(turns * growth, 1.0, double{kMostTurns}));
}

}  // namespace rocport::burn
