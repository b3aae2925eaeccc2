#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rocport::inline core {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
bool contains(std::string_view text, std::string_view part);
bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes);

// Keeps empty fields. The views point into `text`.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

// A printable comma list for a message; a long one ends in "and 57 more".
std::string first_few(const std::vector<std::string>& parts);

// Removes and returns everything up to the next `separator`, to walk large text without a list of its fields.
std::string_view take_field(std::string_view& text, char separator);

// The whole of `text` as a number; nothing for any other character, or on overflow.
template <typename Number = std::uint64_t>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// The number after `prefix`, as 128 in "renderD128".
std::optional<unsigned> number_after(std::string_view prefix, std::string_view text);

// Control characters and bytes that are not UTF-8 become \xNN, so that the text cannot forge a line or drive a
// terminal.
std::string printable(std::string_view text);

// Someone else's text, fit for a message: printable, in quotes and cut to a readable length.
std::string quote(std::string_view text);

// How many characters must be added, dropped or changed to turn one into the other.
std::size_t edit_distance(std::string_view from, std::string_view to);

// The candidate that the fewest edits turn `word` into. `candidates` must not be empty.
std::string_view nearest_word(std::string_view word, const std::vector<std::string_view>& candidates);

}  // namespace rocport::core
