#pragma once

#include <future>
#include <string>

#include "dra/publisher.hpp"
#include "dra/sockets.hpp"
#include "node/offer_lock.hpp"
#include "node/pod_grants.hpp"

namespace rocport::dra {

constexpr const char* kNotChosen = "the settings do not say kubernetes = \"dra\"";

struct DriverStatus {
  std::string line;
  bool is_good = true;
};

// The driver in one kubelet's folder. It offers the GPUs while the settings say so. Otherwise it stands by, and still
// unprepares the claims of before, whose pods could not end without that.
class Driver {
 public:
  Driver(const DraOptions& options, const std::string& kubelet_root, const AccessReader& read_access);
  ~Driver();

  // Readable when the hardware may have changed.
  int descriptor() const { return node_.descriptor(); }

  // Call it every second. Trouble is returned, and the next call tries again.
  DriverStatus step();

 private:
  using Clock = std::chrono::steady_clock;

  // Why the GPUs are not to be offered; empty if they are.
  std::string why_stand_by(const NodeLook& node);
  void follow(const NodeLook& node);

  const DraOptions& options_;
  const std::string root_;
  NodeView node_;
  node::OfferLock offer_lock_;
  node::PodGrantsWriter pod_grants_;
  Preparer preparer_;
  Publisher publisher_;
  KubeletServer server_;
  DriverSockets sockets_;
  std::shared_ptr<const node::NodeSnapshot> followed_;
  // What the publisher is yet to be given, and when it gets that even if no kubelet has called.
  std::shared_ptr<const NodeState> unpublished_;
  Clock::time_point registration_due_;
  std::string standing_by_;
  Clock::time_point next_pulse_;
  Clock::time_point next_inquiry_;
  std::future<void> inquiry_;
};

}  // namespace rocport::dra
