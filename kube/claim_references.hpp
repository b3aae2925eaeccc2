#pragma once

#include <string>
#include <vector>

#include "core/sys/json_fwd.hpp"

namespace rocport::kube {

// A pod's word that it uses a ResourceClaim, of whatever driver.
struct ClaimReference {
  // The claim's own name, not the pod's name for it.
  std::string claim;
  // Empty for the pod itself, which keeps the claim even if no container names it.
  std::string container;
  // Empty for all of the claim's.
  std::string request;
  // An init container that runs to completion.
  bool transient = false;

  bool operator==(const ClaimReference&) const = default;
};

// From a Pod object, with the claim that the scheduler makes for extended resources.
std::vector<ClaimReference> claim_references(const Json& pod);

}  // namespace rocport::kube
