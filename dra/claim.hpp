#pragma once

#include <string>

#include "core/sys/json_fwd.hpp"
#include "kube/prepared_claims.hpp"
#include "node/snapshot.hpp"

// From a ResourceClaim and today's hardware to what is prepared.
namespace rocport::dra {

// As the kubelet names a claim.
struct ClaimName {
  std::string claim_namespace;
  std::string name;
  std::string uid;
};

// "namespace/name", fit for a message.
std::string claim_text(const std::string& claim_namespace, const std::string& name);

// Whether it is fit for the names of a file and of a CDI device.
bool is_claim_uid(std::string_view uid);

// Whether `claim`, as the API server has it, is still that one, and still has the devices that were prepared.
bool still_allocates(const Json& claim, const kube::PreparedClaim& prepared, const std::string& node_name);

// Fails for a claim that cannot be met as it was allocated. `prepared` only tells into how many time slices a GPU is
// cut while some are held.
kube::PreparedClaim resolve_claim(const Json& claim, const ClaimName& asked, const std::string& node_name,
                                  const node::NodeSnapshot& node, const kube::PreparedClaims& prepared);

}  // namespace rocport::dra
