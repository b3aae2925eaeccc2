#pragma once

#include <chrono>
#include <map>
#include <set>
#include <string>

#include "cli/top/sample.hpp"
#include "core/sys/timed_reader.hpp"

namespace rocport::cli {

// Reads the few sensors that are shown. It wakes no card, lets an idle one fall asleep, and waits only once for one
// whose files hang.
class GaugeReader {
 public:
  using Time = std::chrono::steady_clock::time_point;

  explicit GaugeReader(HostPaths paths) : paths_(std::move(paths)) {}

  // Cards go by their PCI addresses. Those that are `at_work` have a compute process, which keeps them awake anyway.
  std::map<std::string, CardGauges> read(const std::set<std::string>& cards, const std::set<std::string>& at_work,
                                         Time now = std::chrono::steady_clock::now());

 private:
  struct Reading {
    CardGauges gauges;
    // Until then an idle card is not asked.
    Time rests_until;
  };

  static Reading read_one(const HostPaths& paths, const std::string& card, const Reading& last, Time now);

  HostPaths paths_;
  std::map<std::string, Reading> last_;
  TimedReader<Reading> reader_{std::chrono::seconds(2), TimedReader<Reading>::Late::kept};
};

}  // namespace rocport::cli
