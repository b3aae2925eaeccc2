#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kube/node_report.hpp"
#include "scheduler/pod.hpp"

// Whether a pod fits on a node. The extender cannot choose the GPU: the plugin does, when the kubelet admits the pod,
// and the kubelet admits in an order of its own. So the extender says yes only where admission cannot fail.
namespace rocport::scheduler {

// A demand of a bound pod that the node's report does not show.
struct UnconfirmedDemand {
  std::uint64_t opening_gib = 0;
  std::uint64_t gib = 0;
  bool admitted = false;  // it has a GPU already, but we do not know which
};

// A node's shared GPUs that are healthy and on offer, less those that pods still have whole or by time.
struct NodeCapacity {
  std::vector<std::uint64_t> total_gib;
  std::vector<std::uint64_t> free_gib;  // after the confirmed demands
  std::vector<UnconfirmedDemand> unconfirmed;
  bool has_terminating_pod = false;
  // Pods that have ended and are still in the report. It has no uids, and would seem to confirm a namesake.
  std::vector<std::string> departed;
};

enum class Fit {
  kFits,
  kNoGpu,
  kTooLarge,  // even if the GPUs were empty
  kNoRoom,
  kUncertain,  // until the node's next report
};

enum class Strategy { kBinpack, kSpread };

// The index of the GPU on which the report shows that demand of the pod.
std::optional<std::size_t> confirmed_gpu(const kube::NodeReport& report, const SharingPod& pod,
                                         const MemoryDemand& demand);

// `pods` are those that are bound to the node and have not ended. The report only says where they lie, so what a pod
// held is free the moment that it ends.
NodeCapacity capacity_on(const kube::NodeReport& report, std::span<const SharingPod> pods);

Fit judge(const NodeCapacity& capacity, const SharingPod& pod);

// From 0 to 10, by how full the GPU is that the pod would get.
int score(const NodeCapacity& capacity, const SharingPod& pod, Strategy strategy);

}  // namespace rocport::scheduler
