#pragma once

#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <string>

#include "core/sys/command_line.hpp"
#include "core/sys/error.hpp"
#include "core/sys/text.hpp"
#include "node/daemon/kubeconfig.hpp"

namespace rocport::node {

// The flags that several daemons have.

// As the kubelet names its node unless it is told otherwise.
inline std::string default_node_name() {
  if (const char* name = std::getenv("DS_NODE_NAME"); name != nullptr && *name != '\0') return name;
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return lower_case(name.data());
}

inline void add_cluster_flags(CLI::App& command, std::string& kubeconfig, std::string& node_name) {
  node_name = default_node_name();
  command.add_option("--kubeconfig", kubeconfig,
                     fmt::format("Credentials for the API server; else {}, else the pod's own", kDefaultKubeconfig));
  command.add_option("--node-name", node_name, "This node's name; else DS_NODE_NAME, else the host's name")
      ->capture_default_str();
}

inline void add_kubelet_flag(CLI::App& command, std::string& kubelet_root) {
  command.add_option("--kubelet-dir", kubelet_root,
                     "The kubelet's root folder; else /var/lib/kubelet, or that of k0s or MicroK8s");
}

inline void require_node_name(const std::string& node_name) {
  if (node_name.empty()) throw UsageError("--node-name is empty; give the name of this node in the cluster");
}

inline void require_absolute(const std::string& path) {
  if (!path.starts_with('/')) throw UsageError(fmt::format("{} is not an absolute path", quote(path)));
}

}  // namespace rocport::node
