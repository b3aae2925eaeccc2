#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/holdings/claimed_part.hpp"
#include "core/sys/json_fwd.hpp"

// What the agent publishes about its node, for the extender and `kubectl rocport`.
//
// The source is the kubelet's pod-resources API, which gives no uid and leaves out the init containers that run to
// completion, although the kubelet keeps their devices booked. Readers make up for both from the pods' own specs.
namespace rocport::kube {

constexpr std::string_view kReportAnnotation = "rocport/gpus";

struct ReportedGpu {
  std::string name;  // the stable name, as in CDI
  std::string model;
  bool shared = false;
  unsigned total_gib = 0;  // if shared, exactly what the plugin offers
  bool healthy = true;
  // The containers that the kubelet has admitted onto it.
  std::vector<Assignment> holders;  // each as it was granted, whatever the pool is now
  unsigned replicas = 0;            // its time slices, if it is shared by time
  // With no admin access. A reader learns no number, and the container of the first user alone.
  std::vector<ClaimedPart> claims;
  bool offered = true;  // not while the settings keep it back, or its card changes mode
  std::string fault;    // the name of its fault; earlier releases did not tell
  // Why no new pod can get it. One that is healthy and offered has a reason only if Kubernetes lacks it all the same.
  std::string reason;

  std::string_view pool() const { return shared ? "shared" : replicas != 0 ? "sliced" : "whole"; }
  // Of holders and claims. One that is unknown counts as whole.
  std::vector<Portion> portions() const;
  // What nobody has, whatever the health. Never below 0.
  std::uint64_t free_gib() const;

  bool operator==(const ReportedGpu&) const = default;
};

struct NodeReport {
  std::vector<ReportedGpu> gpus;
  // Its GPUs are offered in ResourceSlices, not in the Node's allocatable resources.
  bool dra = false;
  // When the agent last knew all this to be so, in seconds since 1970. Earlier releases did not tell: 0.
  std::int64_t time = 0;
  // How often an agent that is well renews the time.
  unsigned heartbeat_seconds = 0;
  // The agent has been stopped since.
  bool stopped = false;

  // Whether the agent has stopped, or has missed two heartbeats.
  bool is_stale(std::int64_t now) const;

  bool operator==(const NodeReport&) const = default;
};

// The annotation's value. Holders are sorted, so that equal bookings give equal text and need no new patch.
std::string write_node_report(NodeReport report);

// Refuses another format version. Fields that it does not know are ignored.
NodeReport read_node_report(std::string_view text);

// The report in a Node object. With no annotation, it has no GPUs.
NodeReport report_of_node(const Json& node);

}  // namespace rocport::kube
