#include "usage/heading.hpp"

#include <algorithm>

namespace rocport::usage {
namespace {

// How many words from `at` make a clause that leaves the unit alone: "min. 1 h", "19 %" of tax, a year, or the 1 of
// "per 1 h".
std::size_t aside_length(const Meanings& words, std::size_t at, bool names_tax) {
  using enum Meaning;
  const auto is = [&](std::size_t ahead, std::initializer_list<Meaning> wanted) {
    return is_one_of(meaning_at(words, at + ahead), wanted);
  };
  const auto is_length = [&](std::size_t ahead) {
    return is(ahead, {kOne, kNumber}) && is(ahead + 1, {kHour, kHours, kMinimum, kOtherPeriod});
  };
  const bool follows_per = meaning_at(words, at - 1) == kPer;
  if (is(0, {kOne}) && is(1, {kHour, kGpu}) && (follows_per || !is(2, {kMinimum}))) return 1;
  if (follows_per) return 0;
  if ((is(0, {kMinimum}) && is_length(1)) || (is_length(0) && is(2, {kMinimum}))) return 3;
  if (names_tax && is(0, {kNumber}) && is(1, {kPercent})) return 2;
  if (names_tax && is(0, {kNumber}) && is(1, {kNumber, kOne}) && is(2, {kPercent})) return 3;
  return is(0, {kYear}) && !is(1, {kHour, kGpu, kCurrency}) ? 1 : 0;
}

// A minimum becomes kBilling, since "price (min. 24 h)" may be the price of those hours.
Meanings without_asides(const Meanings& words) {
  const bool names_tax = has_any(words, {Meaning::kTax});
  Meanings kept;
  for (std::size_t at = 0; at < words.size();) {
    const std::size_t length = aside_length(words, at, names_tax);
    // "Per GPU-hours" has no number, so it is one.
    const std::size_t per = at - (meaning_at(words, at - 1) == Meaning::kGpu ? 2 : 1);
    const bool is_one_hour = words[at] == Meaning::kHours && meaning_at(words, per) == Meaning::kPer;
    if (length == 0) kept.push_back(is_one_hour ? Meaning::kHour : words[at]);
    if (length == 3 && words[at + 2] != Meaning::kPercent) kept.push_back(Meaning::kBilling);
    at += std::max<std::size_t>(length, 1);
  }
  std::erase(kept, Meaning::kFiller);
  std::erase(kept, Meaning::kTax);
  return kept;
}

// "Per" needs its object, and "hour per dollar" is upside down.
bool divides_rightly(const Meanings& words) {
  using enum Meaning;
  bool has_price = false;
  for (std::size_t at = 0; at < words.size(); ++at) {
    has_price = has_price || is_one_of(words[at], {kPrice, kHourlyPrice});
    if (words[at] != kPer) continue;
    const Meaning next = meaning_at(words, at + 1);
    if (!is_one_of(next, {kGpu, kHour, kPlan, kUnit}) && !(has_price && is_one_of(next, {kPrice, kCurrency}))) {
      return false;
    }
  }
  return true;
}

bool is_priced_per(const Meanings& words, Meaning object) {
  return !std::ranges::search(words, Meanings{Meaning::kPer, object}).empty();
}

}  // namespace

PriceClaim claim_of_heading(const Meanings& heading) {
  using enum Meaning;
  const Meanings words = without_asides(heading);
  if (!has_only(words, {kPrice, kHourlyPrice, kCurrency, kPer, kGpu, kHour, kPlan, kBilling, kUnit}) ||
      !divides_rightly(words)) {
    return PriceClaim::kNone;
  }
  if (has_any(words, {kHour, kHourlyPrice})) {
    // "Usage per hour" and "GPU per hour" are not money.
    const bool is_money = has_any(words, {kPrice, kCurrency}) ||
                          (has_any(words, {kHourlyPrice}) && !has_any(heading, {kFiller, kPlan})) ||
                          heading.front() == kPer;
    if (!is_money) return PriceClaim::kNone;
    return has_any(words, {kGpu}) ? PriceClaim::kPerGpuHour : PriceClaim::kPerHour;
  }
  // "Price per GPU" has a unit, and no hour is in it. A filler that joins nothing, as in "price (d)", is a unit too.
  if (meaning_at(heading, heading.size() - 1) == kFiller) return PriceClaim::kNone;
  const bool is_bare =
      has_any(words, {kPrice}) && !has_any(words, {kPlan, kBilling, kUnit}) && !is_priced_per(words, kGpu);
  return is_bare ? PriceClaim::kBarePrice : PriceClaim::kNone;
}

bool is_hourly_unit(const Meanings& unit) {
  Meanings heading = unit;
  heading.insert(heading.begin(), Meaning::kPrice);
  return claim_of_heading(heading) >= PriceClaim::kPerHour;
}

bool heads_units(const Meanings& heading) {
  using enum Meaning;
  return !heading.empty() && (has_any(heading, {kUnit}) || heading.back() == kPer) &&
         has_only(heading, {kUnit, kPer, kPrice, kPlan, kFiller});
}

}  // namespace rocport::usage
