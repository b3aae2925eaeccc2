#pragma once

#include <vector>

#include "core/holdings/holdings.hpp"

namespace rocport::inline core {

// For "any:N": picks `count` GPUs that are on offer, free and healthy, as choose_gpus() ranks them, and reserves them.
// The same container asking again gets the same ones. `inventory` needs Detail::full. Too few is an error that says
// where the others are.
std::vector<Gpu> reserve_free_gpus(const HostPaths& paths, const Settings& settings, const Inventory& inventory,
                                   const ContainerIdentity& identity, unsigned count);

}  // namespace rocport::core
