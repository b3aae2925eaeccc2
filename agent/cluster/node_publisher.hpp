#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "agent/cluster_link.hpp"
#include "core/sys/output.hpp"
#include "kube/api/client.hpp"

namespace rocport::agent {

// What our Node should say. What is not known yet is left as it is.
struct DesiredNodeMetadata {
  std::optional<Labels> labels;
  // The annotation's text; empty to remove it.
  std::optional<std::string> report;
  // Where to ask for usage. It is put on a node that has GPUs, and kept up on one that had some.
  std::string usage_address;
  bool has_gpus = false;

  bool operator==(const DesiredNodeMetadata&) const = default;
};

// The merge patch that makes a Node's `metadata` so, and touches only our own keys. Null if it is so already.
Json node_patch(const Json& metadata, const DesiredNodeMetadata& desired);

// Speaks to the API server on a thread of its own, so that a slow one holds up nothing else. Without credentials
// it does nothing, until they appear.
class NodePublisher {
 public:
  NodePublisher(const ClusterOptions& options, Tasks& tasks);
  ~NodePublisher();

  void desire(DesiredNodeMetadata desired);

  void warn(PodWarning warning);

 private:
  void run();
  std::shared_ptr<kube::ApiClient> connect();
  void publish(Json& metadata, const DesiredNodeMetadata& desired);
  void send_events();
  void join_roster();

  const ClusterOptions options_;
  Tasks& tasks_;
  std::mutex mutex_;
  std::condition_variable news_;
  bool stopping_ = false;
  DesiredNodeMetadata desired_;
  std::deque<PodWarning> warnings_;
  // The month in which the roster is known to have this node.
  std::string roster_month_;
  LogOnce roster_refusal_;
  std::shared_ptr<kube::ApiClient> client_;
  std::thread thread_;
};

}  // namespace rocport::agent
