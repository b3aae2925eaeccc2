#include "kube/kubelet/watch.hpp"

#include <algorithm>
#include <utility>

#include "core/host/paths.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::kube {
namespace {

template <typename Grant>
bool lacks_any(const std::vector<Grant>& answer, const std::vector<Grant>& earlier) {
  return std::ranges::any_of(earlier, [&](const Grant& each) { return std::ranges::count(answer, each) == 0; });
}

}  // namespace

KubeletWatch::KubeletWatch(const std::string& kubelet_root)
    : roots_(kubelet_root.empty() ? known_kubelet_roots() : std::vector{kubelet_root}) {}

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
