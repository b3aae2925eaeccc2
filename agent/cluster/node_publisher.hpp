#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "agent/cluster_link.hpp"
#include "agent/health/findings.hpp"
#include "core/sys/output.hpp"
#include "kube/api/client.hpp"

namespace rocport::agent {

// What our Node should say. What is not known yet is left as it is.
struct DesiredNode {
  std::optional<Labels> labels;
  // The annotation's text; empty to remove it.
  std::optional<std::string> report;
  // Where to ask for usage. It is put on a node that has GPUs, and kept up on one that had some.
  std::string usage_address;
  bool has_gpus = false;
  // One whose reason is empty is removed from the Node.
  std::optional<HealthCondition> condition;

  bool operator==(const DesiredNode&) const = default;
};

// Speaks to the API server on a thread of its own, so that a slow one holds up nothing else. Without credentials
// it does nothing, until they appear.
class NodePublisher {
 public:
  NodePublisher(const ClusterOptions& options, Tasks& tasks);
  ~NodePublisher();

  void desire(DesiredNode desired);
  // Waits a moment for what is desired to be written, unless the API server is failing.
  void flush();

 private:
  using Clock = std::chrono::steady_clock;

  void run();
  std::shared_ptr<kube::ApiClient> connect();
  void publish(Json& node, const DesiredNode& desired);
  bool keep_condition(Json& node, const HealthCondition& desired);
  void join_roster();

  const ClusterOptions options_;
  Tasks& tasks_;
  std::mutex mutex_;
  std::condition_variable news_;
  bool stopping_ = false;
  DesiredNode desired_;
  // What the Node is known to say; nothing while it cannot be written.
  std::optional<DesiredNode> published_;
  std::condition_variable progress_;
  const Clock::time_point started_ = Clock::now();
  Clock::time_point condition_due_;
  LogOnce condition_refusal_;
  // The month in which the roster is known to have this node.
  std::string roster_month_;
  LogOnce roster_refusal_;
  std::shared_ptr<kube::ApiClient> client_;
  std::thread thread_;
};

}  // namespace rocport::agent
