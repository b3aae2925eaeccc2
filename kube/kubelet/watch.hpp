#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/host/paths.hpp"
#include "core/sys/errand.hpp"
#include "core/sys/output.hpp"
#include "kube/kubelet/claim_use.hpp"

namespace rocport::kube {

// Pod UIDs by container name and device id.
using PodUids = std::map<std::pair<std::string, std::string>, std::string>;

struct Checkpoint {
  PodUids uids;
  // The UIDs of the pods to which our plugin has handed CDI names, and whose containers so pass through the hook.
  std::set<std::string> served_by_cdi;
  // The name of the resource, for each device id in `uids`.
  std::map<std::string, std::string> resources;
};

// From the text of the device manager's checkpoint. That is no stable interface, so what does not fit is skipped.
Checkpoint parse_checkpoint(std::string_view text);

// The namespace and name of each pod that has not ended, by its UID.
using LivePods = std::map<std::string, Holder>;

// The kubelet lists no init container, yet its devices stay the pod's until the pod ends. This adds those that no other
// container has taken over. The checkpoint keeps what ended pods had, so only `live` pods count.
void add_init_containers(PodListing& listing, const PodUids& uids, const LivePods& live);

// The stable names of the GPUs, by the ids that they have as whole devices.
using GpuNames = std::map<std::string, std::string>;

// In a fixed order. Ids that name none of our GPUs are left out.
std::vector<Assignment> assignments_of(const std::vector<GrantedContainer>& granted, const PodUids& uids,
                                       const GpuNames& gpus);

// The kubelet lists a grant before it rewrites its checkpoint, which until then has the UID of the device's last pod.
// So a new assignment whose UID was in the checkpoint already waits for another UID, or until the write must be over.
class CheckpointLag {
 public:
  using Clock = std::chrono::steady_clock;

  // `answer` without the assignments that wait. `uids` are those that it was made with.
  std::vector<Assignment> settled(const std::vector<Assignment>& answer, const PodUids& uids, Clock::time_point now);

 private:
  struct Listed {
    Assignment assignment;
    Clock::time_point settled_from;
  };

  bool has_old_uid(const Assignment& assignment) const;

  std::vector<Listed> listed_;
  PodUids earlier_uids_;
};

struct Grants {
  // Through a device plugin.
  std::vector<Assignment> assignments;
  std::vector<ClaimedPart> claims;
};

// Follows what the kubelet has granted, across its restarts.
class KubeletWatch {
 public:
  // With no folder it looks in the known ones.
  explicit KubeletWatch(const std::string& kubelet_folder);

  // Whether this node has had a kubelet since we started.
  bool present();
  // While it has not: the trouble, if a kubelet runs all the same, and else nothing.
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
