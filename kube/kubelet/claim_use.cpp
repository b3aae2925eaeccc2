#include "kube/kubelet/claim_use.hpp"

#include <algorithm>
#include <map>
#include <tuple>

namespace rocport::kube {
namespace {

// The namespace, and the claim's name in it.
using ClaimName = std::pair<std::string, std::string>;

// What is known of one claim.
struct ClaimSources {
  // As the kubelet lists them.
  std::set<std::string> devices;
  std::vector<Holder> listed;
  // Those that the kubelet has, and that have not ended.
  std::vector<const ClaimingPod*> pods;
  std::vector<const PreparedClaim*> records;
};

const ClaimingPod* pod_named(const std::vector<ClaimingPod>& pods, const Holder& name) {
  const auto found = std::ranges::find_if(pods, [&](const ClaimingPod& each) {
    return each.holder.pod == name.pod && each.holder.pod_namespace == name.pod_namespace;
  });
  return found != pods.end() ? &*found : nullptr;
}

std::map<ClaimName, ClaimSources> sources_by_claim(const PodListing& listing, const PreparedClaims& records,
                                                   const std::vector<ClaimingPod>& pods) {
  std::map<ClaimName, ClaimSources> claims;
  for (const ClaimingPod& pod : pods) {
    if (pod.ended || !listing.pods.contains(pod.holder.qualified_pod())) continue;
    for (const ClaimReference& reference : pod.references) {
      std::vector<const ClaimingPod*>& known = claims[{pod.holder.pod_namespace, reference.claim}].pods;
      if (known.empty() || known.back() != &pod) known.push_back(&pod);
    }
  }
  for (const auto& [holder, name, devices] : listing.claim_users) {
    const ClaimingPod* pod = pod_named(pods, holder);
    if (pod != nullptr && pod->ended) continue;
    ClaimSources& claim = claims[{holder.pod_namespace, name}];
    claim.devices.insert(devices.begin(), devices.end());
    if (std::ranges::count(claim.pods, pod) == 0) claim.listed.push_back(holder);
  }
  for (const auto& [uid, record] : records) claims[{record.claim_namespace, record.name}].records.push_back(&record);
  return claims;
}

// A claim's name can be used again, and a record can outlast its claim. Null if there is no telling.
const PreparedClaim* record_of(const ClaimSources& claim) {
  std::vector<const PreparedClaim*> fitting = claim.records;
  std::erase_if(fitting, [&](const PreparedClaim* record) {
    std::set<std::string> devices;
    for (const ClaimedDevice& each : record->devices) devices.insert(dra_device_name(each.gpu));
    return !claim.devices.empty() && devices != claim.devices;
  });
  const auto is_there = [&](const auto& first) {
    return std::ranges::count(claim.listed, first.second, &Holder::pod) != 0 ||
           std::ranges::any_of(claim.pods, [&](auto* pod) { return pod->holder.pod_uid == first.first; });
  };
  if (fitting.size() > 1) {
    std::erase_if(fitting, [&](const PreparedClaim* record) { return std::ranges::none_of(record->pods, is_there); });
  }
  return fitting.size() == 1 ? fitting.front() : nullptr;
}

// "gpu" covers its subrequest "gpu/small". An unknown request may be any.
bool covers(const ClaimReference& reference, std::string_view request) {
  return reference.request.empty() || request.empty() || reference.request == request.substr(0, request.find('/'));
}

// Init containers count only for what no other container of their pod uses.
void add_containers(std::vector<Holder>& users, const ClaimingPod& pod, const std::string& claim,
                    std::string_view request) {
  std::set<std::string> lasting;
  std::set<std::string> transient;
  for (const ClaimReference& each : pod.references) {
    if (each.claim != claim || each.container.empty() || !covers(each, request)) continue;
    (each.transient ? transient : lasting).insert(each.container);
  }
  for (const std::string& name : lasting.empty() ? transient : lasting) users.emplace_back(pod.holder).container = name;
}

// Those for whom the claim was prepared come first.
std::vector<Holder> users_of(const ClaimSources& claim, const PreparedClaim& record, std::string_view request,
                             const std::vector<Holder>& first_pods) {
  std::vector<Holder> users = claim.listed;
  for (Holder& user : users) {
    const auto first = std::ranges::find(first_pods, user.pod, &Holder::pod);
    if (first != first_pods.end()) user.pod_uid = first->pod_uid;
  }
  for (const ClaimingPod* pod : claim.pods) add_containers(users, *pod, record.name, request);
  if (users.empty()) {
    for (const ClaimingPod* pod : claim.pods) users.push_back(pod->holder);
  }
  if (users.empty()) users = first_pods;
  std::ranges::sort(users, {}, [&](const Holder& each) {
    return std::tuple<bool, const std::string&, const std::string&>(!record.pods.contains(each.pod_uid), each.pod,
                                                                    each.container);
  });
  users.erase(std::unique(users.begin(), users.end()), users.end());
  return users;
}

// The record's pods that the kubelet still has, where the API server does not know better.
std::vector<Holder> first_pods_of(const PreparedClaim& record, const PodListing& listing,
                                  const std::vector<ClaimingPod>& pods) {
  std::vector<Holder> first;
  for (const auto& [uid, name] : record.pods) {
    const Holder pod{record.claim_namespace, name, uid};
    if (listing.pods.contains(pod.qualified_pod()) && pod_named(pods, pod) == nullptr) first.push_back(pod);
  }
  return first;
}

}  // namespace

std::vector<ClaimedPart> claimed_parts(const PodListing& listing, const PreparedClaims& records,
                                       const std::vector<ClaimingPod>& pods, const std::set<std::string>& gpus) {
  std::vector<ClaimedPart> parts;
  for (const auto& [name, claim] : sources_by_claim(listing, records, pods)) {
    const PreparedClaim* record = record_of(claim);
    if (record == nullptr) {
      for (const std::string& gpu : gpus) {
        if (!claim.devices.contains(dra_device_name(gpu))) continue;
        parts.push_back({.claim = name.second, .gpu = gpu, .users = users_of(claim, {.name = name.second}, "", {})});
      }
      continue;
    }
    const std::vector<Holder> first_pods = first_pods_of(*record, listing, pods);
    std::map<std::string_view, unsigned> parts_of_gpu;
    for (const ClaimedDevice& device : record->devices) {
      parts.push_back({name.second, device.gpu, parts_of_gpu[device.gpu]++, device.portion, device.admin_access,
                       users_of(claim, *record, device.request, first_pods)});
    }
  }
  std::erase_if(parts, [](const ClaimedPart& part) { return part.users.empty(); });
  return parts;
}

PreparedClaims with_listed_records(PreparedClaims records, const PreparedClaims& earlier, const PodListing& listing) {
  std::set<ClaimName> missing;
  for (const ClaimUser& user : listing.claim_users) missing.emplace(user.holder.pod_namespace, user.claim);
  for (const auto& [uid, record] : records) missing.erase({record.claim_namespace, record.name});
  for (const auto& [uid, record] : earlier) {
    if (missing.contains({record.claim_namespace, record.name})) records.emplace(uid, record);
  }
  return records;
}

}  // namespace rocport::kube
