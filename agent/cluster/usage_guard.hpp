#pragma once

#include <string>
#include <string_view>

#include "kube/api/client.hpp"

namespace rocport::agent {

// Asks the API server whose token it is, and whether RBAC lets them get "usage" of the group "rocport".
// Returns why not, or nothing. Trouble in asking is an error.
std::string refuse_usage_reader(kube::ApiClient& api, const std::string& node, std::string_view token);

}  // namespace rocport::agent
