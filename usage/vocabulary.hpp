#pragma once

#include <span>
#include <string_view>

// Every word that means something in a price list.
namespace rocport::usage {

enum class Meaning {
  kUnknown,
  kOne,
  kYear,
  kNumber,
  kPercent,

  kPrice,
  // "Hourly", or a price and an hour in one word.
  kHourlyPrice,
  kCurrency,
  kPer,
  kGpu,
  kHour,
  // Joins other words, or says nothing about what is priced.
  kFiller,
  kTax,
  // Harmless beside an hour. With no hour, as in "list price", it may be the price of the card itself.
  kPlan,
  // How often bills come, which is harmless beside an hour too.
  kBilling,
  // "Min" is a minute too.
  kMinimum,

  kHours,
  // Another period, or a purchase.
  kOtherPeriod,
  // The same, but common in other senses: "this year", "mis à jour".
  kMaybePeriod,
  // What else is sold by the hour: nodes, memory, energy.
  kOtherGoods,
  // Cents and thousands.
  kScale,

  // These head the other columns.
  kModel,
  kName,
  kUnit,
  kCurrencyColumn,
};

struct Synonyms {
  Meaning meaning;
  // Words and phrases with commas between them.
  std::string_view words;
};

// Currency signs and ISO codes are not listed, since ICU knows them. A word here overrides a code.
std::span<const Synonyms> vocabulary();

}  // namespace rocport::usage
