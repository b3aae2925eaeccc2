#pragma once

#include <cstdlib>
#include <string>

#include "agent/cluster_link.hpp"
#include "core/sys/files.hpp"
#include "kube/api/login.hpp"
#include "node/daemon/kubeconfig.hpp"

namespace rocport::agent {

// Under a name that a build without Kubernetes can mention.
struct LoginHelper : kube::Login {
  using Login::Login;
};

inline bool has_kubeconfig(const ClusterOptions& options) {
  return !options.kubeconfig.empty() || status_of(node::kDefaultKubeconfig);
}

// Credentials may appear, or be mended, while the agent runs.
inline bool has_credentials(const ClusterOptions& options) {
  return has_kubeconfig(options) || std::getenv("KUBERNETES_SERVICE_HOST") != nullptr;
}

inline kube::ApiAccess read_credentials(const ClusterOptions& options) {
  kube::ApiAccess access =
      kube::find_api_access(has_kubeconfig(options) ? node::kubeconfig_path(options.kubeconfig) : "");
  access.login = options.login;
  return access;
}

}  // namespace rocport::agent
