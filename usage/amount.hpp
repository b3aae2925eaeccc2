#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Sums of money as people write them: "0.75", "$1,250.00", "1.250,00 €", "0.50 USD/h", "7.5E-01".
namespace rocport::usage {

constexpr unsigned kPricePlaces = 9;

struct WrittenAmount {
  // Digits and separators.
  std::string number;
  int exponent = 0;
  // A sign or code, as written. Often empty.
  std::string currency;
};

// Nothing unless the text is one number, with at most a currency and "per hour" around it.
std::optional<WrittenAmount> split_amount(std::string_view text);

// '.' or ',' if the number shows which is its decimal mark, as "0,750" does and "1,750" does not.
std::optional<char> decimal_mark_of(const WrittenAmount& amount);

// In units of the last of kPricePlaces. Nothing if it is misgrouped, a billion or more, or needs more places.
std::optional<std::uint64_t> amount_value(const WrittenAmount& amount, char decimal_mark);

}  // namespace rocport::usage
