#pragma once

#include <cstdint>
#include <string>

// Money and time with no floating point.
namespace rocport::usage {

__extension__ using Wide = unsigned __int128;

// A sum of fractions, with nothing rounded away: three thirds of a GPU make one.
class ExactSum {
 public:
  void add(Wide numerator, std::uint64_t denominator);

  // The sum times `factor` and divided by `divisor`, to the nearest whole number; a half goes up.
  Wide rounded(Wide divisor, Wide factor = 1) const;

 private:
  Wide whole_ = 0;
  Wide remainder_ = 0;
  Wide denominator_ = 1;
};

// Overflow is an error.
Wide checked_sum(Wide one, Wide other);
Wide checked_product(Wide one, Wide other);
std::uint64_t checked_narrow(Wide number);

std::uint64_t power_of_ten(unsigned exponent);

// 1250 with 2 places is "12.50".
std::string decimal_text(Wide units, unsigned places);

}  // namespace rocport::usage
