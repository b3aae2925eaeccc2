#include "core/sys/toml.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

constexpr int kMostKeyParts = 64;

// Refuses two kinds of text that toml++ cannot be given:
// - It bounds nested values but not dotted keys, and frees its tree by recursion, so a.a.a… would overflow the stack.
// - Its test for white space is undefined for letters such as Cyrillic ones. It makes that test outside strings and
//   comments, where TOML allows only ASCII anyway, and after a backslash. In an unquoted value, a quotation mark
//   begins no string.
class TomlGuard {
 public:
  TomlGuard(std::string_view text, std::string_view name) : text_(text), name_(name) {}

  void check() {
    int dots = 0;
    for (at_ = text_.starts_with("\uFEFF") ? 3 : 0; at_ < text_.size(); ++at_) {
      const char letter = text_[at_];
      if ((letter & 0x80) != 0) refuse("only ASCII may stand outside quotes and comments; the file must be UTF-8");
      follow(letter);
      if ((letter == '"' || letter == '\'') && place_ != Place::unquoted_value) skip_string();
      if (letter == '#') at_ = std::min(text_.find('\n', at_), text_.size()) - 1;
      if (letter == '\n' || letter == '=' || letter == ',') dots = 0;
      if (letter == '.') ++dots;
      if (dots >= kMostKeyParts || std::ssize(brackets_) > kMostKeyParts) {
        refuse(fmt::format("nests deeper than {} levels", kMostKeyParts));
      }
    }
  }

 private:
  enum class Place { key, value, unquoted_value };

  void follow(char letter) {
    const auto is_one_of = [letter](std::string_view letters) { return letters.find(letter) != std::string::npos; };
    if (place_ == Place::unquoted_value) {
      if (!is_one_of(" \t\r\n,]}#")) return;
      place_ = Place::value;
    }
    if (is_one_of("[{")) brackets_.push_back(letter);
    if (is_one_of("]}") && !brackets_.empty()) brackets_.pop_back();
    if (letter == '{' || (letter == '\n' && brackets_.empty())) {
      place_ = Place::key;
    } else if (letter == ',') {
      place_ = brackets_.ends_with('[') ? Place::value : Place::key;
    } else if (place_ == Place::key) {
      if (letter == '=') place_ = Place::value;
    } else if (!is_one_of(" \t\r\n[]}#\"'")) {
      place_ = Place::unquoted_value;
    }
  }

  void skip_string() {
    const char mark = text_[at_];
    const std::string closing(text_.substr(at_).starts_with(std::string(3, mark)) ? 3 : 1, mark);
    for (at_ += closing.size(); at_ < text_.size() && (closing.size() == 3 || text_[at_] != '\n'); ++at_) {
      if (text_[at_] == '\\' && mark == '"') {
        const std::size_t next = text_.find_first_not_of(" \t\r\n", ++at_);
        if (next < text_.size() && (text_[next] & 0x80) != 0) {
          refuse("only ASCII may follow a backslash; write \\u and the letter's number");
        }
      } else if (text_.substr(at_).starts_with(closing)) {
        at_ += closing.size() - 1;
        while (closing.size() == 3 && at_ + 1 < text_.size() && text_[at_ + 1] == mark) ++at_;
        return;
      }
    }
    --at_;  // the line's end, which also ends the value
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    const std::string_view before = text_.substr(0, at_);
    fail("{}, line {}, column {}: {}", printable(name_), std::ranges::count(before, '\n') + 1, at_ - before.rfind('\n'),
         reason);
  }

  std::string_view text_;
  std::string_view name_;
  std::size_t at_ = 0;
  Place place_ = Place::key;
  // Those that are open.
  std::string brackets_;
};

}  // namespace

toml::table parse_toml(std::string_view text, std::string_view name) {
  TomlGuard(text, name).check();
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    fail("{}, line {}, column {}: {}", printable(name), error.source().begin.line, error.source().begin.column,
         printable(error.description()));
  }
}

}  // namespace rocport::core
