#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "cli/top/consumers.hpp"
#include "cli/top/gauges.hpp"
#include "cli/top/sample.hpp"
#include "node/monitor.hpp"

namespace rocport::cli {

// Gathers samples. It needs no privilege and opens no device.
class UseSampler {
 public:
  enum class Source {
    // An inventory that cannot be read is an error.
    host_once,
    // What cannot be read stays as it was, and changes are logged.
    watched_host,
    // A copy of /sys, which says nothing about this host's settings, holders or processes.
    dump,
  };

  UseSampler(const HostPaths& paths, Source source);

  // It blocks for as long as a file of the inventory does.
  UseSample take();

 private:
  std::shared_ptr<const node::NodeSnapshot> look();
  void find_holders(UseFacts& facts, UseSample& sample) const;
  void place_processes(UseFacts& facts);

  HostPaths paths_;
  Source source_;
  node::NodeMonitor monitor_;
  GaugeReader gauges_;
  std::shared_ptr<const node::NodeSnapshot> node_;
  std::chrono::steady_clock::time_point next_look_;
  // As of the last sample: where its processes run, and which had memory on which of KFD's GPUs.
  std::map<pid_t, SeenProcess> processes_;
  std::set<std::pair<pid_t, unsigned>> placed_;
};

// Each fails if sysfs hangs.
UseSample sample_host();
UseSample sample_dump(const std::string& sys);

}  // namespace rocport::cli
