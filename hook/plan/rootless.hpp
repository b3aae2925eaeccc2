#pragma once

#include "core/grant/grant.hpp"

namespace rocport::hook {

struct RootlessAccess {
  // Why the container's user could not open its nodes, with the remedy; empty if it can.
  std::string denial;
  std::vector<std::string> notes;
};

// In a user namespace the container gets the host's own nodes. This asks the kernel whether they would open.
RootlessAccess check_rootless_access(const Container& container, const Grant& grant, const IdMaps& maps, bool from_crun,
                                     const HostPaths& paths);

}  // namespace rocport::hook
