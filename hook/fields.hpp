#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "core/sys/error.hpp"

// Plain structs as bytes, for the store of scans and for the way out of a child. A number is its digits and a space;
// a text or a list starts with its length. A struct takes part by a member fields() that ties its members.
namespace rocport::hook {

template <typename Value>
void put_field(std::string& bytes, const Value& value) {
  if constexpr (std::is_integral_v<Value>) {
    bytes.append(std::to_string(static_cast<std::uint64_t>(value))).push_back(' ');
  } else if constexpr (std::is_same_v<Value, std::string>) {
    put_field(bytes, value.size());
    bytes += value;
  } else if constexpr (requires { Value::fields(value); }) {
    std::apply([&](const auto&... field) { (put_field(bytes, field), ...); }, Value::fields(value));
  } else {
    put_field(bytes, value.size());
    for (const auto& item : value) put_field(bytes, item);
  }
}

// Removes the value from the front of `bytes`.
template <typename Value>
void take_fields(std::string_view& bytes, Value& value) {
  if constexpr (std::is_integral_v<Value>) {
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(bytes.begin(), bytes.end(), number);
    if (error != std::errc() || end == bytes.end() || *end != ' ') fail("a stored number is damaged or cut short");
    bytes.remove_prefix(end + 1 - bytes.begin());
    value = static_cast<Value>(number);
  } else if constexpr (requires { Value::fields(value); }) {
    std::apply([&](auto&... field) { (take_fields(bytes, field), ...); }, Value::fields(value));
  } else {
    std::size_t size = 0;
    take_fields(bytes, size);
    if (size > bytes.size()) fail("a stored list or text is cut short");
    if constexpr (std::is_same_v<Value, std::string>) {
      value = bytes.substr(0, size);
      bytes.remove_prefix(size);
    } else {
      value.reserve(std::min<std::size_t>(size, 1024));
      while (size-- > 0) take_fields(bytes, value.emplace_back());
    }
  }
}

template <typename Value>
std::string encode_fields(const Value& value) {
  std::string bytes;
  put_field(bytes, value);
  return bytes;
}

template <typename Value>
Value decode_fields(std::string_view bytes) {
  Value value;
  take_fields(bytes, value);
  return value;
}

}  // namespace rocport::hook
