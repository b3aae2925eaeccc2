#pragma once

#include <chrono>
#include <map>
#include <set>
#include <string>

#include "core/sys/timed_reader.hpp"
#include "node/snapshot.hpp"

namespace rocport::agent {

// In per cent, by Gpu::name. The kernel measures a card, so its partitions all have one figure.
using BusyGpus = std::map<std::string, unsigned>;

// Samples how busy the GPUs are that someone holds.
class ActivitySampler {
 public:
  explicit ActivitySampler(HostPaths paths) : paths_(std::move(paths)) {}

  // The latest figures, without those of cards that give none. It reads only when that is due, and wakes no card.
  const BusyGpus& sample(const node::NodeSnapshot& node, const std::set<std::string>& held);

 private:
  HostPaths paths_;
  TimedReader<unsigned> reader_{std::chrono::milliseconds(250), TimedReader<unsigned>::Late::dropped};
  std::set<std::string> held_;
  std::chrono::steady_clock::time_point due_;
  BusyGpus busy_;
};

}  // namespace rocport::agent
