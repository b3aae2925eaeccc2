#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// Text on a screen. Widths are the terminal's columns, as the C library's locale counts them for ncurses too.
namespace rocport::cli {

enum class Ink { plain, faint, strong, heading, good, warning, bad, load, memory };

struct Stroke {
  std::string text;
  Ink ink = Ink::plain;
};

// A row of the screen. Any text may be put in it: what could drive a terminal becomes \xNN, what the locale cannot show
// becomes "?", and nothing reaches past the row's end.
class ScreenLine {
 public:
  explicit ScreenLine(std::size_t width) : width_(width) {}

  // Text that would pass the column `end` is cut, with a mark.
  ScreenLine& add(std::string_view text, Ink ink = Ink::plain, std::size_t end = std::string::npos);
  // Ends at the column `end`, if there is room.
  ScreenLine& add_right(std::string_view text, std::size_t end, Ink ink = Ink::plain);
  ScreenLine& pad_to(std::size_t column, Ink ink = Ink::plain);

  std::size_t used() const { return used_; }
  const std::vector<Stroke>& strokes() const { return strokes_; }
  std::string text() const;

 private:
  std::size_t width_;
  std::size_t used_ = 0;
  std::vector<Stroke> strokes_;
};

// How many columns a ScreenLine needs for it.
std::size_t columns_of(std::string_view text);

// Breaks between words. A word that is longer than a line stays whole.
std::vector<std::string> wrap_words(std::string_view text, std::size_t width);

}  // namespace rocport::cli
