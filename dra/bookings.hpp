#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/holdings/holding_file.hpp"
#include "kube/kubelet/pod_resources.hpp"
#include "kube/prepared_claims.hpp"
#include "node/snapshot.hpp"

// Who has the node's GPUs already. The scheduler's books can be wrong: it knows nothing of the device plugin's grants,
// and it frees a claim when a pod is deleted by force, while the pod's containers still run.
namespace rocport::dra {

// A container that has a GPU by other means than a claim that we have prepared.
struct Stranger {
  std::string gpu;
  // For people.
  std::string who;
  // Empty if it is not known.
  std::string pod_uid;

  auto operator<=>(const Stranger&) const = default;
};

using Strangers = std::set<Stranger>;

// Those of the device plugin, and of AMD's DRA driver, which has other names for the devices.
Strangers strangers_in(const kube::PodListing& listing, const node::NodeSnapshot& node);

// Pods' running containers on a GPU that no claim has, or on a card that has been split anew under them.
Strangers strangers_among(const std::vector<Holding>& holdings, const node::NodeSnapshot& node,
                          const kube::PreparedClaims& prepared);

struct Conflict {
  std::string reason;
  // The UIDs of the prepared claims that are in the way.
  std::set<std::string> claims;
};

// Why `claim` cannot have its devices beside the others. Its own earlier record does not count.
std::optional<Conflict> find_conflict(const kube::PreparedClaim& claim, const kube::PreparedClaims& prepared,
                                      const Strangers& strangers, const node::NodeSnapshot& node);

// Whether a container may still run on `claim`: one of its own pods, or one on its GPUs that no other claim explains.
bool may_have_containers(const kube::PreparedClaim& claim, const kube::PreparedClaims& prepared,
                         const std::vector<Holding>& holdings);

// By the card's address: the claims and the strangers that have any of it.
std::map<std::string, std::set<std::string>> holders_by_card(const node::NodeSnapshot& node,
                                                             const kube::PreparedClaims& prepared,
                                                             const Strangers& strangers);

}  // namespace rocport::dra
