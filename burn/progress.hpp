#pragma once

#include <string>
#include <vector>

#include "burn/report.hpp"

namespace rocport::burn {

// The run so far, on standard error: a line that redraws itself on a terminal, and a line now and then in a log.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(unsigned seconds);
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { draw(""); }

  // A line that stays.
  void say(const std::string& line);
  // `running` are those whose rates still count.
  void show(double elapsed, const std::vector<const Tally*>& running, const std::vector<DeviceResult>& all);

 private:
  void draw(const std::string& line);

  unsigned seconds_;
  bool on_terminal_;
  double next_ = 0;
  std::string drawn_;
};

}  // namespace rocport::burn
