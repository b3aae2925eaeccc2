#pragma once

#include <string>

#include "runtime-config/outline.hpp"

// One key at a time, in text that is known to parse. patch_document() checks what comes of it.
namespace rocport::runtime_config {

// `key` must lead through tables that exist.
void set_key(Syntax syntax, std::string& text, const KeyPath& key, const Json& value);
void remove_key(Syntax syntax, std::string& text, const KeyPath& key);

// As TOML writes it: plugins."io.containerd.grpc.v1.cri".enable_cdi
std::string dotted(const KeyPath& key);

// "\r\n" if the first line ends so, else "\n".
std::string_view line_end_of(std::string_view text);

// Inserts `lines`, each ended by "\n", at the start of a line or at the end of `text`. They get the text's line ends,
// and a text without a final one stays so. `end` is one past the last line to erase.
void insert_lines(std::string& text, std::size_t at, std::string_view lines);
void erase_lines(std::string& text, std::size_t begin, std::size_t end);

}  // namespace rocport::runtime_config
