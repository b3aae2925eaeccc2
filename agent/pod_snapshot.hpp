#pragma once

#include <string>
#include <vector>

// What the kubelet has granted, in terms of our GPUs.
namespace rocport::agent {

// One container's hold on one GPU.
struct PodHolding {
  std::string pod_namespace;
  std::string pod;
  // Empty where the kubelet's checkpoint does not tell it: pod-resources itself has no UIDs.
  std::string pod_uid;
  std::string container;
  // Gpu::name.
  std::string gpu;
  // The size of a share; 0 for the whole GPU.
  unsigned share_gib = 0;

  bool operator==(const PodHolding&) const = default;
};

// One complete answer of the kubelet. While it does not answer there is no snapshot, rather than an empty one.
struct PodSnapshot {
  std::vector<PodHolding> holdings;

  bool operator==(const PodSnapshot&) const = default;
};

}  // namespace rocport::agent
