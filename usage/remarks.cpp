#include "usage/remarks.hpp"

namespace rocport::usage {
namespace {

bool is_count(Meaning word) {
  return is_one_of(word, {Meaning::kOne, Meaning::kNumber, Meaning::kYear});
}

bool is_hours(Meaning word) {
  return word == Meaning::kHour || word == Meaning::kHours;
}

// Where the "per" of "per node", "per 8 GPUs" or "per a day" would be, given where its object is.
std::size_t place_of_per(const Meanings& words, std::size_t object) {
  const Meaning before = meaning_at(words, object - 1);
  return object - (is_count(before) || before == Meaning::kFiller ? 2 : 1);
}

// As in "per day" and "prices for 8 GPUs". "Year 2026" is a date.
bool is_divisor(const Meanings& words, std::size_t at) {
  using enum Meaning;
  const std::size_t per = place_of_per(words, at);
  if (meaning_at(words, at - 1) == kYear || meaning_at(words, at + 1) == kYear) return false;
  return meaning_at(words, per) == kPer || (is_count(meaning_at(words, at - 1)) && meaning_at(words, per) == kFiller &&
                                            meaning_at(words, per - 1) == kPrice);
}

// As in "day rate" and "node prices". "3月" is a date.
bool is_beside_price(const Meanings& words, std::size_t at) {
  const Meaning before = meaning_at(words, at - 1);
  const Meaning after = meaning_at(words, at + 1);
  return (before == Meaning::kPrice || after == Meaning::kPrice) && !is_count(before) && !is_count(after);
}

bool counts_hours(const Meanings& words, std::size_t at) {
  return words[at] == Meaning::kNumber &&
         is_hours(meaning_at(words, at + (meaning_at(words, at + 1) == Meaning::kGpu ? 2 : 1)));
}

bool divides_by_unknown(const Meanings& words, std::size_t at) {
  using enum Meaning;
  return words[at] == kPer && at + 1 < words.size() && words[at + 1] == kUnknown &&
         (words.size() == 2 || is_one_of(meaning_at(words, at - 1), {kPrice, kCurrency}));
}

bool doubts_the_hour(const Meanings& words) {
  using enum Meaning;
  if (has_any(words, {kOtherPeriod, kBilling})) return true;
  const bool is_only_a_unit = has_only(words, {kMaybePeriod, kMinimum, kCurrency, kUnit, kGpu, kFiller});
  const bool is_about_money = has_any(words, {kPrice, kCurrency, kPer});
  for (std::size_t at = 0; at < words.size(); ++at) {
    const bool is_period = is_one_of(words[at], {kMaybePeriod, kMinimum});
    if (is_period && (is_only_a_unit || is_divisor(words, at))) return true;
    if ((is_period || words[at] == kOtherGoods) && is_beside_price(words, at)) return true;
    if ((is_about_money && counts_hours(words, at)) || divides_by_unknown(words, at)) return true;
  }
  return false;
}

bool doubts_the_gpu(const Meanings& words) {
  using enum Meaning;
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (words[at] != kOtherGoods && (words[at] != kGpu || meaning_at(words, at - 1) != kNumber)) continue;
    // "8 GPUs per node" describes the hardware.
    const bool is_hardware = is_one_of(meaning_at(words, place_of_per(words, at) - 1), {kGpu, kOtherGoods});
    if (is_hours(meaning_at(words, at + 1)) || (is_divisor(words, at) && !is_hardware)) return true;
  }
  return false;
}

// "10,000 GPUs" has the "000" of "EUR '000".
bool names_scale(const Meanings& words) {
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (words[at] == Meaning::kScale && !is_count(meaning_at(words, at - 1))) return true;
  }
  return false;
}

}  // namespace

bool remark_contradicts(const Meanings& remark, PriceClaim claim) {
  return names_scale(remark) || (claim < PriceClaim::kPerGpuHour && doubts_the_gpu(remark)) ||
         (claim < PriceClaim::kPerHour && doubts_the_hour(remark));
}

bool side_cell_contradicts(const Meanings& cell, PriceClaim claim) {
  using enum Meaning;
  if (cell.empty() || (is_count(cell.front()) && cell != Meanings{kOne, kOtherPeriod})) return false;
  return (!has_any(cell, {kUnknown}) || has_any(cell, {kPer, kPrice})) && remark_contradicts(cell, claim);
}

bool unit_contradicts(const Meanings& unit, PriceClaim claim) {
  using enum Meaning;
  if (is_hourly_unit(unit) || has_only(unit, {kCurrency}) || unit == Meanings{kHours} ||
      unit == Meanings{kGpu, kHours}) {
    return false;
  }
  return claim < PriceClaim::kPerHour ||
         has_any(unit, {kOtherPeriod, kMaybePeriod, kMinimum, kOtherGoods, kScale, kNumber});
}

bool unheaded_cell_contradicts(const Meanings& cell, PriceClaim claim) {
  using enum Meaning;
  const bool is_length = cell.size() == 2 && ((cell[0] == kNumber && is_hours(cell[1])) ||
                                              (is_count(cell[0]) && is_one_of(cell[1], {kMaybePeriod, kMinimum})));
  // A sum of money that could not be read may be the real price.
  if (has_any(cell, {kCurrency}) && has_any(cell, {kNumber, kOne}) && claim < PriceClaim::kPerHour) return true;
  return (is_length && claim < PriceClaim::kPerHour) || cell == Meanings{kOtherGoods} ||
         remark_contradicts(cell, claim);
}

}  // namespace rocport::usage
