#pragma once

#include "core/host/inventory.hpp"

// The steps of read_inventory() that container start can do without.
namespace rocport::inline core {

void add_drm_names(std::vector<Gpu>& gpus, const HostPaths& paths);
void add_memory_and_cards(Inventory& inventory, const std::vector<unsigned>& cpu_nodes, const HostPaths& paths);

// Names the AMD cards that have no KFD node.
void add_absent_cards(Inventory& inventory, const HostPaths& paths);

// Names the places of the numbering that have no GPU now.
void add_missing_gpus(Inventory& inventory);

}  // namespace rocport::core
