#pragma once

#include <toml++/toml.h>

#include <string_view>

namespace rocport::inline core {

// A syntax error, or nesting past the limit, names `name`, line and column.
toml::table parse_toml(std::string_view text, std::string_view name);

}  // namespace rocport::core
