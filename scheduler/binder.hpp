#pragma once

#include "kube/api/client.hpp"
#include "scheduler/cluster.hpp"
#include "scheduler/recent_pods.hpp"
#include "scheduler/request.hpp"

namespace rocport::scheduler {

// Binds pods, and holds their room in `cluster` meanwhile. Safe from any thread.
class Binder {
 public:
  Binder(kube::ApiClient& api, Cluster& cluster) : api_(api), cluster_(cluster) {}

  // The scheduler is looking for a node for this pod.
  void expect(const SharingPod& pod);

  // Fails if the pod does not fit. To bind a pod again to its node is no error.
  void bind(const Binding& binding);

 private:
  void reserve_and_post(SharingPod pod, const Binding& binding);

  kube::ApiClient& api_;
  Cluster& cluster_;
  RecentPods expected_;
};

}  // namespace rocport::scheduler
