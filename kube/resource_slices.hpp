#pragma once

#include <fmt/core.h>

#include <map>
#include <string>
#include <string_view>

#include "core/sys/json_fwd.hpp"
#include "kube/api/client.hpp"
#include "kube/prepared_claims.hpp"

// Where the DRA driver's ResourceSlices are, and how others read them.
namespace rocport::kube {

constexpr std::string_view kSlicesPath = "/apis/resource.k8s.io/v1/resourceslices";

// Selects those of our driver: on one node, or on all.
inline std::string slices_path(const std::string& node = "") {
  const std::string of_node = node.empty() ? "" : "spec.nodeName=" + node + ",";
  return fmt::format("{}?fieldSelector={}", kSlicesPath,
                     url_encoded(fmt::format("{}spec.driver={}", of_node, kDraDriver)));
}

struct SlicedDevice {
  // The scheduler gives it to no ordinary claim.
  bool tainted = false;
  // Several claims can have it. Before Kubernetes 1.35 the GPUs of shared pools are offered whole.
  bool divisible = false;
};

// By name, as dra_device_name() spells it.
using SlicedDevices = std::map<std::string, SlicedDevice>;

SlicedDevices devices_of_slice(const Json& slice);

}  // namespace rocport::kube
