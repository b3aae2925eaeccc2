#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/sys/json_fwd.hpp"

namespace rocport::scheduler {

struct ContainerShare {
  std::string name;
  std::uint64_t gib = 0;
  // An init container that runs to completion; a sidecar is not one.
  bool transient = false;

  bool operator==(const ContainerShare&) const = default;
};

// Memory that a pod takes on one GPU and keeps until it ends. That is one container's share, unless init containers
// come first: the kubelet hands their memory on to the next containers, which ties all of those to one GPU.
struct MemoryDemand {
  std::uint64_t opening_gib = 0;  // the first container's share, from which the plugin chooses the GPU
  std::uint64_t gib = 0;
  // The container by which a node's report shows where the demand lies. No name if all are transient.
  ContainerShare reported_container;

  bool operator==(const MemoryDemand&) const = default;
};

// A pod, as far as shares are concerned.
struct SharingPod {
  std::string uid;
  std::string name;  // "namespace/name"
  std::string node;
  std::vector<MemoryDemand> demands;  // in the kubelet's order; none if it asks for no share
  bool admitted = false;
  bool terminating = false;

  bool operator==(const SharingPod&) const = default;
};

// `containers` are in the order of the pod's spec, init containers first.
std::vector<MemoryDemand> demands_of(const std::vector<ContainerShare>& containers);

SharingPod read_pod(const Json& pod);

// The API path of the pods that are bound and have not ended: on one node, or on all.
std::string live_pods_path(const std::string& node = "");

}  // namespace rocport::scheduler
