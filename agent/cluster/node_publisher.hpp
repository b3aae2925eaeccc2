#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "agent/labels/labels.hpp"
#include "agent/node_state.hpp"
#include "kube/api/client.hpp"
#include "node/tasks.hpp"

namespace rocport::agent {

constexpr const char* kDefaultKubeconfig = "/etc/rocport/kubeconfig";

// What our Node should say. What is not known yet is left as it is.
struct DesiredNodeMetadata {
  std::optional<Labels> labels;
  // The annotation's text; empty to remove it.
  std::optional<std::string> report;

  bool operator==(const DesiredNodeMetadata&) const = default;
};

// The merge patch that makes a Node's `metadata` so, and touches only our own keys. Null if it is so already.
Json node_patch(const Json& metadata, const DesiredNodeMetadata& desired);

std::string overrun_message(const Tenant& tenant);

// Speaks to the API server on a thread of its own, so that a slow one holds up nothing else. Without credentials
// it does nothing, until they appear.
class NodePublisher {
 public:
  NodePublisher(std::string kubeconfig, std::string node_name, node::Tasks& tasks);
  ~NodePublisher();

  void desire(DesiredNodeMetadata desired);

  // As an event on the tenant's pod.
  void report_overrun(const Tenant& tenant);

 private:
  void run();
  bool has_credentials() const;
  std::shared_ptr<kube::ApiClient> connect();
  void publish(Json& metadata, const DesiredNodeMetadata& desired);
  void send_events();

  const std::string kubeconfig_;
  const std::string node_name_;
  node::Tasks& tasks_;
  std::mutex mutex_;
  std::condition_variable news_;
  bool stopping_ = false;
  DesiredNodeMetadata desired_;
  std::deque<Tenant> overruns_;
  std::shared_ptr<kube::ApiClient> client_;
  std::thread thread_;
};

}  // namespace rocport::agent
