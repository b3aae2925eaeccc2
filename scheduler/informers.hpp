#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <thread>

#include "kube/api/client.hpp"
#include "scheduler/cluster.hpp"

namespace rocport::scheduler {

// Keeps a Cluster equal to the API server, on threads of its own: it lists, watches from there, and lists again after
// `resync` or when the server no longer has the changes in between. Its end stops `api`.
class Informers {
 public:
  Informers(kube::ApiClient& api, Cluster& cluster, std::chrono::seconds resync);
  ~Informers();

  // Whether nodes and pods have both been listed in full.
  bool complete() const { return nodes_listed_ && pods_listed_; }

 private:
  struct Collection;
  void follow(const Collection& collection, std::atomic<bool>& listed);

  kube::ApiClient& api_;
  Cluster& cluster_;
  const std::chrono::seconds resync_;
  std::atomic<bool> nodes_listed_ = false;
  std::atomic<bool> pods_listed_ = false;
  std::jthread node_thread_;
  std::jthread pod_thread_;
};

}  // namespace rocport::scheduler
