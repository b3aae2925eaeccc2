#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "scheduler/capacity.hpp"

namespace rocport::scheduler {

// The extender's copy of the nodes' reports and of the bound pods that have shares. All of it comes from the API
// server, but for the bindings that are on their way there. Safe from any thread.
class Cluster {
 public:
  // A point in the order of changes. After a full list, whatever was last seen before the list began is gone.
  using Generation = std::uint64_t;
  Generation now();

  // An empty report for a node that has none, or is gone.
  void set_report(const std::string& node, kube::NodeReport report);
  void drop_reports_before(Generation generation);

  void set_pod(SharingPod pod);
  void drop_pod(const std::string& uid);
  void drop_pods_before(Generation generation);
  // Whether it is bound, or on its way.
  bool has_pod(const std::string& uid) const;

  // Judges the pod for its node and, if it fits, counts it from now on: in one step, so that no room is given twice.
  Fit reserve(const SharingPod& pod);
  // The request to bind is over and may have succeeded. The watch or the next list will tell.
  void settle(const std::string& uid);
  // The pod is not bound after all. Does nothing once the API server has shown it.
  void release(const std::string& uid);

  // One answer for each node. If the pod fits on none, this waits up to `patience` for a change that lets it: the
  // scheduler asks the moment that it sees a pod end, perhaps before we do, and after a no it sleeps until the next
  // event. Since it schedules nothing meanwhile, such waits take at most a twentieth of the time.
  std::vector<Fit> fits(const SharingPod& pod, std::span<const std::string> nodes,
                        std::chrono::milliseconds patience = {});
  std::vector<int> scores(const SharingPod& pod, std::span<const std::string> nodes, Strategy strategy) const;

 private:
  struct Node {
    kube::NodeReport report;
    Generation seen = 0;
    std::vector<SharingPod> pods;
    NodeCapacity capacity;  // kept up to date, since filters far outnumber changes
  };
  struct Placement {
    std::string node;
    Generation seen = 0;
    bool reserved = false;
  };

  // These need the lock.
  const NodeCapacity& capacity_of(const std::string& node) const;
  void refresh(const std::string& node);
  void add(SharingPod pod, Generation seen, bool reserved);
  void remove(const std::string& uid);
  void remove_reservation(const std::string& uid);

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::chrono::steady_clock::time_point waits_paid_until_;
  Generation clock_ = 0;
  std::unordered_map<std::string, Node> nodes_;
  std::unordered_map<std::string, Placement> placements_;  // by uid
};

}  // namespace rocport::scheduler
