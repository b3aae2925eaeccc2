#pragma once

#include <map>
#include <string>

#include "agent/labels/labels.hpp"

namespace rocport::agent {

// Gathers what the labels need and the inventory lacks. A card is asked once for as long as it stays.
class CardInfoCache {
 public:
  // `firmware` asks the driver about every card, which wakes it.
  CardInfoCache(HostPaths paths, bool firmware) : paths_(std::move(paths)), firmware_(firmware) {}

  NodeFacts find(const std::vector<Gpu>& gpus, const std::vector<std::string>& rocm_prefixes);

 private:
  CardInfo find_card(const Gpu& gpu, bool asleep) const;

  HostPaths paths_;
  bool firmware_;
  // By all that would tell another card, or another driver, at the same address.
  std::map<std::string, CardInfo> known_;
};

}  // namespace rocport::agent
