#include "core/sys/toml.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

constexpr int kMostKeyParts = 64;

// Where the string that starts at `at` ends.
std::size_t end_of_string(std::string_view text, std::size_t at) {
  const char mark = text[at];
  const std::string closing(text.substr(at).starts_with(std::string(3, mark)) ? 3 : 1, mark);
  for (at += closing.size(); at < text.size(); ++at) {
    if (text[at] == '\\' && mark == '"') {
      ++at;
    } else if (text.substr(at).starts_with(closing)) {
      at += closing.size() - 1;
      while (closing.size() == 3 && at + 1 < text.size() && text[at + 1] == mark) ++at;
      break;
    }
  }
  return at;
}

// toml++ bounds nested values but not dotted keys, and frees its tree by recursion: a.a.a… would overflow the stack.
void refuse_deep_nesting(std::string_view text, std::string_view name) {
  int dots = 0;
  int brackets = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"' || letter == '\'') at = end_of_string(text, at);
    if (letter == '#') at = std::min(text.find('\n', at), text.size()) - 1;
    if (letter == '\n' || letter == '=' || letter == ',') dots = 0;
    if (letter == '[' || letter == '{') ++brackets;
    if (letter == ']' || letter == '}') --brackets;
    if (letter == '.') ++dots;
    if (dots >= kMostKeyParts || brackets > kMostKeyParts) {
      const std::string_view before = text.substr(0, at);
      fail("{}, line {}, column {}: nests deeper than {} levels", printable(name), std::ranges::count(before, '\n') + 1,
           at - before.rfind('\n'), kMostKeyParts);
    }
  }
}

}  // namespace

toml::table parse_toml(std::string_view text, std::string_view name) {
  refuse_deep_nesting(text, name);
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    fail("{}, line {}, column {}: {}", printable(name), error.source().begin.line, error.source().begin.column,
         printable(error.description()));
  }
}

}  // namespace rocport::core
