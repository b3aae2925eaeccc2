#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "core/sys/json_fwd.hpp"

namespace rocport::inline core {

constexpr std::size_t kDeepestNesting = 64;

// Keeps key order and 64-bit numbers, in linear time. Refuses duplicate keys and deep nesting; a syntax error
// names `name`, line and column.
Json parse_json(std::string_view text, std::string_view name);

// For text that parse_json() refuses and a runtime may take: equal keys, stray bytes, comments, any nesting, and more
// text after the end. What cannot be kept is replaced, so the result is for reading only. Nothing for bad syntax.
std::optional<Json> parse_json_loosely(std::string_view text);

// On one line, or indented. Bytes that are not UTF-8 are replaced rather than thrown at.
std::string dump_json(const Json& value, int indent = -1);

// `object[key]`, or null if `object` is no object or lacks the key.
const Json& member(const Json& object, std::string_view key);

// `object[key]` if that is a string, else "".
std::string_view text_member(const Json& object, std::string_view key);

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

inline Json or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

}  // namespace rocport::core
