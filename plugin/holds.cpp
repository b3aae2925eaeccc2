#include "plugin/holds.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace rocport::plugin {
namespace {

// A pod that has ended leaves the checkpoint sooner than this, once the kubelet has had a new list.
constexpr std::chrono::seconds kLongestPurge{3};

std::string describe_claim(const std::string& claim_namespace, const std::string& name) {
  return fmt::format("the ResourceClaim {}/{}", claim_namespace, name);
}

bool is_admin_access(const kube::PreparedClaims& claims, const kube::ClaimUser& user, const std::string& device) {
  bool found = false;
  for (const auto& [uid, claim] : claims) {
    if (claim.claim_namespace != user.holder.pod_namespace || claim.name != user.claim) continue;
    for (const kube::ClaimedDevice& each : claim.devices) {
      if (kube::dra_device_name(each.gpu) != device) continue;
      if (!each.admin_access) return false;
      found = true;
    }
  }
  return found;
}

void add_listed(Holds& holds, const kube::PodListing& listing, const kube::PreparedClaims& claims, bool is_present) {
  for (const kube::GrantedContainer& each : listing.granted) {
    for (const std::string& id : each.device_ids) {
      HeldId& held = holds.ids[id];
      held.holder = "pod " + each.holder.qualified_pod();
      held.is_confirmed |= is_present;
    }
  }
  for (const kube::ClaimUser& user : listing.claim_users) {
    for (const std::string& device : user.devices) {
      if (is_admin_access(claims, user, device)) continue;
      holds.claims[device] = describe_claim(user.holder.pod_namespace, user.claim);
    }
  }
}

}  // namespace

void HoldTracker::follow_pods(const Evidence& evidence) {
  const auto earlier = std::exchange(pods_, {});
  for (const auto& [grant, uid] : evidence.checkpoint.uids) {
    const auto known = earlier.find(uid);
    CheckpointedPod& pod = pods_[uid] = known != earlier.end() ? known->second : CheckpointedPod{"", evidence.time};
    if (evidence.kubelet_is_new) pod.name.clear();
    if (evidence.listing) pod.is_listed = false;
  }
  if (!evidence.listing) return;
  for (const kube::GrantedContainer& each : evidence.listing->granted) {
    const auto uid = evidence.checkpoint.uids.find({each.holder.container, *each.device_ids.begin()});
    if (uid == evidence.checkpoint.uids.end()) continue;
    pods_[uid->second].name = each.holder.qualified_pod();
    pods_[uid->second].is_listed = true;
  }
}

void HoldTracker::add_checkpointed(Holds& holds, const Evidence& evidence) const {
  for (const auto& [grant, uid] : evidence.checkpoint.uids) {
    const auto& [container, id] = grant;
    const CheckpointedPod& pod = pods_.at(uid);
    const bool was_listed = !pod.name.empty();
    if (was_listed && !pod.is_listed) continue;
    // One that is never listed has only init containers with devices, or the kubelet has not reached the API server.
    holds.ids[id] = {
        evidence.checkpoint.resources.at(id),
        was_listed ? "pod " + pod.name : fmt::format("container {} of the pod with UID {}", container, uid),
        was_listed && evidence.listing,
        !was_listed && evidence.listing && evidence.time - pod.first_seen > kLongestPurge};
  }
}

void HoldTracker::add_prepared(Holds& holds, const Evidence& evidence) {
  if (evidence.listing && !evidence.kubelet_is_new) {
    stale_claims_.clear();
    for (const auto& [uid, claim] : evidence.claims) {
      const auto is_listed = [&, &space = claim.claim_namespace](const auto& pod) {
        return believed_.pods.contains(space + "/" + pod.second);
      };
      if (std::ranges::none_of(claim.pods, is_listed)) stale_claims_.insert(uid);
    }
  }
  for (const auto& [uid, claim] : evidence.claims) {
    for (const kube::ClaimedDevice& each : claim.devices) {
      if (each.admin_access || stale_claims_.contains(uid)) continue;
      holds.claims[kube::dra_device_name(each.gpu)] = describe_claim(claim.claim_namespace, claim.name);
    }
  }
}

Holds HoldTracker::update(const Evidence& evidence) {
  if (evidence.listing && !evidence.kubelet_is_new) believed_ = *evidence.listing;
  follow_pods(evidence);
  Holds holds;
  add_checkpointed(holds, evidence);
  for (const auto& [id, resource] : evidence.granted) {
    holds.ids.try_emplace(id, HeldId{.holder = "a pod that was admitted lately"}).first->second.resource = resource;
  }
  add_listed(holds, believed_, evidence.claims, false);
  if (evidence.listing) add_listed(holds, *evidence.listing, evidence.claims, true);
  add_prepared(holds, evidence);
  for (auto& [id, held] : holds.ids) held.awaits_admission |= evidence.kubelet_is_new;
  return holds;
}

}  // namespace rocport::plugin
