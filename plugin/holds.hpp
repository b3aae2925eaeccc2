#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "kube/kubelet/checkpoint.hpp"
#include "kube/prepared_claims.hpp"

// Who may still hold a GPU. No one source tells: the kubelet's listing lacks init containers, and after its restart
// lacks everything; its checkpoint keeps ended pods until it is next written; and both lag behind a grant.
namespace rocport::plugin {

// All that can be learned at one moment.
struct Evidence {
  std::chrono::steady_clock::time_point time;
  // Nothing if the kubelet does not answer.
  std::optional<kube::PodListing> listing;
  // It is down, or has only just started, and is yet to admit its pods again.
  bool kubelet_is_new = false;
  kube::Checkpoint checkpoint;
  // The resource of each id that the plugin has granted lately.
  std::map<std::string, std::string> granted;
  kube::PreparedClaims claims;
};

struct HeldId {
  // Empty if only the listing has the id.
  std::string resource;
  // For the log, as "pod default/web".
  std::string holder;
  // The kubelet's present answer shows it, or its pod.
  bool is_confirmed = false;
  // The kubelet may be about to admit its pod again.
  bool awaits_admission = false;
};

struct Holds {
  std::map<std::string, HeldId> ids;
  // For the log, by kube::dra_device_name(): the claim that has the GPU.
  std::map<std::string, std::string> claims;
};

// In doubt a GPU is held.
class HoldTracker {
 public:
  Holds update(const Evidence& evidence);

 private:
  struct CheckpointedPod {
    // As "namespace/name", once the running kubelet has listed one of its devices.
    std::string name;
    std::chrono::steady_clock::time_point first_seen;
    bool is_listed = false;
  };

  void follow_pods(const Evidence& evidence);
  void add_checkpointed(Holds& holds, const Evidence& evidence) const;
  void add_prepared(Holds& holds, const Evidence& evidence);

  // The last answer of a kubelet that was not new.
  kube::PodListing believed_;
  // By UID.
  std::map<std::string, CheckpointedPod> pods_;
  // The UIDs of the prepared claims that had no pod in `believed_`.
  std::set<std::string> stale_claims_;
};

}  // namespace rocport::plugin
