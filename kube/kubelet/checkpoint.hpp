#pragma once

#include <chrono>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kube/kubelet/pod_resources.hpp"

namespace rocport::kube {

// The checkpoint of the kubelet's device manager, and what it adds to the kubelet's listing.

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

}  // namespace rocport::kube
