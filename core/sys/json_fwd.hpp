#pragma once

#include <nlohmann/json_fwd.hpp>

namespace rocport::inline core {

// Headers include this file; only sources that touch a value include core/sys/json.hpp, which is slow to compile.
using Json = nlohmann::ordered_json;

}  // namespace rocport::core
