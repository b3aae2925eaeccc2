#pragma once

#include <optional>

#include "burn/report.hpp"

namespace rocport::burn {

struct Options {
  unsigned seconds = 60;
  // How long one step may take.
  unsigned timeout = 60;
  std::optional<unsigned> memory_mib;
  bool with_processors = false;
};

// The whole test. This process never calls OpenCL: one worker lists the devices, and each device has its own. Whatever
// goes wrong is in the report, a signal to stop included.
Report run_burn(const Options& options);

}  // namespace rocport::burn
