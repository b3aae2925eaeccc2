#include "kube/kubelet/checkpoint.hpp"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <tuple>

#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "kube/kubelet/device_ids.hpp"

namespace rocport::kube {
namespace {

constexpr std::chrono::seconds kLongestCheckpointWrite{3};

}  // namespace

Checkpoint parse_checkpoint(std::string_view text) {
  Checkpoint checkpoint;
  const Json json = Json::parse(text, nullptr, false);
  for (const Json& entry : member(member(json, "Data"), "PodDeviceEntries")) {
    const std::string_view uid = text_member(entry, "PodUID");
    // The plugin's answer, in which the key of our annotation stands as it is.
    std::string answer;
    absl::Base64Unescape(std::string(text_member(entry, "AllocResp")), &answer);
    if (contains(answer, "cdi.k8s.io/rocport_")) checkpoint.served_by_cdi.emplace(uid);
    if (!text_member(entry, "ResourceName").starts_with("amd.com/")) continue;
    const std::string container(text_member(entry, "ContainerName"));
    for (const Json& ids_of_numa_node : member(entry, "DeviceIDs")) {
      for (const Json& id : ids_of_numa_node) {
        if (!id.is_string()) continue;
        checkpoint.uids[{container, id.get<std::string>()}] = uid;
        checkpoint.resources[id.get<std::string>()] = text_member(entry, "ResourceName");
      }
    }
  }
  return checkpoint;
}

void add_init_containers(PodListing& listing, const PodUids& uids, const LivePods& live) {
  std::set<std::string> taken;
  for (const GrantedContainer& each : listing.granted) taken.insert(each.device_ids.begin(), each.device_ids.end());
  std::map<std::pair<std::string, std::string>, std::set<std::string>> ids_of_container;
  for (const auto& [grant, uid] : uids) {
    const auto pod = live.find(uid);
    if (pod == live.end() || !listing.pods.contains(pod->second.qualified_pod())) continue;
    if (taken.insert(grant.second).second) ids_of_container[{uid, grant.first}].insert(grant.second);
  }
  for (auto& [container, ids] : ids_of_container) {
    const Holder& pod = live.at(container.first);
    listing.granted.push_back({{pod.pod_namespace, pod.pod, container.first, container.second}, std::move(ids)});
  }
}

std::vector<Assignment> assignments_of(const std::vector<GrantedContainer>& granted, const PodUids& uids,
                                       const GpuNames& gpus) {
  std::vector<Assignment> assignments;
  for (auto [holder, device_ids] : granted) {
    if (const auto uid = uids.find({holder.container, *device_ids.begin()}); uid != uids.end()) {
      holder.pod_uid = uid->second;
    }
    std::map<std::string, Portion> portions;
    for (const std::string& id : device_ids) {
      if (const auto share = parse_share_id(id)) {
        Portion& portion = portions[std::string(share->gpu_name)];
        portion = Portion::memory(portion.amount + 1);
      } else if (const auto slice = parse_slice_id(id)) {
        portions.try_emplace(std::string(slice->gpu_name), Portion::time_slice(slice->replicas));
      } else if (const auto whole = gpus.find(id); whole != gpus.end()) {
        portions.try_emplace(whole->second);
      }
    }
    for (const auto& [gpu, portion] : portions) assignments.push_back({holder, gpu, portion});
  }
  std::ranges::sort(assignments, {}, [](const Assignment& each) {
    return std::tie(each.holder.pod_namespace, each.holder.pod, each.holder.container, each.gpu);
  });
  return assignments;
}

std::vector<Assignment> CheckpointLag::settled(const std::vector<Assignment>& answer, const PodUids& uids,
                                               Clock::time_point now) {
  const std::vector<Listed> earlier = std::exchange(listed_, {});
  std::vector<Assignment> result;
  for (const Assignment& assignment : answer) {
    Clock::time_point from = now;
    if (const auto known = std::ranges::find(earlier, assignment, &Listed::assignment); known != earlier.end()) {
      from = known->settled_from;
    } else if (has_old_uid(assignment)) {
      from += kLongestCheckpointWrite;
    }
    listed_.push_back({assignment, from});
    if (from <= now) result.push_back(assignment);
  }
  earlier_uids_ = uids;
  return result;
}

bool CheckpointLag::has_old_uid(const Assignment& assignment) const {
  return std::ranges::any_of(earlier_uids_, [&](const auto& entry) {
    return entry.second == assignment.holder.pod_uid && entry.first.first == assignment.holder.container;
  });
}

}  // namespace rocport::kube
