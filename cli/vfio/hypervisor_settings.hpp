#pragma once

#include <string>
#include <vector>

#include "cli/vfio/card.hpp"

namespace rocport::cli {

// What OpenStack Nova and libvirt need to give these cards to a virtual machine, ready to paste.
std::string hypervisor_settings(const std::vector<PciCard>& cards, const HostPaths& paths);

}  // namespace rocport::cli
