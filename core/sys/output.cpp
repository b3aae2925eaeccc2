#include "core/sys/output.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/sys/fd.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

// `text` is printable, and so valid.
std::size_t characters_in(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

void print(std::string_view text) {
  write_all(STDOUT_FILENO, text, "standard output");
}

void log_line(std::string_view message) {
  const std::string line = fmt::format("{}: {}\n", program_invocation_short_name, printable(message));
  // A log that cannot be written has nowhere to report that.
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

void LogOnce::say(const std::string& trouble) {
  if (std::exchange(last_, trouble) != trouble) log_line(trouble);
}

void TableLayout::measure(const std::vector<std::string>& row) {
  widths_.resize(std::max(widths_.size(), row.size()));
  for (std::size_t at = 0; at < row.size(); ++at) {
    widths_[at] = std::max(widths_[at], characters_in(printable(row[at])));
  }
}

void TableLayout::append(std::string& table, const std::vector<std::string>& row) const {
  std::size_t padding = 0;
  for (std::size_t at = 0; at < row.size(); ++at) {
    const std::string cell = printable(row[at]);
    if (!cell.empty()) table.append(std::exchange(padding, 0), ' ').append(cell);
    padding += widths_[at] - characters_in(cell) + 2;
  }
  table += '\n';
}

std::string aligned_table(const std::vector<std::vector<std::string>>& rows) {
  TableLayout layout;
  for (const auto& row : rows) layout.measure(row);
  std::string table;
  for (const auto& row : rows) layout.append(table, row);
  return table;
}

}  // namespace rocport::core
