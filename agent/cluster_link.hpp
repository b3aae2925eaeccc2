#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/labels/labels.hpp"
#include "agent/node_state.hpp"
#include "agent/notice.hpp"
#include "agent/tasks.hpp"

namespace rocport::agent {

struct LoginHelper;

struct ClusterOptions {
  std::string kubeconfig;
  // From start_login().
  std::shared_ptr<LoginHelper> login;
  std::string node_name;
  // Empty to look in the usual places.
  std::string kubelet_root;
  // Where `kubectl rocport usage` finds its service account and the roster, and how it reaches us.
  std::string usage_namespace = "rocport";
  std::string usage_account = "rocport-usage";
  std::string pod_name;
  unsigned port = 0;
  // How often a node report that has not changed is dated anew.
  unsigned heartbeat_seconds = 120;
};

// All that the agent has to do with Kubernetes.
class ClusterLink {
 public:
  virtual ~ClusterLink() = default;

  // Whether this node has had one since we started.
  virtual bool has_kubelet() = 0;
  // What the kubelet has granted. Nothing where there is none, or its answer is not to be believed.
  virtual std::optional<KubeletAnswer> ask_kubelet(const node::NodeSnapshot& node) = 0;
  // As of the last question to the kubelet. Empty where there is none.
  virtual Obstacles obstacles(const node::NodeSnapshot& node) = 0;
  // To the Node object, and as events. What is not known yet is left as it is. The GPUs were last read at `read_ms`.
  virtual void publish(const NodeState& state, std::int64_t read_ms, const std::optional<Labels>& labels,
                       const std::optional<std::vector<Assignment>>& pods) = 0;
  virtual void post(Notice notice) = 0;
  // Why the sender of a request with these headers may not read usage; empty if they may. Safe from any thread.
  virtual std::string refuse_reader(const std::function<std::string_view(const char* name)>& header) = 0;
};

// Both are of cluster/, or in a build without Kubernetes of alone/, where they give null. The first forks the helper
// that runs a kubeconfig's credential plugin. The second starts threads.
std::shared_ptr<LoginHelper> start_login(const ClusterOptions& options);
std::unique_ptr<ClusterLink> link_to_cluster(const ClusterOptions& options, Tasks& tasks);

}  // namespace rocport::agent
