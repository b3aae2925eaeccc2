#pragma once

#include <map>
#include <set>
#include <string>

#include "core/host/health.hpp"
#include "core/host/paths.hpp"
#include "core/sys/timed_reader.hpp"

namespace rocport::node {

// Follows each card's signs. It reads a card's counters when it first sees the card, and later when no program of the
// host has for kCountingInterval. A card whose files hang holds up one check for two seconds, and then counts as one
// that does not answer.
class HealthWatch {
 public:
  explicit HealthWatch(HostPaths paths) : paths_(std::move(paths)) {}

  // Call it every few seconds. Cards go by their PCI addresses.
  const std::map<std::string, CardSigns>& check(const std::set<std::string>& cards, SignTime now);

 private:
  HostPaths paths_;
  std::map<std::string, CardSigns> signs_;
  TimedReader<CardSigns> reader_{std::chrono::seconds(2), TimedReader<CardSigns>::Late::kept};
};

}  // namespace rocport::node
