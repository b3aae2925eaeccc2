#pragma once

#include <string>
#include <vector>

#include "core/sys/json_fwd.hpp"

namespace rocport::cli {

// Reads an API path through the kubectl on PATH, so that contexts and credential plugins work as its user knows them.
// kubectl's own messages and prompts reach the terminal.
Json kubectl_get(const std::vector<std::string>& flags, const std::string& path);

}  // namespace rocport::cli
