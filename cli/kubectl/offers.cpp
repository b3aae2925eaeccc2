#include "cli/kubectl/offers.hpp"

#include <algorithm>

#include "core/sys/json.hpp"
#include "kube/api/client.hpp"

namespace rocport::cli {

bool offers_gpus(const Json& node) {
  const auto resources = member(member(node, "status"), "capacity").items();
  return std::any_of(resources.begin(), resources.end(),
                     [](const auto& each) { return each.key().starts_with("amd.com/") && each.value() != "0"; });
}

std::map<std::string, kube::SlicedDevices> dra_devices_by_node(
    const std::function<Json(const std::string& path)>& get) {
  std::map<std::string, kube::SlicedDevices> nodes;
  kube::list_in_pages(get, kube::slices_path(), [&](const Json& slice) {
    kube::SlicedDevices devices = kube::devices_of_slice(slice);
    if (!devices.empty()) nodes[std::string(text_member(member(slice, "spec"), "nodeName"))].merge(devices);
  });
  return nodes;
}

}  // namespace rocport::cli
