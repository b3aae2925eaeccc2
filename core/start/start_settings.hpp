#pragma once

#include "core/config/settings.hpp"

namespace rocport::inline core {

// The settings as shim and hook read them. A broken file must stop only containers that make a request, and send none
// to another runtime, so a copy of the last good one stands in for it.
struct StartSettings {
  Settings settings;
  // Why the file cannot be used; empty if it can.
  std::string error;
  // False if the file is broken and there is no copy. Then only `runtime` may be known.
  bool known = true;
};

// Never fails. It renews the copy if it can.
StartSettings read_start_settings(const HostPaths& paths);

}  // namespace rocport::core
