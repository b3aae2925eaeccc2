#pragma once

#include <string>

#include "core/host/inventory.hpp"

// What programs leave for each other under /run/rocport-node, so that all see one node.
namespace rocport::inline core {

// Never fails. A user cannot write one, and goes by what root has left.
void write_node_record(const std::string& path, const std::string& text);

// Renews the host's numbering, if the inventory calls for that.
void record_numbering(const HostPaths& paths, const Inventory& inventory);

}  // namespace rocport::core
