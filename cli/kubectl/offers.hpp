#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/sys/json_fwd.hpp"
#include "kube/resource_slices.hpp"

namespace rocport::cli {

// Which nodes offer GPUs, by the cluster's own objects rather than the agents' reports.

// Whether a Node object has a capacity of any amd.com resource.
bool offers_gpus(const Json& node);

// The GPUs that nodes offer through DRA, which no Node object shows. A node that offers none is left out.
std::map<std::string, kube::SlicedDevices> dra_devices_by_node(const std::function<Json(const std::string& path)>& get);

}  // namespace rocport::cli
