#include "usage/prices.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"
#include "usage/amount.hpp"
#include "usage/layout.hpp"
#include "usage/remarks.hpp"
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

enum class ColumnRole { kModel, kUnit, kCurrency, kOtherPrice, kUnheaded, kOther };

ColumnRole role_of(const ListColumn& column) {
  if (column.heading.empty()) return ColumnRole::kUnheaded;
  if (heads_units(column.words)) return ColumnRole::kUnit;
  if (column.words == Meanings{Meaning::kCurrencyColumn}) return ColumnRole::kCurrency;
  return column.has_amounts && has_any(column.words, {Meaning::kPrice}) ? ColumnRole::kOtherPrice : ColumnRole::kOther;
}

bool cell_contradicts(ColumnRole role, const Meanings& cell, PriceClaim claim) {
  switch (role) {
    case ColumnRole::kModel:
    case ColumnRole::kCurrency:
      return remark_contradicts(cell, claim);
    case ColumnRole::kUnit:
      return unit_contradicts(cell, claim);
    case ColumnRole::kUnheaded:
      return unheaded_cell_contradicts(cell, claim);
    case ColumnRole::kOther:
      return side_cell_contradicts(cell, claim);
    case ColumnRole::kOtherPrice:
      break;
  }
  return false;
}

class PriceReader {
 public:
  PriceReader(std::string_view text, const std::string& name) : list_{name}, layout_(lay_out_list(text, name)) {}

  PriceList read() {
    for (const ListColumn& column : layout_.columns) roles_.push_back(role_of(column));
    for (const SheetRow& row : layout_.comments) check_remarks(row);
    for (const SheetRow& row : layout_.titles) check_remarks(row);
    check_other_headings();
    for (const SheetRow& row : layout_.titles) keep_titles(row);
    keep_titles(layout_.heading);
    for (const SheetRow& row : layout_.units) keep_titles(row);
    find_decimal_mark();
    for (const SheetRow& row : layout_.body) add_row(row);
    return list_;
  }

 private:
  [[noreturn]] void refuse(const SheetRow& row, std::string_view reason) const {
    fail("{}, line {}: {}", printable(list_.name), row.line, reason);
  }

  [[noreturn]] void refuse_unit(const SheetRow& row, std::string_view cell) const {
    refuse(row,
           fmt::format("{} may mean that a price is not for one GPU for one hour; remove it, and give such prices, in "
                       "whole units of money, under the heading \"{}\"",
                       quote(cell), layout_.claim < PriceClaim::kPerHour ? "price per hour" : "price per GPU-hour"));
  }

  void keep_titles(const SheetRow& row) {
    for (const std::string& cell : row.cells) list_.titles.push_back({cell, row.line});
  }

  // As one text, since a delimiter can fall within a sentence.
  void check_remarks(const SheetRow& row) const {
    const std::string remark = join(row.cells, " ");
    if (remark_contradicts(meanings_of(remark), layout_.claim)) refuse_unit(row, trim(remark));
  }

  // A note can stand in the heading's row, over nothing.
  void check_other_headings() const {
    for (const ListColumn& column : layout_.columns) {
      if (column.has_amounts || column.has_text) continue;
      if (remark_contradicts(column.words, layout_.claim)) refuse_unit(layout_.heading, column.heading);
    }
  }

  void check_other_cells(const SheetRow& row) const {
    for (std::size_t at = 0; at < row.cells.size(); ++at) {
      if (at == layout_.price_column || row.cells[at].empty()) continue;
      const ColumnRole role = at == layout_.model_column ? ColumnRole::kModel : roles_[at];
      if (cell_contradicts(role, meanings_of(row.cells[at]), layout_.claim)) refuse_unit(row, row.cells[at]);
    }
  }

  void find_decimal_mark() {
    for (const SheetRow& row : layout_.body) {
      const std::optional<WrittenAmount> amount = split_amount(cell_at(row, layout_.price_column));
      if (const std::optional<char> mark = amount ? decimal_mark_of(*amount) : std::nullopt) marks_.insert(*mark);
    }
  }

  char decimal_mark_for(const SheetRow& row, const WrittenAmount& amount) const {
    if (const std::optional<char> mark = decimal_mark_of(amount)) return *mark;
    if (marks_.size() == 1) return *marks_.begin();
    const bool has_point = contains(amount.number, ".");
    if (!contains(amount.number, ",") && (!has_point || layout_.delimiter == ',')) return '.';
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
      refuse(row,
             fmt::format("{} is not a price; write the price per hour as a number such as 0.75, of at most {} decimals",
                         quote(cell), kPricePlaces));
    }
    note_currency(row, amount->currency);
    for (std::size_t at = 0; at < row.cells.size(); ++at) {
      if (amount->currency.empty() && roles_[at] == ColumnRole::kCurrency) note_currency(row, row.cells[at]);
    }
    return *value;
  }

  void add_row(const SheetRow& row) {
    const std::string_view cell = cell_at(row, layout_.price_column);
    const std::size_t width = layout_.heading.cells.size();
    if (layout_.delimiter == ',' && parse_number(cell) && width != 0 && row.cells.size() > width) {
      refuse(row, "it has more cells than the heading; put a price with a comma in quotes, or use a point");
    }
    Price price{std::string(cell_at(row, layout_.model_column)), row.line};
    if (price.model.empty() && !split_amount(cell)) {
      // Above the first price, it is a unit that we do not know.
      if (!cell.empty() && !has_prices_) refuse_unit(row, cell);
      check_remarks(row);
      return;
    }
    if (!cell.empty()) price.hourly = read_price(row, cell);
    if (price.model.empty()) refuse(row, "a price has no model beside it");
    check_other_cells(row);
    has_prices_ = has_prices_ || price.hourly;
    list_.prices.push_back(std::move(price));
  }

  PriceList list_;
  ListLayout layout_;
  std::vector<ColumnRole> roles_;
  bool has_prices_ = false;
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
