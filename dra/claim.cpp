#include "dra/claim.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "dra/devices.hpp"
#include "dra/parameters.hpp"
#include "kube/quantity.hpp"

namespace rocport::dra {
namespace {

const Json& allocated_devices(const Json& claim) {
  return member(member(member(claim, "status"), "allocation"), "devices");
}

const node::GpuStatus& find_allocated(const node::NodeSnapshot& node, std::string_view device) {
  for (const node::GpuStatus& each : node.gpus) {
    if (kube::dra_device_name(each.gpu.name) == device) return each;
  }
  for (const UnavailableGpu& absent : node.inventory.unavailable) {
    if (kube::dra_device_name(absent.name) == device) fail("{} is not available: {}", absent.name, absent.reason);
  }
  fail("this node has no device {}: {}", quote(device),
       node.gpus.empty() ? why_no_gpus(node.inventory)
                         : "its card is gone or is split otherwise, or another driver offered it; delete the pod");
}

bool tolerates(const Json& toleration, Fault fault) {
  const std::string_view key = text_member(toleration, "key");
  const std::string_view effect = text_member(toleration, "effect");
  return (key.empty() || key == kUnhealthyTaint) && (effect.empty() || effect == "NoSchedule") &&
         (text_member(toleration, "operator") == "Exists" || text_member(toleration, "value") == fault_name(fault));
}

// The scheduler of Kubernetes 1.34 does not copy a request's tolerations into the result.
const Json& tolerations_of(const Json& claim, const Json& result) {
  std::string_view subrequest = text_member(result, "request");
  const std::string_view name = take_field(subrequest, '/');
  for (const Json& request : member(member(member(claim, "spec"), "devices"), "requests")) {
    if (text_member(request, "name") != name || result.contains("tolerations")) continue;
    for (const Json& each : member(request, "firstAvailable")) {
      if (text_member(each, "name") == subrequest) return member(each, "tolerations");
    }
    return member(member(request, "exactly"), "tolerations");
  }
  return member(result, "tolerations");
}

void require_usable(const node::GpuStatus& status, const Json& claim, const Json& result) {
  const bool is_accepted = member(result, "adminAccess") == true ||
                           std::ranges::any_of(tolerations_of(claim, result),
                                               [&](const Json& each) { return tolerates(each, status.health.fault); });
  if (status.health.healthy() || (is_accepted && status.is_present())) return;
  fail("{} is unhealthy: {}", status.gpu.name, status.health.reason);
}

// The scheduler may have chosen it before it left the slices.
void require_offered(const node::GpuStatus& status) {
  if (!status.policy.offered) fail("{} is not offered: its pool says offer = false", status.gpu.name);
}

Portion time_slice_of(const node::GpuStatus& status, const kube::PreparedClaims& prepared) {
  for (const auto& [uid, claim] : prepared) {
    for (const kube::ClaimedDevice& held : claim.devices) {
      if (held.gpu == status.gpu.name && held.portion.kind == Portion::Kind::time) return held.portion;
    }
  }
  if (!status.is_sliced()) fail("{} is no longer shared by time; delete the pod", status.gpu.name);
  return Portion::time_slice(status.policy.replicas);
}

// A device that is not shared consumes no capacity, whatever was asked for.
Portion portion_in(const Json& result, const node::GpuStatus& status, const kube::PreparedClaims& prepared) {
  const Json& consumed = member(result, "consumedCapacity");
  if (member(result, "adminAccess") == true || (consumed.empty() && text_member(result, "shareID").empty())) return {};
  if (!member(consumed, kSlicesCapacity).is_null()) return time_slice_of(status, prepared);
  const std::uint64_t bytes = kube::parse_quantity(text_member(consumed, "memory")).value_or(0);
  if (bytes == 0) fail("its share of {} has no size", status.gpu.name);
  const std::uint64_t gib = ((bytes - 1) >> 30) + 1;
  if (gib > status.capacity.offered_gib) {
    fail("it has {} GiB of {}, which now offers {}; delete the pod", gib, status.gpu.name, status.capacity.offered_gib);
  }
  return Portion::memory(gib);
}

void require_distinct(const std::vector<kube::ClaimedDevice>& earlier, const kube::ClaimedDevice& device) {
  if (std::ranges::none_of(earlier, [&](const auto& each) {
        return each.request == device.request && each.gpu == device.gpu && !device.admin_access;
      })) {
    return;
  }
  fail("its request {} is for several GPUs, and was given {} twice; add the constraint distinctAttribute: {}/name",
       quote(device.request), device.gpu, kube::kDraDriver);
}

}  // namespace

std::string claim_text(const std::string& claim_namespace, const std::string& name) {
  return printable(claim_namespace + "/" + name);
}

bool is_claim_uid(std::string_view uid) {
  return !uid.empty() && uid.size() <= 128 && uid.front() != '-' &&
         std::ranges::all_of(uid, [](unsigned char each) { return std::isalnum(each) != 0 || each == '-'; });
}

bool still_allocates(const Json& claim, const kube::PreparedClaim& prepared, const std::string& node_name) {
  const Json& results = member(allocated_devices(claim), "results");
  return text_member(member(claim, "metadata"), "uid") == prepared.uid &&
         std::ranges::any_of(prepared.devices, [&](const kube::ClaimedDevice& device) {
           return std::ranges::any_of(results, [&](const Json& result) {
             return text_member(result, "driver") == kube::kDraDriver && text_member(result, "pool") == node_name &&
                    text_member(result, "device") == kube::dra_device_name(device.gpu);
           });
         });
}

kube::PreparedClaim resolve_claim(const Json& claim, const ClaimName& asked, const std::string& node_name,
                                  const node::NodeSnapshot& node, const kube::PreparedClaims& prepared) {
  if (text_member(member(claim, "metadata"), "uid") != asked.uid) fail("another claim has taken its name");
  const Json& allocated = allocated_devices(claim);
  if (allocated.is_null()) fail("it is not allocated");
  kube::PreparedClaim resolved{asked.uid, asked.claim_namespace, asked.name};
  for (const Json& user : member(member(claim, "status"), "reservedFor")) {
    if (member(user, "resource") == "pods") resolved.pods.emplace(text_member(user, "uid"), text_member(user, "name"));
  }
  for (const Json& result : member(allocated, "results")) {
    if (text_member(result, "driver") != kube::kDraDriver) continue;
    if (const std::string_view pool = text_member(result, "pool"); pool != node_name) {
      fail("its device is in the pool {}, and this node is {}", quote(pool), quote(node_name));
    }
    const node::GpuStatus& status = find_allocated(node, text_member(result, "device"));
    require_usable(status, claim, result);
    if (!prepared.contains(asked.uid)) require_offered(status);
    const std::string request(text_member(result, "request"));
    const auto [rocm, group] = parameters_for(member(allocated, "config"), request);
    kube::ClaimedDevice device{.request = request,
                               .gpu = status.gpu.name,
                               .portion = portion_in(result, status, prepared),
                               .share_id = std::string(text_member(result, "shareID")),
                               .admin_access = member(result, "adminAccess") == true,
                               .rocm = rocm,
                               .group = group};
    require_distinct(resolved.devices, device);
    resolved.devices.push_back(std::move(device));
  }
  return resolved;
}

}  // namespace rocport::dra
