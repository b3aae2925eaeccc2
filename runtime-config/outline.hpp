#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime-config/document.hpp"

// Where keys stand in text that is known to parse. The parsers do not say: JSON's keeps no positions, and TOML's does
// not tell a table made by a header from one made by a dotted key.
namespace rocport::runtime_config {

using KeyPath = std::vector<std::string>;

bool begins_with(const KeyPath& path, const KeyPath& prefix);

// `key = value` or `"key": value`, as offsets. Keys count from the root.
struct Entry {
  KeyPath key;
  std::size_t begin = 0;
  std::size_t value = 0;
  std::size_t end = 0;
};

// A TOML section, where the offsets enclose its header, or a pair of braces, where they enclose what is between them.
struct Block {
  KeyPath key;
  std::size_t begin = 0;
  std::size_t end = 0;
  std::vector<Entry> entries;
};

// Past the byte order mark, if there is one.
std::size_t start_of_text(std::string_view text);

// The first is what precedes every header.
std::vector<Block> toml_sections(std::string_view text);

// The innermost object or inline table on the way to `key`.
std::optional<Block> braces_around(Syntax syntax, std::string_view text, const KeyPath& key);

}  // namespace rocport::runtime_config
