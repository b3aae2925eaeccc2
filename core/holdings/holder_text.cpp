#include "core/holdings/holder_text.hpp"

#include <fmt/core.h>
#include <utf8.h>

#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

// Unicode's own line breaks and its marks of direction, which printable() lets through.
bool rearranges_text(std::uint32_t point) {
  return point == 0x61c || point == 0x200e || point == 0x200f || (point >= 0x2028 && point <= 0x202e) ||
         (point >= 0x2066 && point <= 0x2069);
}

// Removes one character, or one byte that is none, and returns how it is shown.
std::string take_shown_character(std::string_view& text) {
  const std::string_view front = text.substr(0, 4);
  const char* end = front.begin();
  const bool valid = utf8::find_invalid(front.begin(), front.end()) != front.begin();
  const bool rearranges = valid && rearranges_text(utf8::unchecked::next(end));
  const std::string_view character = front.substr(0, valid ? end - front.begin() : 1);
  text.remove_prefix(character.size());
  if (!rearranges) return printable(character);
  std::string shown;
  for (const unsigned char byte : character) shown += fmt::format("\\x{:02x}", byte);
  return shown;
}

}  // namespace

std::string holder_text(std::string_view text) {
  std::string kept;
  while (!text.empty()) {
    const std::string shown = take_shown_character(text);
    if (kept.size() + shown.size() > kLongestHolderText) break;
    kept += shown;
  }
  return kept;
}

}  // namespace rocport::core
