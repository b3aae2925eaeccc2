#pragma once

#include <cstdlib>
#include <string>

#include "agent/cluster_link.hpp"
#include "core/sys/files.hpp"
#include "kube/api/access.hpp"

namespace rocport::agent {

// They may appear, or be mended, while the agent runs. `kubeconfig` is the flag's value.
inline bool has_credentials(const std::string& kubeconfig) {
  return !kubeconfig.empty() || status_of(kDefaultKubeconfig) || std::getenv("KUBERNETES_SERVICE_HOST") != nullptr;
}

inline kube::ApiAccess read_credentials(const std::string& kubeconfig) {
  return kube::find_api_access(kubeconfig.empty() && status_of(kDefaultKubeconfig) ? kDefaultKubeconfig : kubeconfig);
}

}  // namespace rocport::agent
