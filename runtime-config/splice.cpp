#include "runtime-config/splice.hpp"

#include <algorithm>

#include "core/sys/json.hpp"
#include "core/sys/text.hpp"

namespace rocport::runtime_config {
namespace {

std::string replace_all(std::string_view text, char letter, std::string_view with) {
  std::string result;
  for (const char each : text) result += each == letter ? with : std::string_view(&each, 1);
  return result;
}

std::size_t start_of_line(std::string_view text, std::size_t at) {
  return std::max(text.substr(0, at).rfind('\n') + 1, start_of_text(text));
}

std::size_t start_of_next_line(std::string_view text, std::size_t at) {
  return std::min(text.find('\n', at), text.size() - 1) + 1;
}

std::string indent_at(std::string_view text, std::size_t at) {
  const std::string_view line = text.substr(start_of_line(text, at));
  return std::string(line.substr(0, line.find_first_not_of(" \t")));
}

KeyPath tail_of(const KeyPath& key, const KeyPath& prefix) {
  return {key.begin() + std::ssize(prefix), key.end()};
}

KeyPath child_of(KeyPath key, const std::string& name) {
  key.push_back(name);
  return key;
}

// TOML reads JSON's strings, numbers and booleans, except that it wants DEL escaped.
std::string scalar_text(const Json& value) {
  return replace_all(dump_json(value), '\x7f', "\\u007f");
}

std::string key_text(Syntax syntax, const KeyPath& key) {
  return syntax == Syntax::json ? scalar_text(key.back()) + ": " : dotted(key) + " = ";
}

std::string on_one_line(Syntax syntax, const Json& value) {
  if (!value.is_structured() || value.empty()) return scalar_text(value);
  std::vector<std::string> parts;
  for (const auto& item : value.items()) {
    parts.push_back((value.is_object() ? key_text(syntax, {item.key()}) : "") + on_one_line(syntax, item.value()));
  }
  if (value.is_array()) return "[" + join(parts, ", ") + "]";
  return syntax == Syntax::json ? "{" + join(parts, ", ") + "}" : "{ " + join(parts, ", ") + " }";
}

// `margin` is a line end and the indentation of the line on which the value starts.
std::string json_on_lines(const Json& value, const std::string& margin, const std::string& step) {
  if (!value.is_object() || value.empty()) return on_one_line(Syntax::json, value);
  std::vector<std::string> parts;
  const std::string inner = margin + step;
  for (const auto& item : value.items()) {
    parts.push_back(inner + key_text(Syntax::json, {item.key()}) + json_on_lines(item.value(), inner, step));
  }
  return "{" + join(parts, ",") + margin + "}";
}

std::string json_step(std::string_view text) {
  const std::size_t first_key = text.find('"');
  return first_key == std::string_view::npos ? "  " : indent_at(text, first_key);
}

void add_to_braces(Syntax syntax, std::string& text, const Block& braces, const KeyPath& key, const Json& value) {
  const std::string name = key_text(syntax, tail_of(key, braces.key));
  const std::string line_end(line_end_of(text));
  const std::string step = json_step(text);
  if (braces.entries.empty()) {
    const Json whole = Json::object({{key.back(), value}});
    const bool spread = syntax == Syntax::json && (braces.key.empty() || contains(trim(text), "\n"));
    text.replace(
        braces.begin - 1, braces.end - braces.begin + 2,
        spread ? json_on_lines(whole, line_end + indent_at(text, braces.begin), step) : on_one_line(syntax, whole));
    return;
  }
  const Entry& last = braces.entries.back();
  const std::string indent = indent_at(text, last.begin);
  if (start_of_line(text, last.begin) + indent.size() == last.begin) {
    text.insert(last.end, "," + line_end + indent + name + json_on_lines(value, line_end + indent, step));
  } else {
    text.insert(last.end, ", " + name + on_one_line(syntax, value));
  }
}

void remove_from_braces(std::string& text, const Block& braces, std::size_t index) {
  const std::vector<Entry>& entries = braces.entries;
  if (entries.size() == 1) {
    text.erase(braces.begin, braces.end - braces.begin);
  } else if (index == 0) {
    text.erase(entries[0].begin, entries[1].begin - entries[0].begin);
  } else {
    text.erase(entries[index - 1].end, entries[index].end - entries[index - 1].end);
  }
}

// How a TOML file indents keys under their header, and whether headers move in with their depth.
struct TomlStyle {
  std::string step;
  bool nested = false;

  std::string header_indent(const KeyPath& key) const {
    std::string indent;
    for (std::size_t depth = 1; nested && depth < key.size(); ++depth) indent += step;
    return indent;
  }
};

TomlStyle style_of(std::string_view text, const std::vector<Block>& sections) {
  TomlStyle style;
  for (const Block& section : sections) {
    if (section.key.empty()) continue;
    const std::string outer = indent_at(text, section.begin);
    style.nested = style.nested || !outer.empty();
    if (section.entries.empty() || !style.step.empty()) continue;
    const std::string inner = indent_at(text, section.entries.front().begin);
    if (inner.starts_with(outer)) style.step = inner.substr(outer.size());
  }
  return style;
}

std::string dotted_lines(const std::string& indent, const KeyPath& key, const Json& value) {
  if (!value.is_object() || value.empty()) {
    return indent + key_text(Syntax::toml, key) + on_one_line(Syntax::toml, value) + "\n";
  }
  std::string lines;
  for (const auto& item : value.items()) lines += dotted_lines(indent, child_of(key, item.key()), item.value());
  return lines;
}

// Each section follows a blank line.
std::string section_lines(const TomlStyle& style, const KeyPath& key, const Json& table) {
  const std::string indent = style.header_indent(key);
  std::string own;
  std::string below;
  for (const auto& item : table.items()) {
    if (item.value().is_object()) {
      below += section_lines(style, child_of(key, item.key()), item.value());
    } else {
      own += dotted_lines(indent + style.step, {item.key()}, item.value());
    }
  }
  return own.empty() && !below.empty() ? below : "\n" + indent + "[" + dotted(key) + "]\n" + own + below;
}

void add_to_sections(std::string& text, const std::vector<Block>& sections, const KeyPath& key, const Json& value) {
  const KeyPath parent(key.begin(), key.end() - 1);
  const TomlStyle style = style_of(text, sections);
  const auto add_after = [&](const Block& section, const Entry& entry) {
    insert_lines(text, start_of_next_line(text, entry.end),
                 dotted_lines(indent_at(text, entry.begin), tail_of(key, section.key), value));
  };
  for (const Block& section : sections) {
    // A table that dotted keys made may not get a header.
    if (section.key.size() < parent.size()) {
      const auto last = std::find_if(section.entries.rbegin(), section.entries.rend(),
                                     [&](const Entry& entry) { return begins_with(entry.key, parent); });
      if (last != section.entries.rend()) return add_after(section, *last);
    }
    if (section.key != parent || value.is_object()) continue;
    if (!section.entries.empty()) return add_after(section, section.entries.back());
    if (parent.empty()) {
      return insert_lines(text, sections.size() > 1 ? section.end : text.size(), dotted_lines("", key, value));
    }
    return insert_lines(text, start_of_next_line(text, section.end),
                        dotted_lines(indent_at(text, section.begin) + style.step, {key.back()}, value));
  }
  // At the end, where a new header takes no key, not even one in a comment, away from its section.
  const std::string lines = value.is_object() ? section_lines(style, key, value)
                                              : section_lines(style, parent, Json::object({{key.back(), value}}));
  insert_lines(text, text.size(), lines.substr(text.size() == start_of_text(text) ? 1 : 0));
}

// Comments on lines of their own stay.
void remove_from_sections(std::string& text, const KeyPath& key) {
  const std::vector<Block> sections = toml_sections(text);
  for (auto section = sections.rbegin(); section != sections.rend(); ++section) {
    std::size_t erased = 0;
    for (auto entry = section->entries.rbegin(); entry != section->entries.rend(); ++entry) {
      if (!begins_with(entry->key, key)) continue;
      erase_lines(text, start_of_line(text, entry->begin), start_of_next_line(text, entry->end));
      ++erased;
    }
    // The header that add_to_sections() gave to a table that already had others below it.
    const auto is_below = [&](const Block& earlier) { return begins_with(earlier.key, section->key); };
    const bool spare =
        erased != 0 && erased == section->entries.size() && std::any_of(section + 1, sections.rend(), is_below);
    if (!spare && !begins_with(section->key, key)) continue;
    const std::size_t header = start_of_line(text, section->begin);
    const std::size_t above = header > start_of_text(text) ? start_of_line(text, header - 1) : header;
    const bool blank_above = trim(std::string_view(text).substr(above, header - above)).empty();
    erase_lines(text, blank_above ? above : header, start_of_next_line(text, section->end));
  }
}

bool replace_value(Syntax syntax, std::string& text, const Block& block, const KeyPath& key, const Json& value) {
  const auto entry = std::ranges::find(block.entries, key, &Entry::key);
  if (entry == block.entries.end()) return false;
  text.replace(entry->value, entry->end - entry->value, on_one_line(syntax, value));
  return true;
}

}  // namespace

void set_key(Syntax syntax, std::string& text, const KeyPath& key, const Json& value) {
  const std::optional<Block> braces = braces_around(syntax, text, key);
  for (const Block& block : braces ? std::vector{*braces} : toml_sections(text)) {
    if (replace_value(syntax, text, block, key, value)) return;
  }
  // The key may be a table that is spread over headers or dotted keys.
  remove_key(syntax, text, key);
  if (const std::optional<Block> left = braces_around(syntax, text, key)) {
    add_to_braces(syntax, text, *left, key, value);
  } else {
    add_to_sections(text, toml_sections(text), key, value);
  }
}

void remove_key(Syntax syntax, std::string& text, const KeyPath& key) {
  while (const std::optional<Block> braces = braces_around(syntax, text, key)) {
    const auto found =
        std::ranges::find_if(braces->entries, [&](const Entry& entry) { return begins_with(entry.key, key); });
    if (found == braces->entries.end()) return;
    remove_from_braces(text, *braces, found - braces->entries.begin());
  }
  remove_from_sections(text, key);
}

std::string dotted(const KeyPath& key) {
  constexpr std::string_view bare = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";
  std::vector<std::string> parts;
  for (const std::string& part : key) {
    parts.push_back(!part.empty() && part.find_first_not_of(bare) == std::string::npos ? part : scalar_text(part));
  }
  return join(parts, ".");
}

std::string_view line_end_of(std::string_view text) {
  return text.substr(0, text.find('\n') + 1).ends_with("\r\n") ? "\r\n" : "\n";
}

void insert_lines(std::string& text, std::size_t at, std::string_view lines) {
  const bool after_open_line = at > start_of_text(text) && text[at - 1] != '\n';
  const std::string moved =
      after_open_line ? "\n" + std::string(lines.substr(0, lines.size() - 1)) : std::string(lines);
  text.insert(at, replace_all(moved, '\n', line_end_of(text)));
}

void erase_lines(std::string& text, std::size_t begin, std::size_t end) {
  if (text[end - 1] != '\n' && begin > start_of_text(text)) {
    begin -= std::string_view(text).substr(0, begin).ends_with("\r\n") ? 2 : 1;
  }
  text.erase(begin, end - begin);
}

}  // namespace rocport::runtime_config
