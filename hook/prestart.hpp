#pragma once

#include "core/host/paths.hpp"
#include "hook/report.hpp"
#include "hook/state.hpp"

namespace rocport::hook {

// Carries out the container's grant, if it has one. On return we may be in its mount namespace.
void run_prestart(const HostPaths& paths, const OciState& state, RuntimeOutput& runtime);

}  // namespace rocport::hook
