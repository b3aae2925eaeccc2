#pragma once

#include <chrono>

namespace rocport::cli {

// Shows this host until its reader quits. Returns false at once if the terminal cannot show it.
bool run_live_view(std::chrono::milliseconds interval);

}  // namespace rocport::cli
