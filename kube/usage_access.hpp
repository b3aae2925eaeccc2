#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/sys/json_fwd.hpp"

// How `kubectl rocport usage` finds the agents, and how they know that it may ask. See docs/reference/billing.md.
namespace rocport::kube {

constexpr std::string_view kUsageAnnotation = "rocport/usage";
// The API server's proxy keeps the Authorization header to itself.
constexpr const char* kUsageTokenHeader = "Rocport-Token";
// On the roster's ConfigMaps; its value is the month.
constexpr std::string_view kRosterLabel = "rocport/roster";

// A Node's annotation.
struct UsageAddress {
  // Of the service account, the roster and the agent's pod.
  std::string usage_namespace;
  std::string account;
  // Empty for an agent on the host.
  std::string pod;
  unsigned port = 0;
};

std::string write_usage_address(const UsageAddress& address);
// Nothing if the node has none; one that is damaged is an error.
std::optional<UsageAddress> usage_address_of(const Json& node);

// A token serves for one node, so that no node can ask another with what it was sent.
std::string usage_audience(std::string_view node);

// The ConfigMap which says that a node had an agent and GPUs in a month, and which outlives the Node.
Json roster_entry(const std::string& node, const std::string& month);

}  // namespace rocport::kube
