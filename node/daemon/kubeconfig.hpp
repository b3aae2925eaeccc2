#pragma once

#include <string>

namespace rocport::node {

// The credentials of the daemons that run as host services, unless they are told of others.
constexpr const char* kDefaultKubeconfig = "/etc/rocport/kubeconfig";

inline std::string kubeconfig_path(const std::string& flag) {
  return flag.empty() ? kDefaultKubeconfig : flag;
}

}  // namespace rocport::node
