#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "usage/heading.hpp"
#include "usage/sheet.hpp"

// Where the parts of a price list are in its sheet.
namespace rocport::usage {

struct ListColumn {
  // With its cells from any rows of units below it.
  std::string heading;
  Meanings words;
  bool has_amounts = false;
  bool has_text = false;
};

struct ListLayout {
  char delimiter = ',';
  std::vector<SheetRow> comments;
  std::vector<SheetRow> titles;
  // With no cells if the list has none.
  SheetRow heading;
  std::vector<SheetRow> units;
  std::vector<SheetRow> body;
  // As many as the widest row has.
  std::vector<ListColumn> columns;
  std::size_t price_column = 0;
  std::size_t model_column = 0;
  PriceClaim claim = PriceClaim::kNone;
};

// It is an error unless exactly one column is known to hold the price of a GPU-hour.
ListLayout lay_out_list(std::string_view text, std::string_view name);

}  // namespace rocport::usage
