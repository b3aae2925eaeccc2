#pragma once

#include "dra/options.hpp"

namespace rocport::dra {

// Returns when it is told to stop, or has to be started anew.
void run_driver(const DraOptions& options);

}  // namespace rocport::dra
