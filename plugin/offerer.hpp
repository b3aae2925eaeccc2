#pragma once

#include <map>
#include <memory>
#include <string>

#include "cdi/writer.hpp"
#include "core/sys/output.hpp"
#include "node/monitor.hpp"
#include "node/offer_lock.hpp"
#include "node/pod_grants.hpp"
#include "plugin/evidence.hpp"
#include "plugin/pool_change.hpp"

namespace rocport::plugin {

struct Offer {
  Resources resources;
  Waits waits;
  // Why the GPUs are the DRA driver's. Empty if they are ours.
  std::string standing_by;
  // Something that no event announces can change it at any moment.
  bool is_in_flux = false;
  // What the kubelet says of its pods differs from the last time.
  bool has_other_pods = false;
};

// Turns snapshots into what is offered, and keeps the CDI spec that the offer rests on.
class Offerer {
 public:
  Offerer(const PluginOptions& options, GrantLog& grants);

  // Reads the node. The first time, settings or flags that do not suit it are an error. Later trouble is logged, and
  // costs as little of the offer as it can.
  void refresh();

  // For the node as last read, and its holders of now.
  Offer take();

 private:
  void follow_modes();
  std::string why_stand_by();
  void log_waits(const Waits& waits);

  const PluginOptions& options_;
  GrantLog& grants_;
  node::NodeMonitor monitor_;
  cdi::SpecKeeper spec_;
  node::OfferLock lock_;
  node::PodGrantsWriter pod_grants_;
  EvidenceReader evidence_;
  HoldTracker holds_;
  std::shared_ptr<const node::NodeSnapshot> node_;
  // Under Naming::single, the partition mode that is on offer.
  std::string single_mode_;
  // What the settings ask for.
  Resources wanted_;
  std::set<std::string> pods_;
  std::map<std::string, std::string> logged_waits_;
  LogOnce inventory_trouble_;
  LogOnce settings_trouble_;
  LogOnce offer_trouble_;
  LogOnce other_modes_;
  LogOnce spec_trouble_;
  LogOnce lock_trouble_;
  LogOnce kubelet_trouble_;
  LogOnce standing_by_;
};

}  // namespace rocport::plugin
