#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/labels/labels.hpp"
#include "agent/node_state.hpp"
#include "agent/tasks.hpp"

namespace rocport::agent {

constexpr const char* kDefaultKubeconfig = "/etc/rocport/kubeconfig";

struct ClusterOptions {
  std::string kubeconfig;
  std::string node_name;
  std::string kubelet_folder = kDefaultKubeletFolder;
};

// All that the agent has to do with Kubernetes.
class ClusterLink {
 public:
  virtual ~ClusterLink() = default;

  // What the kubelet has granted. Nothing where there is none, or its answer is not to be believed.
  virtual std::optional<std::vector<Assignment>> ask_kubelet(const node::NodeSnapshot& node) = 0;
  // To the Node object. What is not known yet is left as it is.
  virtual void publish(const node::NodeSnapshot& node, const std::optional<Labels>& labels,
                       const std::optional<std::vector<Assignment>>& pods) = 0;
  // As an event on the holder's pod.
  virtual void report_overrun(const Holder& holder, const std::string& message) = 0;
};

// Of cluster/, or in a build without Kubernetes of alone/, where it is null. It starts a thread.
std::unique_ptr<ClusterLink> link_to_cluster(const ClusterOptions& options, Tasks& tasks);

}  // namespace rocport::agent
