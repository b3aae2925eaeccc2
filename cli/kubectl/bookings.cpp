#include "cli/kubectl/bookings.hpp"

#include <algorithm>

#include "core/sys/json.hpp"
#include "kube/prepared_claims.hpp"
#include "kube/quantity.hpp"
#include "kube/sidecar.hpp"
#include "scheduler/capacity.hpp"

namespace rocport::cli {
namespace {

// Beyond any node, and low enough that no sum overflows.
constexpr std::uint64_t kLargestAmount = UINT32_MAX;

Amounts limits_of(const Json& container) {
  return amounts_in(member(member(container, "resources"), "limits"));
}

// Init containers run one at a time, beside the sidecars that came before them.
Amounts requests_of(const Json& spec) {
  Amounts lasting;
  Amounts most;
  const auto add = [&](const Json& container, bool stays) {
    for (const auto& [resource, amount] : limits_of(container)) {
      most[resource] = std::max(most[resource], lasting[resource] + amount);
      if (stays) lasting[resource] += amount;
    }
  };
  for (const Json& each : member(spec, "initContainers")) add(each, kube::is_sidecar(each));
  for (const Json& each : member(spec, "containers")) add(each, true);
  return most;
}

void add_demands(NodeOverview& node, const kube::NodeReport& reported, const scheduler::SharingPod& pod) {
  for (const scheduler::MemoryDemand& demand : pod.demands) {
    const auto gpu = scheduler::confirmed_gpu(reported, pod, demand);
    // A share from before its GPU's pool changed is among the holders already.
    if (gpu && !reported.gpus[*gpu].shared) continue;
    const std::size_t slash = pod.name.find('/');
    (gpu ? node.report.gpus[*gpu].holders : node.unconfirmed)
        .push_back({{pod.name.substr(0, slash), pod.name.substr(slash + 1), pod.uid, demand.reported_container.name},
                    gpu ? reported.gpus[*gpu].name : "",
                    Portion::memory(demand.gib)});
  }
}

std::string claim_key(const ClaimedPart& part) {
  return part.users.front().pod_namespace + "/" + part.claim;
}

}  // namespace

Amounts amounts_in(const Json& resources) {
  Amounts amounts;
  for (const auto& each : resources.items()) {
    if (!each.key().starts_with("amd.com/") || !each.value().is_string()) continue;
    const std::uint64_t amount = kube::parse_quantity(each.value().get<std::string>()).value_or(kLargestAmount);
    if (amount != 0) amounts[each.key()] = std::min(amount, kLargestAmount);
  }
  return amounts;
}

BoundPod read_bound_pod(const Json& pod) {
  return {scheduler::read_pod(pod), requests_of(member(pod, "spec"))};
}

void apply_pods(NodeOverview& node, const std::vector<BoundPod>& pods) {
  const kube::NodeReport reported = node.report;
  for (kube::ReportedGpu& gpu : node.report.gpus) {
    std::erase_if(gpu.holders, [&](const Assignment& each) {
      const auto is_holder = [&](const BoundPod& pod) { return pod.sharing.name == each.holder.qualified_pod(); };
      return (gpu.shared && each.portion.is_memory()) || (node.stale && std::ranges::none_of(pods, is_holder));
    });
  }
  Amounts& requested = node.requested.emplace();
  for (const BoundPod& pod : pods) {
    add_demands(node, reported, pod.sharing);
    for (const auto& [resource, amount] : pod.requests) requested[resource] += amount;
  }
}

void apply_devices(NodeOverview& node, kube::SlicedDevices devices) {
  for (kube::ReportedGpu& gpu : node.report.gpus) {
    const auto device = devices.find(kube::dra_device_name(gpu.name));
    if (device == devices.end() || device->second.divisible) continue;
    gpu.shared = false;
    gpu.replicas = 0;
  }
  node.devices = std::move(devices);
}

std::vector<AllocatedDevice> allocated_devices(const Json& claim) {
  const Json& metadata = member(claim, "metadata");
  const Json& status = member(claim, "status");
  const std::string claim_namespace(text_member(metadata, "namespace"));
  ClaimedPart part{.claim = std::string(text_member(metadata, "name"))};
  for (const Json& user : member(status, "reservedFor")) {
    part.users.push_back({claim_namespace, std::string(text_member(user, "name"))});
  }
  if (part.users.empty()) part.users.push_back({claim_namespace, "-"});
  std::vector<AllocatedDevice> devices;
  for (const Json& result : member(member(member(status, "allocation"), "devices"), "results")) {
    if (text_member(result, "driver") != kube::kDraDriver || member(result, "adminAccess") == true) continue;
    const auto bytes = kube::parse_quantity(text_member(member(result, "consumedCapacity"), "memory"));
    devices.push_back({std::string(text_member(result, "pool")), std::string(text_member(result, "device")), part,
                       static_cast<unsigned>(std::min(bytes.value_or(0) >> 30, kLargestAmount))});
  }
  return devices;
}

void apply_claims(NodeOverview& node, const std::vector<AllocatedDevice>& allocated) {
  for (kube::ReportedGpu& gpu : node.report.gpus) {
    if (node.stale) gpu.claims.clear();
    const std::vector<ClaimedPart> reported = gpu.claims;
    for (const AllocatedDevice& each : allocated) {
      if (each.device != kube::dra_device_name(gpu.name)) continue;
      if (std::ranges::count(reported, claim_key(each.part), claim_key) != 0) continue;
      ClaimedPart& part = gpu.claims.emplace_back(each.part);
      if (gpu.shared && each.gib != 0) part.portion = Portion::memory(each.gib);
      if (gpu.replicas != 0) part.portion = Portion::time_slice(gpu.replicas);
    }
  }
}

}  // namespace rocport::cli
