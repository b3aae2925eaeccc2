#pragma once

#include <string>
#include <vector>

#include "burn/outcome.hpp"
#include "burn/targets.hpp"

namespace rocport::burn {

struct DeviceResult {
  // As "GPU 0" or "CPU 1".
  std::string label;
  Target target;
  std::uint64_t tested_bytes = 0;
  Tally tally;
  // How its worker ended.
  Ending ending;

  // A wrong result comes first, whatever followed it.
  Outcome outcome() const { return tally.errors() > 0 ? Outcome::wrong : ending.outcome; }
};

struct Report {
  unsigned seconds = 0;
  std::vector<DeviceResult> devices;
  // Those that are no single device's.
  std::vector<std::string> problems;
  // rocport's report on this container, if a GPU is missing.
  std::string container_report;

  bool passed() const;
};

std::string model_of(const Device& device);
std::string report_text(const Report& report);
std::string report_json(const Report& report);

}  // namespace rocport::burn
