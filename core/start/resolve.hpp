#pragma once

#include "core/grant/grant.hpp"
#include "core/holdings/holdings.hpp"
#include "core/start/start_settings.hpp"

namespace rocport::inline core {

ContainerIdentity identity_of(const Container& container, std::string id, pid_t pid, Door door);

// Reads the host and decides: the one path from a spec to a grant, for shim and hook alike. Trouble with the settings
// or with sysfs is an error only for a container that makes a request.
std::optional<Grant> resolve_grant(const HostPaths& paths, const StartSettings& settings, const Container& container,
                                   const ContainerIdentity& identity);

}  // namespace rocport::core
