#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/sys/errand.hpp"
#include "core/sys/output.hpp"
#include "kube/kubelet/checkpoint.hpp"
#include "kube/kubelet/claim_use.hpp"

namespace rocport::kube {

struct Grants {
  // Through a device plugin.
  std::vector<Assignment> assignments;
  std::vector<ClaimedPart> claims;
};

// Follows what the kubelet has granted, across its restarts.
class KubeletWatch {
 public:
  // With no root folder it looks in the known ones.
  explicit KubeletWatch(const std::string& kubelet_root);

  // Whether this node has had a kubelet since we started.
  bool present();
  // For a node where none is present(): the trouble if a kubelet runs all the same, and else empty.
  std::string why_out_of_reach() const;

  // Fails while the kubelet does not answer, and gives nothing while its answer is not yet to be believed.
  std::optional<Grants> ask(const GpuNames& gpus, const LivePods& live, const std::vector<ClaimingPod>& claiming);
  // The stable names of the GPUs of which it can grant anything. Nothing if it does not tell.
  std::optional<std::set<std::string>> allocatable_gpus(const GpuNames& gpus);
  bool is_served_by_cdi(const std::string& pod_uid) const { return checkpoint_.served_by_cdi.contains(pod_uid); }
  // Whether reading the checkpoint, or the records of claims, hangs. Answers then lack UIDs, or new claims' portions.
  bool has_stalled() const { return reading_.has_stalled() || reading_records_.has_stalled(); }

 private:
  void follow_root();
  void follow_checkpoint();
  std::vector<ClaimedPart> follow_claims(const PodListing& listing, const GpuNames& gpus,
                                         const std::vector<ClaimingPod>& claiming);

  const std::vector<std::string> roots_;
  // Both are empty until a kubelet has been found.
  std::string folder_;
  std::unique_ptr<PodResources> resources_;
  Errand<std::optional<std::string>> reading_;
  std::string checkpoint_text_;
  Checkpoint checkpoint_;
  // The errand may outlive us.
  const std::shared_ptr<PreparedClaimsReader> record_reader_ = std::make_shared<PreparedClaimsReader>();
  Errand<PreparedClaims> reading_records_;
  PreparedClaims records_;
  LogOnce records_trouble_;
  Grants believed_;
  CheckpointLag lag_;
  std::chrono::steady_clock::time_point doubted_until_;
};

}  // namespace rocport::kube
