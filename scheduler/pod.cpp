#include "scheduler/pod.hpp"

#include <algorithm>
#include <map>

#include "core/sys/error.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "kube/api/client.hpp"
#include "kube/fit.hpp"
#include "kube/sidecar.hpp"

namespace rocport::scheduler {
namespace {

// Stands for any amount beyond it: no GPU holds this, and no sum of it overflows.
constexpr std::uint64_t kBeyondAnyGpu = std::uint64_t{1} << 31;

// The API server keeps a whole quantity as digits and a suffix, and writes 1000 as "1k".
std::uint64_t read_share_quantity(const Json& quantity) {
  static const std::map<std::string_view, std::uint64_t> factors = {{"", 1}, {"k", 1000}, {"e3", 1000}, {"Ki", 1024}};
  const std::string text = quantity.is_string() ? quantity.get<std::string>() : dump_json(quantity);
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::string suffix = text.substr(digits);
  const auto factor = factors.find(suffix);
  if (digits == 0 || (factor == factors.end() && !contains("MGTPEe", suffix.substr(0, 1)))) {
    fail("{} is {}; it counts whole GiB, as in 3", kube::kShareResource, quote(text));
  }
  const auto number = parse_number<std::uint32_t>(text.substr(0, digits));
  return number && factor != factors.end() ? std::min(*number * factor->second, kBeyondAnyGpu) : kBeyondAnyGpu;
}

void add_shares(const Json& containers, bool init, std::vector<ContainerShare>& shares) {
  for (const Json& container : containers) {
    const Json& quantity = member(member(member(container, "resources"), "limits"), kube::kShareResource);
    if (quantity.is_null()) continue;
    shares.push_back({.name = std::string(text_member(container, "name")),
                      .gib = read_share_quantity(quantity),
                      .transient = init && !kube::is_sidecar(container)});
  }
}

}  // namespace

std::vector<MemoryDemand> demands_of(const std::vector<ContainerShare>& containers) {
  std::vector<MemoryDemand> demands;
  std::uint64_t reusable = 0;
  for (const ContainerShare& container : containers) {
    if (container.gib == 0) continue;
    if (reusable == 0) demands.push_back({.opening_gib = container.gib});
    const std::uint64_t reused = std::min(reusable, container.gib);
    demands.back().gib += container.gib - reused;
    if (container.transient) {
      reusable = std::max(reusable, container.gib);
    } else {
      reusable -= reused;
      demands.back().reported_container = container;
    }
  }
  return demands;
}

SharingPod read_pod(const Json& pod) {
  const Json& metadata = member(pod, "metadata");
  const Json& spec = member(pod, "spec");
  std::vector<ContainerShare> shares;
  add_shares(member(spec, "initContainers"), true, shares);
  add_shares(member(spec, "containers"), false, shares);
  return {.uid = std::string(text_member(metadata, "uid")),
          .name = fmt::format("{}/{}", text_member(metadata, "namespace"), text_member(metadata, "name")),
          .node = std::string(text_member(spec, "nodeName")),
          .demands = demands_of(shares),
          .admitted = !text_member(member(pod, "status"), "startTime").empty(),
          .terminating = !text_member(metadata, "deletionTimestamp").empty()};
}

std::string live_pods_path(const std::string& node) {
  const std::string where = node.empty() ? "spec.nodeName!=" : "spec.nodeName=" + node;
  return "/api/v1/pods?fieldSelector=" + kube::url_encoded(where + ",status.phase!=Succeeded,status.phase!=Failed");
}

}  // namespace rocport::scheduler
