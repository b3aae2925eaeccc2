#include "usage/layout.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <iterator>
#include <optional>
#include <ranges>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"
#include "usage/amount.hpp"

namespace rocport::usage {
namespace {

using SheetPlace = std::vector<SheetRow>::iterator;

bool is_amount(std::string_view cell) {
  return split_amount(cell).has_value();
}

bool has_price(const SheetRow& row) {
  return row.cells.size() > 1 && std::ranges::any_of(row.cells, is_amount);
}

// In a heading, "#" alone is over the rows' numbers.
bool is_comment(const SheetRow& row) {
  return row.cells.front().starts_with('#') && (row.cells.front() != "#" || row.cells.size() == 1 || has_price(row));
}

// A decimal comma makes every such row look comma-separated too, so the comma has to be strictly better.
char best_delimiter(std::string_view text) {
  char best = ',';
  std::ptrdiff_t most = 0;
  for (const char candidate : {'\t', ';', '|', ','}) {
    const std::ptrdiff_t count = std::ranges::count_if(split_sheet(text, candidate), [&](const SheetRow& row) {
      return has_price(row) && !is_comment(row) && (most == 0 || row.cells.front().find(best) == std::string::npos);
    });
    if (count <= most) continue;
    best = candidate;
    most = count;
  }
  return best;
}

bool mentions_money(const Meanings& words) {
  using enum Meaning;
  return has_any(words, {kPrice, kHourlyPrice}) || (has_any(words, {kCurrency}) && has_any(words, {kPer}));
}

bool heads_with(const SheetRow& row, const std::function<bool(const Meanings&)>& test) {
  return row.cells.size() > 1 && !has_price(row) &&
         std::ranges::any_of(row.cells, [&](const std::string& cell) { return test(meanings_of(cell)); });
}

bool is_heading_of_money(const SheetRow& row) {
  return heads_with(
      row, [](const Meanings& words) { return mentions_money(words) || claim_of_heading(words) != PriceClaim::kNone; });
}

// A lone "USD/h" is the second line of whatever heading is over it.
bool continues_heading(const SheetRow& row, const SheetRow& above) {
  return std::ranges::count(row.cells, "") + 1 == std::ssize(row.cells) && !has_price(above) &&
         !cell_at(above, row.cells.size() - 1).empty() &&
         std::ranges::count(above.cells, "") + 1 < std::ssize(above.cells);
}

bool is_row_of_units(const SheetRow& row) {
  return heads_with(row, [](const Meanings& words) { return !words.empty() && !has_any(words, {Meaning::kUnknown}); });
}

// A title can have a number too, so a price below a heading is preferred.
SheetPlace first_price(std::vector<SheetRow>& rows) {
  const auto is_valid_heading = [](const SheetRow& row) {
    return heads_with(row, [](const Meanings& words) { return claim_of_heading(words) != PriceClaim::kNone; });
  };
  auto price = std::find_if(std::ranges::find_if(rows, is_valid_heading), rows.end(), has_price);
  if (price == rows.end()) price = std::find_if(std::ranges::find_if(rows, is_heading_of_money), rows.end(), has_price);
  return price == rows.end() ? std::ranges::find_if(rows, has_price) : price;
}

// The nearest row that speaks of money, or else whatever text is over the first price. With neither, the price itself.
SheetPlace heading_above(SheetPlace top, SheetPlace price) {
  const auto upwards = std::ranges::subrange(std::make_reverse_iterator(price), std::make_reverse_iterator(top));
  if (const auto found = std::ranges::find_if(upwards, is_heading_of_money); found != upwards.end()) {
    const auto row = found.base() - 1;
    return row != top && continues_heading(*row, *(row - 1)) ? row - 1 : row;
  }
  const std::size_t column = std::ranges::find_if(price->cells, is_amount) - price->cells.begin();
  return std::find_if(top, price, [&](const SheetRow& row) { return !cell_at(row, column).empty(); });
}

void divide_rows(ListLayout& layout, std::vector<SheetRow> rows) {
  const auto price = first_price(rows);
  if (price == rows.end()) return;
  const auto heading = heading_above(rows.begin(), price);
  layout.titles.assign(rows.begin(), heading);
  if (heading != price) layout.heading = *heading;
  for (auto row = heading == price ? price : heading + 1; row != rows.end(); ++row) {
    if (row->cells == layout.heading.cells) continue;
    (row < price && is_row_of_units(*row) ? layout.units : layout.body).push_back(std::move(*row));
  }
}

std::vector<ListColumn> describe_columns(const ListLayout& layout) {
  std::vector<ListColumn> columns;
  const auto each_cell = [&](const SheetRow& row, void (*note)(ListColumn&, const std::string&)) {
    columns.resize(std::max(columns.size(), row.cells.size()));
    for (std::size_t at = 0; at < row.cells.size(); ++at) {
      if (!row.cells[at].empty()) note(columns[at], row.cells[at]);
    }
  };
  const auto add_to_heading = [](ListColumn& column, const std::string& cell) {
    column.heading.append(column.heading.empty() ? "" : " ").append(cell);
  };
  each_cell(layout.heading, add_to_heading);
  for (const SheetRow& row : layout.units) each_cell(row, add_to_heading);
  for (const SheetRow& row : layout.body) {
    each_cell(row, [](ListColumn& column, const std::string& cell) {
      (is_amount(cell) ? column.has_amounts : column.has_text) = true;
    });
  }
  for (ListColumn& column : columns) column.words = meanings_of(column.heading);
  return columns;
}

std::vector<std::size_t> columns_where(const ListLayout& layout, const std::function<bool(const ListColumn&)>& test) {
  std::vector<std::size_t> found;
  for (std::size_t at = 0; at < layout.columns.size(); ++at) {
    if (test(layout.columns[at])) found.push_back(at);
  }
  return found;
}

// A bare "price" is not believed beside another column of money.
std::vector<std::size_t> price_candidates(const ListLayout& layout) {
  std::vector<std::size_t> found = columns_where(
      layout, [](const ListColumn& column) { return claim_of_heading(column.words) >= PriceClaim::kPerHour; });
  if (!found.empty()) return found;
  found = columns_where(layout, [](const ListColumn& column) {
    return claim_of_heading(column.words) == PriceClaim::kBarePrice ||
           (column.has_amounts && mentions_money(column.words));
  });
  return found.empty() ? columns_where(layout, &ListColumn::has_amounts) : found;
}

std::optional<std::size_t> find_model_column(const ListLayout& layout) {
  using enum Meaning;
  const std::array tests = {+[](const ListColumn& column) { return has_any(column.words, {kModel}); },
                            +[](const ListColumn& column) {
                              return column.has_text && has_any(column.words, {kGpu, kName});
                            },
                            +[](const ListColumn& column) { return column.has_text; },
                            // A model can be a bare number, as 7900 is.
                            +[](const ListColumn& column) {
                              return has_any(column.words, {kGpu, kName});
                            }};
  for (const auto test : tests) {
    std::vector<std::size_t> found = columns_where(layout, test);
    std::erase(found, layout.price_column);
    if (!found.empty()) return found.front();
  }
  return std::nullopt;
}

}  // namespace

ListLayout lay_out_list(std::string_view text, std::string_view name) {
  ListLayout layout{.delimiter = best_delimiter(text)};
  std::vector<SheetRow> rows;
  for (SheetRow& row : split_sheet(text, layout.delimiter)) {
    (is_comment(row) ? layout.comments : rows).push_back(std::move(row));
  }
  divide_rows(layout, std::move(rows));
  if (layout.body.empty()) {
    fail("{} holds no price; write a model and its price per hour on each line, as MI210,0.75", printable(name));
  }
  layout.columns = describe_columns(layout);
  const bool has_heading = !layout.heading.cells.empty();
  const std::string place =
      fmt::format("{}, line {}", printable(name), (has_heading ? layout.heading : layout.body.front()).line);
  const std::vector<std::size_t> candidates = price_candidates(layout);
  if (candidates.size() != 1) {
    fail("{}: several columns could hold the price; head one, and only one, \"price per hour\"", place);
  }
  layout.price_column = candidates.front();
  const ListColumn& prices = layout.columns[layout.price_column];
  layout.claim = prices.heading.empty() ? PriceClaim::kBarePrice : claim_of_heading(prices.words);
  if (layout.claim == PriceClaim::kNone) {
    fail(
        "{}: {} is not known to be the price of one GPU for one hour; give such prices, in whole units of money, under "
        "the heading \"price per hour\"",
        place, quote(prices.heading));
  }
  const std::optional<std::size_t> model_column = find_model_column(layout);
  if (!model_column) fail("{}: no column holds the GPU's model; head one \"model\"", place);
  layout.model_column = *model_column;
  return layout;
}

}  // namespace rocport::usage
