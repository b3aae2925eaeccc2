#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/vfio/card.hpp"

// The verbs of `rocport vfio`. Each checks all that it can before it changes anything, and one runs at a time.
namespace rocport::cli {

struct BindOptions {
  bool persist = false;
  bool force = false;
  bool dry_run = false;
};

struct Handover {
  // The chosen cards, as they were before.
  std::vector<PciCard> cards;
  // What binding them now does to the rest of the host, as harm_to() says it.
  std::string harm;
  // To avoid that, they were only saved for the next boot.
  bool deferred = false;
  bool changed_boot_rule = false;
};

Handover bind_gpus(const HostPaths& paths, std::string_view selector, const BindOptions& options);
Handover unbind_gpus(const HostPaths& paths, std::string_view selector);

// Binds the saved GPUs, as at boot. One that cannot be bound does not hold up the others: returns why, for each.
// None is taken from amdgpu while the host keeps another GPU.
std::vector<std::string> restore_saved_gpus(const HostPaths& paths);

// What to tell the user if KFD has a GPU and is locked; otherwise empty.
std::string kfd_lock_warning(const HostPaths& paths);

}  // namespace rocport::cli
