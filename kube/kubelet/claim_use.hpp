#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/holdings/claimed_part.hpp"
#include "kube/claim_references.hpp"
#include "kube/kubelet/pod_resources.hpp"
#include "kube/prepared_claims.hpp"

// Who uses which part of which GPU through a claim. No one source tells that: the kubelet gives no UID, size, request
// or init container, the driver's records know only a claim's first pods, and the API server may be out of reach.
namespace rocport::kube {

// A pod that has claims, as the API server tells of it.
struct ClaimingPod {
  // With no container.
  Holder holder;
  bool ended = false;
  std::vector<ClaimReference> references;
};

// In a fixed order. `gpus` are the stable names of ours; other devices of a claim with no record are left out.
std::vector<ClaimedPart> claimed_parts(const PodListing& listing, const PreparedClaims& records,
                                       const std::vector<ClaimingPod>& pods, const std::set<std::string>& gpus);

// The driver removes a record before the kubelet ceases to list the claim. This takes such a claim's from `earlier`.
PreparedClaims with_listed_records(PreparedClaims records, const PreparedClaims& earlier, const PodListing& listing);

}  // namespace rocport::kube
