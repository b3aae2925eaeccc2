#pragma once

#include "burn/budget.hpp"
#include "burn/worker.hpp"

namespace rocport::burn {

// A worker's job. It warms the device up with one round, waits for its release, and then works in rounds for `seconds`.
// It sends a "tally" after each of those, and at the first error.
void load_device(const Supervisor& supervisor, const Device& device, const Layout& layout, unsigned seconds);

}  // namespace rocport::burn
