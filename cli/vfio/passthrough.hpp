#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/vfio/card.hpp"

// The verbs of `rocport vfio`. Each checks all that it can before it changes anything, and one runs at a time.
namespace rocport::cli {

struct BindOptions {
  bool persist = false;
  bool dry_run = false;
};

// Both return the chosen cards as they were before.
std::vector<PciCard> bind_gpus(const HostPaths& paths, std::string_view selector, const BindOptions& options);
std::vector<PciCard> unbind_gpus(const HostPaths& paths, std::string_view selector);

// Binds the saved GPUs, as at boot. One that cannot be bound does not hold up the others: returns why, for each.
std::vector<std::string> restore_saved_gpus(const HostPaths& paths);

}  // namespace rocport::cli
