#pragma once

#include <string>
#include <vector>

#include "cli/kubectl/outlook.hpp"

// What `kubectl rocport` shows.
namespace rocport::cli {

std::string overview_table(const std::vector<NodeOverview>& nodes, bool with_pods);
std::string overview_json(const std::vector<NodeOverview>& nodes);

}  // namespace rocport::cli
