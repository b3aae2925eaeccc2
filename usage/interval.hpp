#pragma once

#include <map>
#include <string>

#include "core/holdings/holding_file.hpp"
#include "node/snapshot.hpp"

namespace rocport::usage {

// A GPU or partition, as a bill needs it.
struct BilledGpu {
  std::string name;
  std::string uuid;
  std::string model;
  std::string device_id;
  std::string gfx_target;
  // Of its physical GPU.
  unsigned partitions = 1;
  // What shares are a fraction of: the memory offered, else all of it. At least 1.
  unsigned gib = 1;
  bool shared = false;
};

using BilledGpus = std::map<std::string, BilledGpu>;

BilledGpus billed_gpus(const node::NodeSnapshot& node);

// Version 1 of the ledger and of tracker.json keeps a portion as the GiB of a share, with 0 for a whole GPU. It has no
// place for a time slice, so that is an error.
unsigned stored_share(Portion portion);
Portion portion_of_stored(unsigned share_gib);

// The numbers are stored in the ledger.
enum class Ending {
  open = 0,
  seen = 1,
  // It ended while the agent, the kubelet or the host was down, and counts until it was last seen.
  unseen = 2,
};

// One holder's unbroken time on one GPU.
struct UsageInterval {
  // Unique among all hosts and boots.
  std::string key;
  Assignment assignment;
  BilledGpu gpu;
  Instant since;
  // The latest moment at which it is known to have been held.
  Instant until;
  Ending ending = Ending::open;

  bool kubernetes = false;
  // The evidence that it lasts: the kubelet's latest answer, and the holding file of a running container.
  bool listed = false;
  std::string run;
  // Without pod UIDs, the run may be that of a neighbour on the same GPU.
  bool run_is_guess = false;
  // Whether `until` was followed closely by the sight of its end.
  bool end_witnessed = false;

  // Of the physical GPU. For metrics: bills are computed exactly.
  double fraction() const;
};

}  // namespace rocport::usage
