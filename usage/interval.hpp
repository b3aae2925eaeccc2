#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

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
  // Its time slices; 0 unless it is shared by time.
  unsigned replicas = 0;

  // What a pod counts as having until its portion is known.
  Portion least_portion() const;
};

using BilledGpus = std::map<std::string, BilledGpu>;

BilledGpus billed_gpus(const node::NodeSnapshot& node);

// The ledger and tracker.json keep a share as its GiB, and a whole GPU as 0.
Portion portion_of_stored(unsigned share_gib);

// The numbers are stored in the ledger.
enum class Ending {
  open = 0,
  seen = 1,
  // It ended while the agent, the kubelet or the host was down, and counts until it was last seen.
  unseen = 2,
};

// What is true of an interval from one moment of the steady clock on.
struct Phase {
  std::int64_t from_ms = 0;
  std::string node;
  bool usable = true;
};

// Of `measured_ms`, a card's shaders were at work for `busy_ms`.
struct Activity {
  std::int64_t busy_ms = 0;
  std::int64_t measured_ms = 0;
};

// Each is a JSON object, or empty while it is not known.
struct PodLabels {
  std::string of_pod;
  std::string of_namespace;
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
  // In order, and never empty. The first also stands for any time before it.
  std::vector<Phase> phases = {Phase()};
  // Up to this moment of the steady clock its container was without the GPU, which is learnt only afterwards.
  std::int64_t denied_until_ms = 0;
  PodLabels labels;
  // Since the ledger was last written.
  Activity activity;

  bool kubernetes = false;
  // The evidence that it lasts: the kubelet's latest answer, and the holding file of a running container.
  bool listed = false;
  std::string run;
  // Without pod UIDs, the run may be that of a neighbour on the same GPU.
  bool run_is_guess = false;
  // Whether the hook has given the GPU to any container of it.
  bool had_run = false;
  // Whether `until` was followed closely by the sight of its end.
  bool end_witnessed = false;

  // Names the part of a ResourceClaim that it pays for, if any, and the other pods that use that.
  std::string claim;
  std::set<std::string> other_pods;
  // A claim's interval pays for it, or nobody does. It has no rows in the ledger, and loses any that it had.
  bool waived = false;

  bool is_nameless_pod() const { return kubernetes && assignment.holder.pod.empty(); }
  // No share is larger than its GPU.
  void set_portion(Portion portion);
  bool is_denied() const { return denied_until_ms != 0 && !had_run; }
  // Of the physical GPU. For metrics: bills are computed exactly.
  double fraction() const;
};

// Wall-clock time in which an agent kept a node's books.
struct Watch {
  std::string node;
  std::int64_t start_ms = 0;
  std::int64_t end_ms = 0;
};

// Looks and answers come every second. After a longer gap, an end that we find may lie anywhere within it.
constexpr std::int64_t kLongestGapMs = 5000;

// Holdings that never reached the ledger, for want of room. Its key stays while its figures grow.
struct Loss {
  std::string key;
  std::string node;
  std::int64_t start_ms = 0;
  std::int64_t end_ms = 0;
  std::int64_t holdings = 0;

  bool operator==(const Loss&) const = default;
};

// What an agent knows beyond its ledger.
struct Unwritten {
  // Time of which the ledger lacks no holding, though it has not yet vouched for it.
  std::vector<Watch> watches;
  // Holdings are waiting for the ledger, so that even a short gap at its end hides something.
  bool behind = false;
};

// What is on its way to the ledger.
struct Bookings {
  std::vector<UsageInterval> intervals;
  std::vector<Watch> watches;
  std::vector<Loss> losses;
};

}  // namespace rocport::usage
