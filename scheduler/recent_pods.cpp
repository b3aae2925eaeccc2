#include "scheduler/recent_pods.hpp"

#include <algorithm>

namespace rocport::scheduler {
namespace {

constexpr std::size_t kLargestPod = 4096;

std::size_t bytes_of(const SharingPod& pod) {
  std::size_t bytes = pod.uid.size() + pod.name.size() + pod.node.size();
  for (const MemoryDemand& demand : pod.demands) bytes += sizeof demand + demand.reported_container.name.size();
  return bytes;
}

}  // namespace

void RecentPods::keep(const SharingPod& pod) {
  if (bytes_of(pod) > kLargestPod) return;
  const std::lock_guard lock(mutex_);
  std::erase_if(pods_, [&](const SharingPod& each) { return each.uid == pod.uid; });
  if (pods_.size() == kMost) pods_.pop_front();
  pods_.push_back(pod);
}

std::optional<SharingPod> RecentPods::take(std::string_view uid) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(pods_, uid, &SharingPod::uid);
  if (found == pods_.end()) return std::nullopt;
  SharingPod pod = std::move(*found);
  pods_.erase(found);
  return pod;
}

}  // namespace rocport::scheduler
