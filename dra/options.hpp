#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "cdi/spec.hpp"
#include "core/host/paths.hpp"
#include "kube/api/access.hpp"

namespace rocport::dra {

struct DraOptions {
  HostPaths paths;
  std::string node_name;
  // These four are empty unless a flag gives them.
  std::string kubeconfig;
  std::string kubelet_root;
  std::string hook_path;
  std::string listen;
  std::string cdi_spec = std::string(cdi::kDefaultCdiSpec);
  // How often the GPUs, their health, the settings and the CDI specs are checked.
  std::chrono::seconds pulse{5};
};

// Reads the credentials, which may appear or be replaced while the driver runs. Safe from any thread.
using AccessReader = std::function<kube::ApiAccess()>;

}  // namespace rocport::dra
