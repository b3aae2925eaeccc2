#pragma once

#include <map>
#include <set>
#include <string>

#include "node/snapshot.hpp"

namespace rocport::agent {

// What Kubernetes can hand out on this node.
struct Supply {
  bool kubelet_answers = true;
  // Whether the program that the settings choose, plugin or DRA driver, runs and is not standing by.
  bool has_offerer = true;
  // Stable names.
  std::set<std::string> gpus;
};

// For each GPU that is meant to be on offer, by its stable name: why no pod can get it. Empty if one can.
using Obstacles = std::map<std::string, std::string>;

Obstacles obstacles_of(const node::NodeSnapshot& node, const Supply& supply);

}  // namespace rocport::agent
