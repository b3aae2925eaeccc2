#pragma once

#include <chrono>

#include "kube/api/informer.hpp"
#include "scheduler/cluster.hpp"

namespace rocport::scheduler {

// Keeps a Cluster equal to the API server. Its end stops `api`.
class Informers {
 public:
  Informers(kube::ApiClient& api, Cluster& cluster, std::chrono::seconds resync);

  bool complete() const { return nodes_.has_synced() && pods_.has_synced(); }

 private:
  kube::Informer nodes_;
  kube::Informer pods_;
};

}  // namespace rocport::scheduler
