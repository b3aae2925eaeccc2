#include "usage/amount.hpp"

#include <algorithm>

#include "core/sys/text.hpp"

namespace rocport::usage {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr auto kNowhere = std::string_view::npos;

// An ISO code, or a sign with the letters that may go with it, as in "R$" and "zł".
bool is_currency(std::string_view text) {
  const auto is_capital = [](char byte) { return byte >= 'A' && byte <= 'Z'; };
  const auto is_sign = [](char byte) { return byte == '$' || (byte & 0x80) != 0; };
  if (text.empty() || text == "kr" || (text.size() == 3 && std::ranges::all_of(text, is_capital))) return true;
  // Dashes and the minus sign are not currencies, nor is a hundredth of one.
  if (contains(text, "\xe2\x80") || contains(text, "\xe2\x88") || contains(text, "¢")) return false;
  return text.size() <= 5 && std::ranges::any_of(text, is_sign) &&
         std::ranges::all_of(text, [&](char byte) { return is_sign(byte) || std::isalpha(byte) != 0; });
}

std::string_view without_hourly_unit(std::string_view text) {
  const std::string lower = lower_case(text);
  for (const std::string_view unit : {"/h", "/hr", "/hour", "/ h", "/ hr", "/ hour", "per hour"}) {
    if (lower.ends_with(unit)) return trim(text.substr(0, text.size() - unit.size()));
  }
  return text;
}

// Only thousands are grouped.
std::optional<std::string> without_grouping(std::string_view whole) {
  std::string digits;
  for (std::size_t at = 0; at < whole.size(); ++at) {
    if (kDigits.find(whole[at]) != kNowhere) {
      digits += whole[at];
    } else if (at == 0 || whole.front() == '0' || (whole.size() - at) % 4 != 0) {
      return std::nullopt;
    }
  }
  return digits;
}

}  // namespace

std::optional<WrittenAmount> split_amount(std::string_view text) {
  text = without_hourly_unit(trim(text));
  std::size_t first = text.find_first_of(kDigits);
  if (first == kNowhere) return std::nullopt;
  if (first > 0 && (text[first - 1] == '.' || text[first - 1] == ',')) --first;
  const std::size_t end = text.find_last_of(kDigits) + 1;
  const std::string_view before = trim(text.substr(0, first));
  const std::string_view after = trim(text.substr(end));
  WrittenAmount amount{.currency = std::string(before.empty() ? after : before)};
  if ((!before.empty() && !after.empty()) || !is_currency(amount.currency)) return std::nullopt;
  std::string_view number = text.substr(first, end - first);
  if (const std::size_t at = number.find_first_of("eE"); at != kNowhere) {
    const std::optional<std::int8_t> exponent =
        parse_number<std::int8_t>(number.substr(at + (number[at + 1] == '+' ? 2 : 1)));
    if (!exponent) return std::nullopt;
    amount.exponent = +*exponent;
    number = number.substr(0, at);
  }
  if (number.find_first_not_of("0123456789.,' ") != kNowhere) return std::nullopt;
  amount.number = number;
  return amount;
}

std::optional<char> decimal_mark_of(const WrittenAmount& amount) {
  const std::string& number = amount.number;
  const std::size_t last = number.find_last_of(".,");
  if (last == kNowhere) return std::nullopt;
  const char mark = number[last];
  if (number.find(mark) != last) return mark == '.' ? ',' : '.';
  const bool may_group =
      number.size() - last == 4 && last >= 1 && last <= 3 && number.front() != '0' && amount.exponent == 0;
  return may_group ? std::nullopt : std::optional(mark);
}

std::optional<std::uint64_t> amount_value(const WrittenAmount& amount, char decimal_mark) {
  std::string_view fraction = amount.number;
  std::optional<std::string> digits = without_grouping(take_field(fraction, decimal_mark));
  if (!digits || fraction.find_first_not_of(kDigits) != kNowhere) return std::nullopt;
  digits->append(fraction).insert(0, "0");
  int shift = static_cast<int>(kPricePlaces) + amount.exponent - static_cast<int>(fraction.size());
  for (; shift < 0 && digits->size() > 1 && digits->back() == '0'; ++shift) digits->pop_back();
  if (shift < 0) return std::nullopt;
  const std::optional<std::uint64_t> value = parse_number(digits->append(shift, '0'));
  return value < 1'000'000'000'000'000'000U ? value : std::nullopt;
}

}  // namespace rocport::usage
