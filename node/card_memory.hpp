#pragma once

#include <functional>
#include <map>
#include <string>

#include <set>
#include "core/host/inventory.hpp"

namespace rocport::node {

using ModelFinder = std::function<std::string(const Gpu&)>;

// During a reset the driver refuses to tell a card's mode. That must not take a label away, move the GPU to another
// resource or change its size, so what was last read stands, also for a program that starts meanwhile.
class CardMemory {
 public:
  // Without `find_model`, a card's model is its product name.
  CardMemory(const HostPaths& paths, ModelFinder find_model);

  // Fills in what could not be read, the models, and which cards are changing their mode.
  void complete(Inventory& inventory, const std::set<std::string>& changing);

 private:
  using Facts = std::map<std::string, std::string>;

  std::string path_;
  ModelFinder find_model_;
  // By a card's identity and the name of a fact.
  Facts facts_;
  // By a card's identity.
  Facts models_;
};

}  // namespace rocport::node
