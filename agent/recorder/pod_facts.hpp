#pragma once

#include <map>
#include <string>

#include "usage/interval.hpp"

namespace rocport::agent {

struct ContainerFacts {
  std::string image;
  // Its latest start; 0 if it has had none.
  std::int64_t started_ms = 0;
  // Its amd.com/gpu-mem.
  unsigned asked_gib = 0;
  // An init container with claims, of which some may be booked with the containers after it alone.
  bool hands_on_claims = false;
};

// What the API server tells of a pod.
struct PodFacts {
  std::string pod_namespace;
  std::string name;
  usage::PodLabels labels;
  std::map<std::string, ContainerFacts> containers;
  // It has succeeded or failed, so the kubelet has taken its GPUs back.
  bool ended = false;
  // It was granted CDI names, not nodes. Only the kubelet's checkpoint tells that.
  bool needs_hook = false;
};

// By the UID that the kubelet uses.
using PodsByUid = std::map<std::string, PodFacts>;

}  // namespace rocport::agent
