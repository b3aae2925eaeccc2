#include "core/sys/output.hpp"

#include <unistd.h>
#include <utf8.h>

#include <algorithm>
#include <cerrno>

#include "core/sys/fd.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

std::size_t characters_in(std::string_view text) {
  return utf8::distance(text.begin(), text.end());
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

std::string aligned_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t at = 0; at < row.size(); ++at) {
      widths[at] = std::max(widths[at], characters_in(printable(row[at])));
    }
  }
  std::string table;
  for (const auto& row : rows) {
    std::size_t padding = 0;
    for (std::size_t at = 0; at < row.size(); ++at) {
      const std::string cell = printable(row[at]);
      if (!cell.empty()) table.append(std::exchange(padding, 0), ' ').append(cell);
      padding += widths[at] - characters_in(cell) + 2;
    }
    table += '\n';
  }
  return table;
}

}  // namespace rocport::core
