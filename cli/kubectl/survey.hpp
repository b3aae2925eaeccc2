#pragma once

#include <string>
#include <vector>

#include "cli/kubectl/outlook.hpp"

namespace rocport::cli {

// Reads the nodes that report GPUs, with what the scheduler knows of them: those that are named, else those that
// `selector` matches. It says which nodes it has to leave out, and what the user may not list.
std::vector<NodeOverview> survey_cluster(const std::vector<std::string>& names, const std::string& selector,
                                         const std::vector<std::string>& kubectl_flags);

}  // namespace rocport::cli
