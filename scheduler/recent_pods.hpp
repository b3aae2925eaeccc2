#pragma once

#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>
#include <string_view>

#include "scheduler/pod.hpp"

namespace rocport::scheduler {

// The pods of the latest filters. The scheduler shows a pod to /filter but only names it to /bind, and a pod's shares
// never change, so this saves asking the API server. Safe from any thread.
class RecentPods {
 public:
  // Far more than wait for their binding at one time. The oldest make way, since many are never bound.
  static constexpr std::size_t kMost = 256;

  // In place of an earlier one with its uid. A huge pod is not kept, so that no client can fill our memory.
  void keep(const SharingPod& pod);
  // Gives a pod only once.
  std::optional<SharingPod> take(std::string_view uid);

 private:
  std::mutex mutex_;
  std::deque<SharingPod> pods_;
};

}  // namespace rocport::scheduler
