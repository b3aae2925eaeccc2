#include "usage/prices.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <set>
#include <span>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"
#include "usage/amount.hpp"
#include "usage/sheet.hpp"

namespace rocport::usage {
namespace {

// In lower case, with one space around each: " mi250x mi250 ".
std::string spaced_words(std::string_view text) {
  std::string words = " ";
  for (const char byte : lower_case(text)) {
    if (std::isalnum(byte & 0xff) != 0) {
      words += byte;
    } else if (words.back() != ' ') {
      words += ' ';
    }
  }
  return words.back() == ' ' ? words : words + ' ';
}

bool mentions(std::string_view heading, std::initializer_list<std::string_view> words) {
  const std::string spaced = spaced_words(heading);
  return std::ranges::any_of(words, [&](std::string_view word) { return contains(spaced, word); });
}

bool heads_hourly_prices(std::string_view heading) {
  return mentions(heading, {"hour ", "hourly", " hr ", " h "});
}

bool heads_prices(std::string_view heading) {
  return mentions(heading, {"price", " rate", "cost", "preis", "prix", "precio"}) || heads_hourly_prices(heading);
}

bool is_amount(std::string_view cell) {
  return split_amount(cell).has_value();
}

bool has_price(const SheetRow& row) {
  return row.cells.size() > 1 && std::ranges::any_of(row.cells, is_amount);
}

std::string_view cell_at(const SheetRow& row, std::size_t column) {
  return column < row.cells.size() ? std::string_view(row.cells[column]) : std::string_view();
}

// A decimal comma makes every such row look comma-separated too, so the comma has to be strictly better.
std::vector<SheetRow> split_by_best_delimiter(std::string_view text, char& delimiter) {
  std::vector<SheetRow> best;
  for (const char candidate : {'\t', ';', '|', ','}) {
    std::vector<SheetRow> rows = split_sheet(text, candidate);
    if (std::ranges::count_if(rows, has_price) <= std::ranges::count_if(best, has_price)) continue;
    best = std::move(rows);
    delimiter = candidate;
  }
  return best;
}

class PriceReader {
 public:
  PriceReader(std::string_view text, const std::string& name)
      : list_{name}, rows_(split_by_best_delimiter(text, delimiter_)) {}

  PriceList read() {
    if (rows_.empty()) {
      fail("{} holds no price; write a model and its hourly price on each line, as MI210,0.75", printable(list_.name));
    }
    take_heading();
    find_price_column();
    find_model_column();
    find_decimal_mark();
    for (const SheetRow& row : rows_) add_row(row);
    return list_;
  }

 private:
  [[noreturn]] void refuse(const SheetRow& row, std::string_view reason) const {
    fail("{}, line {}: {}", printable(list_.name), row.line, reason);
  }

  // Whatever is above the heading is a title. With no heading that we know, so is all above the first price.
  void take_heading() {
    const auto is_heading = [](const SheetRow& row) {
      return row.cells.size() > 1 && !has_price(row) && std::ranges::any_of(row.cells, heads_prices);
    };
    auto body = std::find_if(std::ranges::find_if(rows_, is_heading), rows_.end(), has_price);
    if (body == rows_.end()) {
      body = std::ranges::find_if(rows_, has_price);
    } else {
      while (!is_heading(*(body - 1))) --body;
      heading_ = *(body - 1);
    }
    for (const SheetRow& row : std::span(rows_.begin(), body)) {
      for (const std::string& cell : row.cells) list_.titles.push_back({cell, row.line});
    }
    rows_.erase(rows_.begin(), body);
  }

  std::vector<std::size_t> columns_where(std::span<const SheetRow> rows, bool (*test)(std::string_view)) const {
    std::set<std::size_t> columns;
    for (const SheetRow& row : rows) {
      for (std::size_t at = 0; at < row.cells.size(); ++at) {
        if (test(row.cells[at])) columns.insert(at);
      }
    }
    return {columns.begin(), columns.end()};
  }

  void find_price_column() {
    std::vector<std::size_t> columns = columns_where({&heading_, 1}, heads_hourly_prices);
    if (columns.empty()) columns = columns_where({&heading_, 1}, heads_prices);
    if (columns.empty()) columns = columns_where(rows_, is_amount);
    if (columns.size() != 1) {
      refuse(heading_.cells.empty() ? rows_.front() : heading_,
             "several columns could hold the price; head one, and only one, \"price per hour\"");
    }
    price_column_ = columns.front();
    const std::string_view title = cell_at(heading_, price_column_);
    if (mentions(title, {"month", "year", "annual", "week", " day ", "daily", " min", " sec", " cent"})) {
      refuse(heading_, fmt::format("{} is not a price for one hour in whole units of money", quote(title)));
    }
  }

  void find_model_column() {
    const std::array tests = {+[](std::string_view cell) { return mentions(cell, {"model"}); },
                              +[](std::string_view cell) {
                                return mentions(cell, {"gpu", "product", "name", "card"});
                              }};
    for (const auto test : tests) {
      if (choose_model_column(columns_where({&heading_, 1}, test))) return;
    }
    if (!choose_model_column(
            columns_where(rows_, [](std::string_view cell) { return !cell.empty() && !is_amount(cell); }))) {
      refuse(rows_.front(), "no column holds the GPU's model; head one \"model\"");
    }
  }

  bool choose_model_column(std::vector<std::size_t> columns) {
    std::erase(columns, price_column_);
    if (!columns.empty()) model_column_ = columns.front();
    return !columns.empty();
  }

  void find_decimal_mark() {
    for (const SheetRow& row : rows_) {
      const std::optional<WrittenAmount> amount = split_amount(cell_at(row, price_column_));
      if (const std::optional<char> mark = amount ? decimal_mark_of(*amount) : std::nullopt) marks_.insert(*mark);
    }
  }

  char decimal_mark_for(const SheetRow& row, const WrittenAmount& amount) const {
    if (const std::optional<char> mark = decimal_mark_of(amount)) return *mark;
    if (marks_.size() == 1) return *marks_.begin();
    const bool has_point = contains(amount.number, ".");
    if (!contains(amount.number, ",") && (!has_point || delimiter_ == ',')) return '.';
    refuse(row, fmt::format("{} could be thousands or decimals; write it with four decimals, or with no separator",
                            quote(amount.number)));
  }

  void note_currency(const SheetRow& row, std::string_view currency) {
    if (list_.currency.empty()) list_.currency = currency;
    if (currency.empty() || currency == list_.currency) return;
    refuse(row, fmt::format("the list mixes {} and {}; use one currency", quote(list_.currency), quote(currency)));
  }

  std::uint64_t read_price(const SheetRow& row, std::string_view cell) {
    const std::optional<WrittenAmount> amount = split_amount(cell);
    const std::optional<std::uint64_t> value =
        amount ? amount_value(*amount, decimal_mark_for(row, *amount)) : std::nullopt;
    if (!amount || !value) {
      refuse(row, fmt::format("{} is not a price; write a number such as 0.75, of at most {} decimals", quote(cell),
                              kPricePlaces));
    }
    note_currency(row, amount->currency);
    for (std::size_t at = 0; at < heading_.cells.size(); ++at) {
      if (amount->currency.empty() && spaced_words(heading_.cells[at]) == " currency ") {
        note_currency(row, cell_at(row, at));
      }
    }
    return *value;
  }

  void add_row(const SheetRow& row) {
    if (row.cells == heading_.cells) return;
    if (delimiter_ == ',' && parse_number(cell_at(row, price_column_)) && !heading_.cells.empty() &&
        row.cells.size() > heading_.cells.size()) {
      refuse(row, "it has more cells than the heading; put a price with a comma in quotes, or use a point");
    }
    Price price{std::string(cell_at(row, model_column_)), row.line};
    // A row of units, or a note.
    if (price.model.empty() && !is_amount(cell_at(row, price_column_))) return;
    if (const std::string_view cell = cell_at(row, price_column_); !cell.empty()) price.hourly = read_price(row, cell);
    if (price.model.empty()) refuse(row, "a price has no model beside it");
    list_.prices.push_back(std::move(price));
  }

  PriceList list_;
  char delimiter_ = ',';
  std::vector<SheetRow> rows_;
  SheetRow heading_;
  std::size_t price_column_ = 0;
  std::size_t model_column_ = 0;
  // The decimal marks that the list's own numbers show.
  std::set<char> marks_;
};

constexpr std::size_t kAnyModel = 1;

// 0 if the entry does not name the GPU.
std::size_t closeness(std::string_view entry, const BilledGpu& gpu) {
  constexpr std::size_t kExact = std::numeric_limits<std::size_t>::max();
  const std::string words = spaced_words(entry);
  if (entry == "*" || words == " default ") return kAnyModel;
  if (words == " ") return 0;
  if (words == spaced_words(gpu.model)) return kExact;
  if (words == spaced_words(gpu.device_id)) return kExact - 1;
  if (words == spaced_words(gpu.gfx_target)) return 2;
  return contains(spaced_words(gpu.model), words) ? 2 + std::ranges::count(words, ' ') : 0;
}

}  // namespace

PriceList parse_prices(std::string_view bytes, const std::string& name) {
  return PriceReader(decode_sheet(bytes, name), name).read();
}

std::uint64_t hourly_price(const PriceList& list, const BilledGpu& gpu) {
  std::map<std::size_t, std::vector<const Price*>> by_closeness;
  for (const Price& price : list.prices) {
    if (const std::size_t rank = closeness(price.model, gpu)) by_closeness[rank].push_back(&price);
  }
  if (by_closeness.empty()) {
    fail("{} has no price for the model {}; add a line for it, or one for \"*\"", printable(list.name),
         quote(gpu.model));
  }
  const std::vector<const Price*>& closest = by_closeness.rbegin()->second;
  const Price& first = *closest.front();
  for (const Price& title : list.titles) {
    if (by_closeness.rbegin()->first != kAnyModel || closeness(title.model, gpu) <= kAnyModel) continue;
    fail("{}, line {}: {} has no price that can be read; give it one, or remove it", printable(list.name), title.line,
         quote(title.model));
  }
  for (const Price* other : closest) {
    if (other->hourly == first.hourly) continue;
    fail("{}: lines {} and {} give the model {} different prices; remove one, or name the model in full",
         printable(list.name), first.line, other->line, quote(gpu.model));
  }
  if (!first.hourly) {
    fail("{}, line {}: the price of {} is empty", printable(list.name), first.line, quote(first.model));
  }
  return *first.hourly;
}

}  // namespace rocport::usage
