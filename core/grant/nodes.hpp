#pragma once

#include <vector>

#include "core/grant/edits.hpp"
#include "core/host/inventory.hpp"

namespace rocport::inline core {

constexpr unsigned kFirstRenderMinor = 128;

DeviceNode render_node(unsigned minor);
DeviceNode card_node(unsigned minor);

// A GPU's render node, and its card node if that is wanted. A partition never gets one: it would open the whole GPU.
std::vector<DeviceNode> nodes_of(const Gpu& gpu, bool with_card);

}  // namespace rocport::core
