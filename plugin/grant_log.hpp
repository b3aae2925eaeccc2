#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "plugin/allocation.hpp"

namespace rocport::plugin {

// What Allocate has granted, until the kubelet's own records must show it. Safe from any thread.
class GrantLog {
 public:
  using Clock = std::chrono::steady_clock;

  // The kubelet books a grant as soon as it has our answer.
  static constexpr std::chrono::seconds kLongestBooking{3};

  // From now on only these can be granted. So no grant under the earlier offer can follow a call of resources_by_id().
  void allow_only(const Resources& resources);

  // Fails for an id that has just left the offer.
  void record(const std::string& resource, const Ids& ids);

  std::map<std::string, std::string> resources_by_id() const;
  void forget_before(Clock::time_point time);
  // Whether the kubelet has had the time to book them all.
  bool is_settled() const;

 private:
  struct Granted {
    std::string resource;
    Clock::time_point time;
  };

  mutable std::mutex mutex_;
  // By resource.
  std::map<std::string, std::set<std::string, std::less<>>> allowed_;
  std::map<std::string, Granted> granted_;
};

}  // namespace rocport::plugin
