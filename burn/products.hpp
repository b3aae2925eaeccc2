#pragma once

#include <cstdint>
#include <span>
#include <vector>

// Matrix products that have one right answer, and a check of it that takes the host n² steps, not n³.
namespace rocport::burn {

constexpr unsigned kLargestOrder = 2048;
constexpr unsigned kMostTurns = 4096;

// Small odd numbers. No term of a product is zero, and a float holds every partial sum exactly, in any order.
struct Factors {
  // A power of two.
  unsigned order = 0;
  // By columns.
  std::vector<float> left;
  // By rows.
  std::vector<float> right;
};

Factors make_factors(unsigned order, std::uint64_t seed);

// Row r of the totals is the sum, over each turn t, of (t + 1) times row (r + t) mod order of the product. This is
// Freivalds' check in whole numbers: each row, weighed with random odd numbers, must give a known sum.
struct ExpectedTotals {
  std::vector<std::uint64_t> weights;
  std::vector<std::uint64_t> row_sums;
};

ExpectedTotals expect_totals(const Factors& factors, unsigned turns, std::uint64_t seed);
std::vector<unsigned> wrong_rows(const ExpectedTotals& expected, std::span<const std::int64_t> totals);

// How many turns would take `wanted` seconds, if `turns` took `taken`. It grows with care.
unsigned next_turns(unsigned turns, double taken, double wanted);

}  // namespace rocport::burn
