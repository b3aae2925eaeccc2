#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/node_state.hpp"
#include "kube/kubelet/pod_resources.hpp"

namespace rocport::agent {

constexpr const char* kDefaultKubeletFolder = "/var/lib/kubelet";

// Pod UIDs by container name and device id.
using PodUids = std::map<std::pair<std::string, std::string>, std::string>;

// From the text of the device manager's checkpoint. That is no stable interface, so what does not fit is skipped.
PodUids parse_checkpoint(std::string_view text);

// In a fixed order. Ids that name none of our GPUs are left out.
PodSnapshot snapshot_of(const std::vector<kube::GrantedContainer>& granted, const PodUids& uids,
                        const std::vector<GpuState>& gpus);

// The kubelet lists a grant before it rewrites its checkpoint, which until then has the UID of the device's last pod.
// So a new holding whose UID was in the checkpoint already waits for another UID, or until the write must be over.
class CheckpointLag {
 public:
  using Clock = std::chrono::steady_clock;

  // `snapshot` without the holdings that wait. `uids` are those that it was made with.
  PodSnapshot settled(const PodSnapshot& snapshot, const PodUids& uids, Clock::time_point now);

 private:
  struct Listed {
    PodHolding holding;
    Clock::time_point settled_from;
  };

  bool has_old_uid(const PodHolding& holding) const;

  std::vector<Listed> listed_;
  PodUids earlier_uids_;
};

// Follows what the kubelet has granted, across its restarts.
class KubeletWatch {
 public:
  explicit KubeletWatch(const std::string& kubelet_folder);

  // Whether this node has had a kubelet since we started.
  bool present();

  // Fails while the kubelet does not answer, and gives nothing while its answer is not yet to be believed.
  std::optional<PodSnapshot> ask(const std::vector<GpuState>& gpus);

 private:
  void follow_checkpoint();

  std::string folder_;
  std::string socket_;
  kube::PodResources resources_;
  bool present_ = false;
  std::string checkpoint_;
  PodUids uids_;
  PodSnapshot believed_;
  CheckpointLag lag_;
  std::chrono::steady_clock::time_point doubted_until_;
};

}  // namespace rocport::agent
