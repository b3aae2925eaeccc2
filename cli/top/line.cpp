#include "cli/top/line.hpp"

#include <utf8.h>

#include <algorithm>
#include <cwchar>

#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

struct ShownText {
  std::string text;
  std::size_t columns = 0;
  bool whole = true;
};

// As much of its start as fits in `room`.
ShownText show_within(std::string_view text, std::size_t room) {
  const std::string safe = printable(text);
  ShownText shown;
  for (auto at = safe.begin(); at != safe.end() && shown.whole;) {
    const auto start = at;
    const int width = wcwidth(static_cast<wchar_t>(utf8::unchecked::next(at)));
    const std::size_t columns = width < 0 ? 1 : width;
    shown.whole = shown.columns + columns <= room;
    // A combining mark at the start would join the cell before.
    if (!shown.whole || shown.columns + columns == 0) continue;
    shown.text += width < 0 ? std::string_view("?") : std::string_view(start, at);
    shown.columns += columns;
  }
  return shown;
}

}  // namespace

ScreenLine& ScreenLine::add(std::string_view text, Ink ink, std::size_t end) {
  const std::size_t room = std::max(std::min(end, width_), used_) - used_;
  if (room == 0) return *this;
  ShownText shown = show_within(text, room);
  if (!shown.whole) {
    shown = show_within(text, room - 1);
    shown.text += wcwidth(L'…') == 1 ? "…" : "~";
    ++shown.columns;
  }
  used_ += shown.columns;
  strokes_.push_back({std::move(shown.text), ink});
  return *this;
}

ScreenLine& ScreenLine::add_right(std::string_view text, std::size_t end, Ink ink) {
  return pad_to(end - std::min(end, columns_of(text)), ink).add(text, ink);
}

ScreenLine& ScreenLine::pad_to(std::size_t column, Ink ink) {
  column = std::min(column, width_);
  if (column <= used_) return *this;
  strokes_.push_back({std::string(column - used_, ' '), ink});
  used_ = column;
  return *this;
}

std::string ScreenLine::text() const {
  std::string all;
  for (const Stroke& stroke : strokes_) all += stroke.text;
  return all;
}

std::size_t columns_of(std::string_view text) {
  return show_within(text, std::string::npos).columns;
}

std::vector<std::string> wrap_words(std::string_view text, std::size_t width) {
  std::vector<std::string> lines;
  for (const std::string_view word : split(text, ' ')) {
    if (lines.empty() || columns_of(lines.back()) + 1 + columns_of(word) > width) {
      lines.emplace_back(word);
    } else {
      lines.back().append(" ").append(word);
    }
  }
  return lines;
}

}  // namespace rocport::cli
