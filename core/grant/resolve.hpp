#pragma once

#include "core/grant/grant.hpp"
#include "core/grant/holdings.hpp"
#include "core/grant/start_settings.hpp"

namespace rocport {

Claimant claimant_of(const Container& container, std::string id, pid_t pid, Door door);

// Reads the host and decides: the one path from a spec to a grant, for shim and hook alike. Trouble with the settings
// or with sysfs is an error only for a container that makes a request.
std::optional<Grant> resolve_grant(const HostPaths& paths, const StartSettings& settings, const Container& container,
                                   const Claimant& claimant);

}  // namespace rocport
