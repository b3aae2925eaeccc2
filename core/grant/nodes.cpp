#include "core/grant/nodes.hpp"

#include <fmt/core.h>

namespace rocport::inline core {

DeviceNode render_node(unsigned minor) {
  return {"/dev/dri/renderD" + std::to_string(minor), kDrmMajor, minor};
}

DeviceNode card_node(unsigned minor) {
  return {fmt::format("/dev/dri/card{}", minor), kDrmMajor, minor};
}

std::vector<DeviceNode> nodes_of(const Gpu& gpu, bool with_card) {
  std::vector<DeviceNode> nodes = {render_node(gpu.render_minor)};
  if (with_card && gpu.card_minor && !gpu.partition) nodes.push_back(card_node(*gpu.card_minor));
  return nodes;
}

}  // namespace rocport::core
