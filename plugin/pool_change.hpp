#pragma once

#include <map>
#include <string>

#include <set>
#include "plugin/holds.hpp"
#include "plugin/offer.hpp"

// A GPU changes pool only once it is free. The kubelet cannot see to that: to it, ids of two pools are two devices.
namespace rocport::plugin {

struct Waits {
  // By the name of each GPU that waits: who has it.
  std::map<std::string, std::string> holders;
  // One of them is known only from records that may be out of date.
  bool has_doubt = false;
};

// Takes out of `resources` each GPU that a claim has, or that a pod has under another policy or resource name, and
// lists in its place the ids that pods have of it.
Waits hold_back(Resources& resources, const node::NodeSnapshot& node, Naming naming, const Holds& holds);

// By the card's address: the pods that have any of it.
std::map<std::string, std::set<std::string>> holders_by_card(const node::NodeSnapshot& node, const Holds& holds);

}  // namespace rocport::plugin
