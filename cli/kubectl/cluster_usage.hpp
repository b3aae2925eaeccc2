#pragma once

#include <string>
#include <vector>

#include "usage/options.hpp"

namespace rocport::cli {

struct ClusterUsageOptions : usage::UsageOptions {
  std::string usage_namespace;
};

// Asks every node's agent, and prints the bill. One that is incomplete is printed too, and ends with exit status 3.
void report_cluster_usage(const ClusterUsageOptions& options, const std::vector<std::string>& kubectl_flags);

}  // namespace rocport::cli
