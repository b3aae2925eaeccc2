#include "kube/kubelet/watch.hpp"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "kube/kubelet/device_ids.hpp"

namespace rocport::kube {
namespace {

// A kubelet that has just started answers before it has heard of its pods, although they still run.
constexpr std::chrono::seconds kKubeletWarmUp{10};
constexpr std::chrono::seconds kLongestCheckpointWrite{3};

template <typename Grant>
bool lacks_any(const std::vector<Grant>& answer, const std::vector<Grant>& earlier) {
  return std::ranges::any_of(earlier, [&](const Grant& each) { return std::ranges::count(answer, each) == 0; });
}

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

KubeletWatch::KubeletWatch(const std::string& kubelet_folder)
    : roots_(kubelet_folder.empty() ? known_kubelet_roots() : std::vector{kubelet_folder}) {}

bool KubeletWatch::present() {
  if (!resources_) follow_root();
  return resources_ != nullptr;
}

std::string KubeletWatch::why_out_of_reach() const {
  // This socket is there whatever the kubelet's root.
  if (!status_of(std::string(kDefaultKubeletFolder) + "/device-plugins/kubelet.sock")) return "";
  return fmt::format(
      "this node has a kubelet, but there is no pod-resources/kubelet.sock in {}, so pods are neither named nor "
      "reported; give the kubelet's --root-dir as --kubelet-dir, or in the chart as node.kubeletFolder",
      join(roots_, " or "));
}

void KubeletWatch::follow_root() {
  const std::optional<std::string> root = find_kubelet_root(roots_);
  if (!root || *root == folder_) return;
  folder_ = *root;
  resources_ = std::make_unique<PodResources>(folder_);
}

std::optional<Grants> KubeletWatch::ask(const GpuNames& gpus, const LivePods& live,
                                        const std::vector<ClaimingPod>& claiming) {
  if (!present()) return std::nullopt;
  PodListing listing;
  try {
    listing = resources_->list();
  } catch (const Error&) {
    follow_root();
    doubted_until_ = std::chrono::steady_clock::now() + kKubeletWarmUp;
    throw;
  }
  follow_checkpoint();
  add_init_containers(listing, checkpoint_.uids, live);
  Grants answer{assignments_of(listing.granted, checkpoint_.uids, gpus), follow_claims(listing, gpus, claiming)};
  const auto now = std::chrono::steady_clock::now();
  if (now < doubted_until_ &&
      (lacks_any(answer.assignments, believed_.assignments) || lacks_any(answer.claims, believed_.claims))) {
    return std::nullopt;
  }
  doubted_until_ = {};
  believed_ = std::move(answer);
  return Grants{lag_.settled(believed_.assignments, checkpoint_.uids, now), believed_.claims};
}

std::optional<std::set<std::string>> KubeletWatch::allocatable_gpus(const GpuNames& gpus) {
  const auto ids = resources_ ? resources_->allocatable_ids() : std::nullopt;
  if (!ids) return std::nullopt;
  std::set<std::string> names;
  if (ids->empty()) return names;
  for (const Assignment& each : assignments_of({{Holder(), {ids->begin(), ids->end()}}}, {}, gpus)) {
    names.insert(each.gpu);
  }
  return names;
}

// The records are read after the listing, since the driver writes one before the kubelet lists its devices.
std::vector<ClaimedPart> KubeletWatch::follow_claims(const PodListing& listing, const GpuNames& gpus,
                                                     const std::vector<ClaimingPod>& claiming) {
  std::string trouble;
  try {
    const auto read = [reader = record_reader_, folder = prepared_claims_folder(folder_)] {
      return reader->read(folder);
    };
    if (auto fresh = reading_records_.run(read, std::chrono::seconds(1))) {
      records_ = with_listed_records(std::move(*fresh), records_, listing);
    }
  } catch (const Error& error) {
    trouble = error.what();
  }
  std::set<std::string> names;
  for (const auto& [id, name] : gpus) names.insert(name);
  std::vector<ClaimedPart> parts = claimed_parts(listing, records_, claiming, names);
  const auto unknown = std::ranges::find_if(parts, [](const ClaimedPart& each) { return !each.portion; });
  if (unknown == parts.end()) {
    records_trouble_.clear();
  } else {
    records_trouble_.say(fmt::format(
        "the size of claim {} of pod {} is unknown: {}", unknown->claim, unknown->users.front().qualified_pod(),
        trouble.empty() ? prepared_claims_folder(folder_) + " has no record of it" : trouble));
  }
  return parts;
}

void KubeletWatch::follow_checkpoint() {
  const auto read = [own_folder = folder_]() -> std::optional<std::string> {
    // The kubelet's --root-dir does not move its device-plugins folder, but a pod's mounts may.
    for (const std::string& folder : {own_folder, std::string(kDefaultKubeletFolder)}) {
      auto text = read_file_if_present(folder + "/device-plugins/kubelet_internal_checkpoint", 16 * kMiB);
      if (text) return text;
    }
    return std::nullopt;
  };
  // No UIDs are better than those of a device's last pod.
  std::optional<std::string> text = reading_.run(read, std::chrono::seconds(2)).value_or("");
  if (!text || *text == checkpoint_text_) return;
  checkpoint_ = parse_checkpoint(*text);
  checkpoint_text_ = std::move(*text);
}

}  // namespace rocport::kube
