#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "core/sys/json_fwd.hpp"

namespace rocport::scheduler {

// Room for a large pod and for the names of 100,000 nodes.
constexpr std::size_t kMostValues = 250'000;

// No fewer than the values that parsing `text` would make, keys aside.
std::size_t count_values(std::string_view text);

// What `answer` makes of the parsed body. A value can cost forty times its text, so a body with more than kMostValues
// is refused unparsed, and large ones take turns.
std::string answer_request(std::string_view body, const std::function<std::string(const Json& request)>& answer);

}  // namespace rocport::scheduler
