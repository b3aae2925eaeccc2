#include "agent/cluster_link.hpp"
#include "core/sys/error.hpp"

namespace rocport::agent {

std::shared_ptr<LoginHelper> start_login(const ClusterOptions& /*options*/) {
  return nullptr;
}

std::unique_ptr<ClusterLink> link_to_cluster(const ClusterOptions& options, Tasks& /*tasks*/) {
  if (!options.kubeconfig.empty()) {
    throw UsageError("--kubeconfig is of no use: this agent was built without Kubernetes");
  }
  return nullptr;
}

}  // namespace rocport::agent
