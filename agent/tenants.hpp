#pragma once

#include <vector>

#include "agent/node_state.hpp"

namespace rocport::agent {

// One for each container and GPU: those that the kubelet has granted, those that use a claim, and the ledger's outside
// Kubernetes.
std::vector<Tenant> tenants_of(const std::vector<Assignment>& pods, const std::vector<ClaimedPart>& claims,
                               const std::vector<usage::UsageInterval>& intervals);

// Sets Tenant::overruns_jointly, once the tenants' use of memory is known.
void judge_joint_use(NodeState& state);

}  // namespace rocport::agent
