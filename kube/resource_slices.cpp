#include "kube/resource_slices.hpp"

#include "core/sys/json.hpp"

namespace rocport::kube {

SlicedDevices devices_of_slice(const Json& slice) {
  SlicedDevices devices;
  for (const Json& entry : member(member(slice, "spec"), "devices")) {
    SlicedDevice& device = devices[std::string(text_member(entry, "name"))];
    device.divisible = member(entry, "allowMultipleAllocations") == true;
    for (const Json& taint : member(entry, "taints")) device.tainted |= text_member(taint, "effect") != "None";
  }
  return devices;
}

}  // namespace rocport::kube
