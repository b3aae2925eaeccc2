#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "usage/interval.hpp"

namespace rocport::usage {

struct Price {
  std::string model;
  unsigned line = 0;
  // For an hour of a whole physical GPU, with kPricePlaces. Nothing where the cell is empty.
  std::optional<std::uint64_t> hourly;
};

struct PriceList {
  std::string name;
  // As the list writes it; empty if it does not.
  std::string currency;
  std::vector<Price> prices;
  // The cells above the prices. One that names a model may be a mistyped entry, which "*" must not hide.
  std::vector<Price> titles;
};

// A column of models and a column of prices, among titles, headings and other columns. Whatever could be read in two
// ways is an error that names the line.
PriceList parse_prices(std::string_view bytes, const std::string& name);

// The price of the closest entry: the model's full name, its device id, the longest run of words from its name, its gfx
// target, or "*". No entry, or two as close as each other, is an error.
std::uint64_t hourly_price(const PriceList& list, const BilledGpu& gpu);

}  // namespace rocport::usage
