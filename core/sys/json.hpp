#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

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

// `value` if that is a whole number which fits.
template <typename Number>
std::optional<Number> whole_number(const auto& value) {
  const auto fitting = [](const auto* number) {
    return number != nullptr && std::in_range<Number>(*number) ? std::optional<Number>(*number) : std::nullopt;
  };
  return value.is_number_unsigned() ? fitting(value.template get_ptr<const std::uint64_t*>())
                                    : fitting(value.template get_ptr<const std::int64_t*>());
}

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

inline Json or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

}  // namespace rocport::core

// The library casts any number to the integer that is asked for: 2^32 wraps, and 1e46 is undefined behaviour.
template <typename Number>
struct nlohmann::adl_serializer<
    Number, std::enable_if_t<std::is_enum_v<Number> || (std::is_integral_v<Number> && sizeof(Number) != 1)>> {
  static void to_json(auto& value, Number number) { nlohmann::to_json(value, number); }

  static void from_json(const auto& value, Number& number) {
    if constexpr (std::is_enum_v<Number>) {
      number = static_cast<Number>(value.template get<std::underlying_type_t<Number>>());
    } else if (const auto fitting = rocport::whole_number<Number>(value)) {
      number = *fitting;
    } else {
      throw json::out_of_range::create(406, "a whole number is missing or out of range", &value);
    }
  }
};
