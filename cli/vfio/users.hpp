#pragma once

#include <string>
#include <vector>

#include "cli/vfio/card.hpp"

namespace rocport::cli {

// The containers that hold the card, and the processes that have memory on it or one of its device nodes open,
// as "qemu-kvm (pid 4127)". Unbinding under them would crash them, or hang until they end.
// `inventory` needs Detail::full, and only root sees every process.
std::vector<std::string> users_of(const PciCard& card, const Inventory& inventory, const HostPaths& paths);

// The processes that have opened /dev/kfd, in the same form.
std::vector<std::string> users_of_kfd(const HostPaths& paths);

}  // namespace rocport::cli
