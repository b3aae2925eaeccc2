#include "agent/cluster/kubelet_watch.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "node/shares.hpp"

namespace rocport::agent {
namespace {

// A kubelet that has just started answers before it has heard of its pods, although they still run.
constexpr std::chrono::seconds kKubeletWarmUp{10};
constexpr std::chrono::seconds kLongestCheckpointWrite{3};

bool lacks_any(const PodSnapshot& snapshot, const PodSnapshot& earlier) {
  return std::ranges::any_of(earlier.holdings,
                             [&](const PodHolding& each) { return std::ranges::count(snapshot.holdings, each) == 0; });
}

}  // namespace

PodUids parse_checkpoint(std::string_view text) {
  PodUids uids;
  const Json checkpoint = Json::parse(text, nullptr, false);
  for (const Json& entry : member(member(checkpoint, "Data"), "PodDeviceEntries")) {
    if (!text_member(entry, "ResourceName").starts_with("amd.com/")) continue;
    const std::string container(text_member(entry, "ContainerName"));
    for (const Json& ids_of_numa_node : member(entry, "DeviceIDs")) {
      for (const Json& id : ids_of_numa_node) {
        if (id.is_string()) uids[{container, id.get<std::string>()}] = text_member(entry, "PodUID");
      }
    }
  }
  return uids;
}

PodSnapshot snapshot_of(const std::vector<kube::GrantedContainer>& granted, const PodUids& uids,
                        const std::vector<GpuState>& gpus) {
  PodSnapshot snapshot;
  for (const kube::GrantedContainer& container : granted) {
    std::map<std::string, unsigned> shares;
    for (const std::string& id : container.device_ids) {
      if (const auto share = node::parse_share_id(id)) {
        ++shares[std::string(share->gpu_name)];
        continue;
      }
      const auto whole = std::ranges::find_if(gpus, [&](const GpuState& each) { return each.gpu.plugin_id == id; });
      if (whole != gpus.end()) shares.emplace(whole->gpu.name, 0);
    }
    const auto uid = uids.find({container.container, *container.device_ids.begin()});
    for (const auto& [gpu, gib] : shares) {
      snapshot.holdings.push_back({container.pod_namespace, container.pod, uid != uids.end() ? uid->second : "",
                                   container.container, gpu, gib});
    }
  }
  std::ranges::sort(snapshot.holdings, {}, [](const PodHolding& holding) {
    return std::tie(holding.pod_namespace, holding.pod, holding.container, holding.gpu);
  });
  return snapshot;
}

PodSnapshot CheckpointLag::settled(const PodSnapshot& snapshot, const PodUids& uids, Clock::time_point now) {
  const std::vector<Listed> earlier = std::exchange(listed_, {});
  PodSnapshot result;
  for (const PodHolding& holding : snapshot.holdings) {
    Clock::time_point from = now;
    if (const auto known = std::ranges::find(earlier, holding, &Listed::holding); known != earlier.end()) {
      from = known->settled_from;
    } else if (has_old_uid(holding)) {
      from += kLongestCheckpointWrite;
    }
    listed_.push_back({holding, from});
    if (from <= now) result.holdings.push_back(holding);
  }
  earlier_uids_ = uids;
  return result;
}

bool CheckpointLag::has_old_uid(const PodHolding& holding) const {
  return std::ranges::any_of(earlier_uids_, [&](const auto& entry) {
    return entry.second == holding.pod_uid && entry.first.first == holding.container;
  });
}

KubeletWatch::KubeletWatch(const std::string& kubelet_folder)
    : folder_(kubelet_folder), socket_(kubelet_folder + "/pod-resources/kubelet.sock"), resources_(socket_) {}

bool KubeletWatch::present() {
  present_ = present_ || status_of(socket_);
  return present_;
}

std::optional<PodSnapshot> KubeletWatch::ask(const std::vector<GpuState>& gpus) {
  std::vector<kube::GrantedContainer> granted;
  try {
    granted = resources_.list();
  } catch (const Error&) {
    doubted_until_ = std::chrono::steady_clock::now() + kKubeletWarmUp;
    throw;
  }
  follow_checkpoint();
  PodSnapshot snapshot = snapshot_of(granted, uids_, gpus);
  if (std::chrono::steady_clock::now() < doubted_until_ && lacks_any(snapshot, believed_)) return std::nullopt;
  doubted_until_ = {};
  believed_ = std::move(snapshot);
  return lag_.settled(believed_, uids_, std::chrono::steady_clock::now());
}

void KubeletWatch::follow_checkpoint() {
  // The kubelet's --root-dir does not move its device-plugins folder, but a pod's mounts may.
  for (const std::string& folder : {folder_, std::string(kDefaultKubeletFolder)}) {
    auto text = read_file_if_present(folder + "/device-plugins/kubelet_internal_checkpoint", 16 * kMiB);
    if (!text) continue;
    if (*text != checkpoint_) uids_ = parse_checkpoint(*text);
    checkpoint_ = std::move(*text);
    return;
  }
}

}  // namespace rocport::agent
