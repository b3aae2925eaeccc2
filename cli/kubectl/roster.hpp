#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kube/api/client.hpp"
#include "kube/usage_access.hpp"
#include "usage/coverage.hpp"

// Which nodes a cluster's bill should have, and which of them it lacks.
namespace rocport::cli {

struct RosterMonth {
  usage::Month month;
  // When the agent was first there in it.
  std::int64_t entered_ms = 0;
};

struct ExpectedNode {
  // Of its Node; nothing if it has left the cluster.
  std::optional<std::int64_t> created_ms;
  std::optional<kube::UsageAddress> address;
  std::vector<RosterMonth> months;
  // Its clock when it answered, or else why it did not.
  std::optional<std::int64_t> answered_ms;
  std::string silence;
  // It has holdings that its ledger lacks.
  bool behind = false;
};

using ExpectedNodes = std::map<std::string, ExpectedNode>;

// The Nodes that have or had GPUs, and those on the rosters that they name, or on that of `usage_namespace`.
ExpectedNodes find_expected_nodes(kube::ApiClient& api, const std::string& usage_namespace);

// All that keeps the bill from being complete, by node. Ledger files in `coverage` can stand in for a node.
std::vector<usage::Lapse> check_coverage(const ExpectedNodes& nodes, usage::Coverage coverage,
                                         const usage::Period& period, usage::GapTolerance tolerance);

}  // namespace rocport::cli
