#pragma once

#include <string>
#include <vector>

#include "cli/kubectl/outlook.hpp"
#include "scheduler/pod.hpp"

// Brings a node's report into line with what the scheduler has booked, which the report follows only once the kubelet
// has admitted a pod, and not at all while its agent is down.
namespace rocport::cli {

// From a list of resources, such as a Node's allocatable ones. Those of 0 are left out.
Amounts amounts_in(const Json& resources);

struct BoundPod {
  scheduler::SharingPod sharing;
  // As the scheduler adds up its containers'.
  Amounts requests;
};

BoundPod read_bound_pod(const Json& pod);

// `pods` are all of the node's that have not ended and ask for an amd.com resource. Their demands replace the plugin's
// shares of the shared GPUs, which is how the extender counts.
void apply_pods(NodeOverview& node, const std::vector<BoundPod>& pods);

void apply_devices(NodeOverview& node, kube::SlicedDevices devices);

// One of our devices in a ResourceClaim, with no admin access.
struct AllocatedDevice {
  std::string node;
  std::string device;
  // Its GPU and its portion are not filled in.
  ClaimedPart part;
  // Of a GPU that is shared by memory.
  unsigned gib = 0;
};

std::vector<AllocatedDevice> allocated_devices(const Json& claim);

// `allocated` are all of the node's.
void apply_claims(NodeOverview& node, const std::vector<AllocatedDevice>& allocated);

}  // namespace rocport::cli
