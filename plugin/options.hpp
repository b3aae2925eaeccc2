#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "cdi/spec.hpp"
#include "core/host/paths.hpp"
#include "kube/kubelet/pod_resources.hpp"
#include "plugin/allocation.hpp"
#include "plugin/offer.hpp"

namespace rocport::plugin {

struct PluginOptions {
  HostPaths paths;
  // The kubelet's folder for device plugins. Its --root-dir does not move it.
  std::string plugin_folder = "/var/lib/kubelet/device-plugins";
  // Where the kubelet may have its root folder. Never empty.
  std::vector<std::string> kubelet_roots = kube::known_kubelet_roots();
  std::string cdi_spec = std::string(cdi::kDefaultCdiSpec);
  std::string hook_path;
  Naming naming = Naming::single;
  Handover handover = Handover::cdi;
  bool allow_occupied = false;
  // How often the GPUs, their health, the settings and the CDI spec are checked.
  std::chrono::seconds pulse{5};
};

}  // namespace rocport::plugin
