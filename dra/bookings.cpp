#include "dra/bookings.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/holdings/holdings.hpp"
#include "core/sys/text.hpp"
#include "dra/claim.hpp"
#include "kube/kubelet/device_ids.hpp"

namespace rocport::dra {
namespace {

// Whether all of `portions` can be on a GPU at once.
bool fit_together(const std::vector<Portion>& portions, const node::GpuStatus& gpu) {
  std::uint64_t gib = 0;
  for (const Portion& each : portions) {
    if (each.is_memory() ? !portions.front().is_memory() : each != portions.front()) return false;
    gib += each.amount;
  }
  if (portions.front().is_memory()) return gib <= gpu.capacity.offered_gib;
  return portions.size() <= portions.front().fraction_of(0).second;
}

}  // namespace

Strangers strangers_in(const kube::PodListing& listing, const node::NodeSnapshot& node) {
  Strangers strangers;
  const auto add = [&](const Gpu& gpu, const Holder& holder, std::string_view giver) {
    strangers.insert({gpu.name, fmt::format("pod {}, which has it from {}", printable(holder.qualified_pod()), giver)});
  };
  for (const node::GpuStatus& each : node.gpus) {
    for (const auto& [holder, ids] : listing.granted) {
      const auto is_its = [&](const std::string& id) { return kube::parse_device_id(id).is_of(each.gpu); };
      if (std::ranges::any_of(ids, is_its)) add(each.gpu, holder, "the device plugin");
    }
    // AMD's names are "gpu-CARD-RENDER".
    const std::string ending = fmt::format("-{}", each.gpu.render_minor);
    const auto is_its = [&](const std::string& name) { return name.starts_with("gpu-") && name.ends_with(ending); };
    for (const kube::ClaimUser& user : listing.claim_users) {
      if (std::ranges::any_of(user.devices, is_its)) add(each.gpu, user.holder, "another DRA driver");
    }
  }
  return strangers;
}

Strangers strangers_among(const std::vector<Holding>& holdings, const node::NodeSnapshot& node,
                          const kube::PreparedClaims& prepared) {
  std::set<std::string> claimed;
  for (const auto& [uid, claim] : prepared) {
    for (const kube::ClaimedDevice& device : claim.devices) claimed.insert(device.gpu);
  }
  Strangers strangers;
  for (const Holding& holding : holdings) {
    if (!holding.kubernetes) continue;
    for (const std::string& held : holding.gpus) {
      const bool exists = node.find(held) != nullptr;
      if (exists && claimed.contains(held)) continue;
      for (const node::GpuStatus& each : node.gpus) {
        if (exists ? each.gpu.name == held : held.starts_with(stable_name(each.gpu.pci_address, std::nullopt))) {
          strangers.insert({each.gpu.name, describe_holder(holding), holding.holder.pod_uid});
        }
      }
    }
  }
  return strangers;
}

std::optional<Conflict> find_conflict(const kube::PreparedClaim& claim, const kube::PreparedClaims& prepared,
                                      const Strangers& strangers, const node::NodeSnapshot& node) {
  for (const node::GpuStatus& gpu : node.gpus) {
    std::vector<Portion> portions;
    const auto add_portions = [&](const kube::PreparedClaim& each) {
      const std::size_t before = portions.size();
      for (const kube::ClaimedDevice& device : each.devices) {
        if (device.gpu == gpu.gpu.name && !device.admin_access) portions.push_back(device.portion);
      }
      return portions.size() != before;
    };
    if (!add_portions(claim)) continue;
    for (const Stranger& each : strangers) {
      if (each.gpu != gpu.gpu.name || claim.pods.contains(each.pod_uid)) continue;
      return Conflict{fmt::format("{} is still held by {}", gpu.gpu.name, each.who)};
    }
    Conflict conflict;
    std::vector<std::string> names;
    for (const auto& [uid, other] : prepared) {
      if (uid == claim.uid || !add_portions(other)) continue;
      conflict.claims.insert(uid);
      names.push_back(claim_text(other.claim_namespace, other.name));
    }
    if (fit_together(portions, gpu)) continue;
    conflict.reason = names.empty() ? fmt::format("{} has no room for all that the claim has of it", gpu.gpu.name)
                                    : fmt::format("{} is still held by the claim {}", gpu.gpu.name, first_few(names));
    return conflict;
  }
  return std::nullopt;
}

std::map<std::string, std::set<std::string>> holders_by_card(const node::NodeSnapshot& node,
                                                             const kube::PreparedClaims& prepared,
                                                             const Strangers& strangers) {
  std::map<std::string, std::set<std::string>> holders;
  for (const Gpu& gpu : node.inventory.gpus) {
    for (const auto& [uid, claim] : prepared) {
      if (!claim.has_gpu(gpu.name)) continue;
      holders[gpu.pci_address].insert("the claim " + claim_text(claim.claim_namespace, claim.name));
    }
    for (const Stranger& each : strangers) {
      if (each.gpu == gpu.name) holders[gpu.pci_address].insert(each.who);
    }
  }
  return holders;
}

bool may_have_containers(const kube::PreparedClaim& claim, const kube::PreparedClaims& prepared,
                         const std::vector<Holding>& holdings) {
  return std::ranges::any_of(holdings, [&](const Holding& holding) {
    const std::string& pod = holding.holder.pod_uid;
    if (!holding.kubernetes || std::ranges::none_of(holding.gpus, [&](auto& gpu) { return claim.has_gpu(gpu); })) {
      return false;
    }
    return claim.pods.contains(pod) ||
           std::ranges::none_of(prepared, [&](const auto& other) { return other.second.pods.contains(pod); });
  });
}

}  // namespace rocport::dra
