#pragma once

#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <string>

#include "core/sys/text.hpp"

namespace rocport::node {

// The credentials of the daemons that run as host services, unless they are told of others.
constexpr const char* kDefaultKubeconfig = "/etc/rocport/kubeconfig";

// As the kubelet names its node unless it is told otherwise.
inline std::string default_node_name() {
  if (const char* name = std::getenv("DS_NODE_NAME"); name != nullptr && *name != '\0') return name;
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return lower_case(name.data());
}

}  // namespace rocport::node
