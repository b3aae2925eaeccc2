#include "runtime-config/outline.hpp"

#include <algorithm>

#include "core/sys/json.hpp"
#include "core/sys/text.hpp"

namespace rocport::runtime_config {
namespace {

// JSON's strings, brackets and bare words are a subset of TOML's, so one scanner reads both.
class Scanner {
 public:
  Scanner(Syntax syntax, std::string_view text, std::size_t at) : syntax_(syntax), text_(text), at_(at) {}

  std::vector<Block> sections() {
    std::vector<Block> found = {{.begin = at_, .end = at_}};
    for (skip_blanks(); !done(); skip_blanks()) {
      if (next() != '[') {
        found.back().entries.push_back(entry(found.back().key));
        continue;
      }
      Block& section = found.emplace_back(Block{.begin = at_});
      skip_all_of("[");
      section.key = key({});
      skip_all_of(" \t");
      skip_all_of("]");
      section.end = at_;
    }
    return found;
  }

  Block braces(const KeyPath& path) {
    skip_blanks();
    Block block{.key = path, .begin = ++at_};
    for (skip_blanks(); !done() && next() != '}'; skip_blanks()) {
      block.entries.push_back(entry(path));
      skip_blanks();
      skip_all_of(",");
    }
    block.end = at_;
    return block;
  }

 private:
  bool done() const { return at_ >= text_.size(); }
  char next() const { return done() ? '\0' : text_[at_]; }
  bool at_string() const { return next() == '"' || next() == '\''; }
  void skip_all_of(std::string_view letters) { at_ = std::min(text_.find_first_not_of(letters, at_), text_.size()); }
  void skip_to(std::string_view letters) { at_ = std::min(text_.find_first_of(letters, at_), text_.size()); }

  void skip_blanks() {
    for (skip_all_of(" \t\r\n"); next() == '#'; skip_all_of(" \t\r\n")) skip_to("\n");
  }

  void skip_string() {
    const char mark = next();
    const std::string fence(text_.substr(at_, 3) == std::string(3, mark) ? 3 : 1, mark);
    at_ += fence.size();
    while (!done() && !text_.substr(at_).starts_with(fence)) at_ += mark == '"' && next() == '\\' ? 2 : 1;
    // Up to two more marks before a triple one belong to the string.
    if (fence.size() == 3) return skip_all_of(fence);
    at_ = std::min(at_ + 1, text_.size());
  }

  void skip_value() {
    if (at_string()) return skip_string();
    if (next() != '[' && next() != '{') {
      // A TOML date may hold a space.
      skip_to(",}#\r\n");
      at_ = text_.find_last_not_of(" \t", at_ - 1) + 1;
      return;
    }
    int depth = 0;
    do {
      if (at_string()) {
        skip_string();
      } else if (next() == '#') {
        skip_to("\n");
      } else {
        if (next() == '[' || next() == '{') ++depth;
        if (next() == ']' || next() == '}') --depth;
        ++at_;
      }
    } while (depth > 0 && !done());
  }

  std::string key_part() {
    const std::size_t begin = at_;
    if (!at_string()) {
      skip_to(" \t.=]");
      return std::string(text_.substr(begin, at_ - begin));
    }
    skip_string();
    const std::string quoted(text_.substr(begin, at_ - begin));
    if (!contains(quoted, "\\")) return quoted.substr(1, quoted.size() - 2);
    return parse_document(syntax_, syntax_ == Syntax::json ? "{" + quoted + ":0}" : quoted + "=0", "").begin().key();
  }

  KeyPath key(KeyPath path) {
    while (true) {
      skip_all_of(" \t");
      path.push_back(key_part());
      const std::size_t after = text_.find_first_not_of(" \t", at_);
      if (after == std::string_view::npos || text_[after] != '.') return path;
      at_ = after + 1;
    }
  }

  Entry entry(const KeyPath& parent) {
    Entry found{.begin = at_};
    found.key = key(parent);
    skip_all_of(" \t\r\n=:");
    found.value = at_;
    skip_value();
    found.end = at_;
    return found;
  }

  Syntax syntax_;
  std::string_view text_;
  std::size_t at_;
};

const Entry* braces_towards(const Block& block, std::string_view text, const KeyPath& key) {
  const auto found = std::ranges::find_if(block.entries, [&](const Entry& entry) {
    return entry.key.size() < key.size() && begins_with(key, entry.key) && text[entry.value] == '{';
  });
  return found == block.entries.end() ? nullptr : &*found;
}

Block innermost(Syntax syntax, std::string_view text, const KeyPath& key, const Entry& start) {
  Block block = Scanner(syntax, text, start.value).braces(start.key);
  const Entry* deeper = braces_towards(block, text, key);
  if (deeper == nullptr) return block;
  return innermost(syntax, text, key, *deeper);
}

}  // namespace

bool begins_with(const KeyPath& path, const KeyPath& prefix) {
  return path.size() >= prefix.size() && std::equal(prefix.begin(), prefix.end(), path.begin());
}

std::size_t start_of_text(std::string_view text) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  return text.starts_with(mark) ? mark.size() : 0;
}

std::vector<Block> toml_sections(std::string_view text) {
  return Scanner(Syntax::toml, text, start_of_text(text)).sections();
}

std::optional<Block> braces_around(Syntax syntax, std::string_view text, const KeyPath& key) {
  if (syntax == Syntax::json) return innermost(syntax, text, key, {.value = start_of_text(text)});
  for (const Block& section : toml_sections(text)) {
    if (const Entry* entry = braces_towards(section, text, key)) return innermost(syntax, text, key, *entry);
  }
  return std::nullopt;
}

}  // namespace rocport::runtime_config
