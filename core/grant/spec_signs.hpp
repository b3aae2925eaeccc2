#pragma once

#include <string_view>

#include "core/sys/fd.hpp"

// What the bare text of a config.json shows.
namespace rocport::inline core {

constexpr std::size_t kLargestSpec = 16 * kMiB;

// False if a glance at the text rules rocport out, as it does for most containers. Whether such a spec is valid is then
// the runtime's business.
bool needs_parsing(std::string_view text);

// It names something of ours, or is cut short and may have lost its request.
bool may_hide_request(std::string_view text);

}  // namespace rocport::core
