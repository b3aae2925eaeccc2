#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/sys/json_fwd.hpp"

// The DRA driver's ResourceSlices, as others read them.
namespace rocport::kube {

constexpr std::string_view kSlicesPath = "/apis/resource.k8s.io/v1/resourceslices";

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
