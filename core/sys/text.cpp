#include "core/sys/text.hpp"

#include <fmt/core.h>
#include <utf8.h>

#include <algorithm>
#include <numeric>

namespace rocport::inline core {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at <= to.size(); ++at) {
      const std::size_t best = std::min({row[at] + 1, row[at - 1] + 1, diagonal + (letter == to[at - 1] ? 0 : 1)});
      diagonal = row[at];
      row[at] = best;
    }
  }
  return row.back();
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lowered;
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

std::string first_few(const std::vector<std::string>& parts) {
  constexpr std::ptrdiff_t most = 6;
  if (std::ssize(parts) <= most) return printable(join(parts, ", "));
  return first_few({parts.begin(), parts.begin() + most}) + " and " + std::to_string(parts.size() - most) + " more";
}

std::string_view take_field(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> fields;
  const bool ends_empty = text.empty() || text.back() == separator;
  while (!text.empty()) fields.push_back(take_field(text, separator));
  if (ends_empty) fields.emplace_back();
  return fields;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    if (&part != &parts.front()) joined += separator;
    joined += part;
  }
  return joined;
}

std::optional<unsigned> number_after(std::string_view prefix, std::string_view text) {
  if (!text.starts_with(prefix)) return std::nullopt;
  return parse_number<unsigned>(text.substr(prefix.size()));
}

std::string printable(std::string_view text) {
  // A report can have millions of names, nearly all of them plain.
  if (std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte <= '~'; })) return std::string(text);
  std::string shown;
  const char* const end = text.data() + text.size();
  const auto escape = [&](std::string_view bytes) {
    for (const unsigned char byte : bytes) shown += fmt::format("\\x{:02x}", byte);
  };
  for (const char* at = text.data(); at != end;) {
    for (const char* const invalid = utf8::find_invalid(at, end); at != invalid;) {
      const char* const start = at;
      const std::uint32_t point = utf8::unchecked::next(at);
      if (point < 0x20 || (point >= 0x7f && point < 0xa0)) {
        escape({start, at});
      } else {
        shown.append(start, at);
      }
    }
    if (at != end) escape({at++, 1});
  }
  return shown;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 200;
  return "'" + printable(text.substr(0, longest)) + (text.size() > longest ? "...'" : "'");
}

std::string_view nearest_word(std::string_view word, const std::vector<std::string_view>& candidates) {
  const std::string start = lower_case(word.substr(0, 64));
  return *std::ranges::min_element(candidates, {}, [&](std::string_view known) { return edit_distance(start, known); });
}

}  // namespace rocport::core
