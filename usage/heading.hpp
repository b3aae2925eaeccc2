#pragma once

#include "usage/words.hpp"

// What a heading or a unit says. The grammar is closed: with one unknown word or stray number, it says nothing.
namespace rocport::usage {

// Each says more than the one before.
enum class PriceClaim { kNone, kBarePrice, kPerHour, kPerGpuHour };

PriceClaim claim_of_heading(const Meanings& heading);

// As "/h", "per GPU-hour" or "EUR/Std." are.
bool is_hourly_unit(const Meanings& unit);

// As "Unit", "Per" or "Billing period" do.
bool heads_units(const Meanings& heading);

}  // namespace rocport::usage
