#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rocport::inline core {

// To standard output, unbuffered; a failed write is an error.
void print(std::string_view text);

// One line on standard error, after the program's name. Safe for any text and from any thread.
void log_line(std::string_view message);

template <typename... Arguments>
void log_event(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  log_line(fmt::vformat(format, fmt::make_format_args(arguments...)));
}

// For a trouble that can last: one line when it begins or changes.
class LogOnce {
 public:
  void say(const std::string& trouble);
  // Returns whether there was one.
  bool clear() { return !std::exchange(last_, {}).empty(); }
  bool is_clear() const { return last_.empty(); }

 private:
  std::string last_;
};

// Aligns rows that need not all be in memory: measure each, then print each. Cells are made printable.
class TableLayout {
 public:
  void measure(const std::vector<std::string>& row);
  void append(std::string& table, const std::vector<std::string>& row) const;

 private:
  std::vector<std::size_t> widths_;
};

// The first row is the heading.
std::string aligned_table(const std::vector<std::vector<std::string>>& rows);

}  // namespace rocport::core
