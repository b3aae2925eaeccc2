#include "usage/decimal.hpp"

#include <utility>

#include "core/sys/error.hpp"

namespace rocport::usage {
namespace {

Wide common_divisor(Wide one, Wide other) {
  while (other != 0) one = std::exchange(other, one % other);
  return one;
}

[[noreturn]] void fail_as_too_large() {
  fail("a sum is too large to compute exactly; report a shorter period or fewer ledgers");
}

}  // namespace

Wide checked_sum(Wide one, Wide other) {
  if (one + other < one) fail_as_too_large();
  return one + other;
}

void ExactSum::add(Wide numerator, std::uint64_t denominator) {
  if (denominator != 1) {
    if (denominator_ % denominator != 0) {
      const Wide factor = denominator / common_divisor(denominator_, denominator);
      denominator_ = checked_product(denominator_, factor);
      remainder_ *= factor;
    }
    remainder_ = checked_sum(remainder_, numerator % denominator * (denominator_ / denominator));
    numerator /= denominator;
    if (remainder_ >= denominator_) {
      remainder_ -= denominator_;
      ++numerator;
    }
  }
  whole_ = checked_sum(whole_, numerator);
}

Wide ExactSum::rounded(Wide divisor, Wide factor) const {
  const Wide halves =
      checked_sum(checked_product(whole_, 2 * factor), checked_product(remainder_, 2 * factor) / denominator_);
  return checked_sum(halves, divisor) / (2 * divisor);
}

Wide checked_product(Wide one, Wide other) {
  Wide product = 0;
  if (__builtin_mul_overflow(one, other, &product)) fail_as_too_large();
  return product;
}

std::uint64_t checked_narrow(Wide number) {
  if (number >> 64 != 0) fail_as_too_large();
  return static_cast<std::uint64_t>(number);
}

std::uint64_t power_of_ten(unsigned exponent) {
  return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1);
}

std::string decimal_text(Wide units, unsigned places) {
  std::string digits = units >> 64 == 0 ? std::to_string(static_cast<std::uint64_t>(units)) : fmt::format("{}", units);
  if (digits.size() <= places) digits.insert(0, places + 1 - digits.size(), '0');
  if (places > 0) digits.insert(digits.size() - places, 1, '.');
  return digits;
}

}  // namespace rocport::usage
