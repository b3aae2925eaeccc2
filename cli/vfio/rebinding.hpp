#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/host/paths.hpp"

namespace rocport::cli {

enum class Side { vfio, host };

// Hands the PCI functions to `side` in this order, then calls `commit`. If any step fails, every function gets its
// driver and its override back, and the error says whether that worked. Signals that would end us wait till then.
// A function that no host driver wants is left with none.
void rebind(const HostPaths& paths, const std::vector<std::string>& addresses, Side side,
            const std::function<void()>& commit);

}  // namespace rocport::cli
