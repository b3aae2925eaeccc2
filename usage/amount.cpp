#include "usage/amount.hpp"

#include <algorithm>

#include "core/sys/text.hpp"
#include "usage/heading.hpp"

namespace rocport::usage {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr auto kNowhere = std::string_view::npos;

// Words leave out punctuation, but a dash or a bracket may make the amount negative.
bool is_currency(std::string_view text) {
  if (text.empty()) return true;
  if (text.ends_with('.')) text.remove_suffix(1);
  return is_letters_and_money(text) && meanings_of(text) == Meanings{Meaning::kCurrency};
}

// The currency in what follows a number, as in "€/h". Nothing if there is more than that and an hourly unit.
std::optional<std::string_view> currency_after(std::string_view text) {
  if (is_currency(text)) return text;
  for (const std::size_t at : {std::size_t{0}, std::min(text.find_first_of(" /"), text.size())}) {
    const std::string_view currency = trim(text.substr(0, at));
    const Meanings unit = meanings_of(text.substr(at));
    // "48 h" is a length of time.
    const bool is_rate = is_one_of(meaning_at(unit, 0), {Meaning::kPer, Meaning::kFiller});
    if (is_rate && is_hourly_unit(unit) && is_currency(currency)) return currency;
  }
  return std::nullopt;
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
  const std::string narrow = with_narrow_digits(text);
  text = trim(narrow);
  std::size_t first = text.find_first_of(kDigits);
  if (first == kNowhere) return std::nullopt;
  if (first > 0 && (text[first - 1] == '.' || text[first - 1] == ',')) --first;
  const std::size_t end = text.find_last_of(kDigits) + 1;
  const std::string_view before = trim(text.substr(0, first));
  if (!is_currency(before)) return std::nullopt;
  const std::optional<std::string_view> after = currency_after(trim(text.substr(end)));
  if (!after || (!before.empty() && !after->empty())) return std::nullopt;
  WrittenAmount amount{.currency = std::string(before.empty() ? *after : before)};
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
