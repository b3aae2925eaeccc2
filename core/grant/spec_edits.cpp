#include "core/grant/spec_edits.hpp"

#include <algorithm>

#include "core/grant/nodes.hpp"

namespace rocport::inline core {

ContainerEdits shim_edits(const Container& container, const Grant& grant, const ShimOptions& options) {
  ContainerEdits edits{.groups = options.groups};
  edits.nodes.reserve(grant.requested.size());
  edits.rules.reserve(grant.requested.size());
  for (const DeviceNode& node : grant.requested) {
    // Under a mount of the host's, the runtime would make the node in the host's folder.
    if (mount_over(container.mounts, node.path) == nullptr &&
        std::ranges::count(grant.listed, node, &ListedNode::node) == 0) {
      edits.nodes.push_back({node, {container.uid, container.gid}});
    }
    if (!has_exact_rule(container, node)) edits.rules.push_back(node);
  }
  if (options.allow_memory_policy && !grant.gpus.empty()) {
    edits.system_calls = {"mbind", "get_mempolicy", "set_mempolicy"};
  }
  if (!container.is_served()) {
    edits.hook = {options.hook_path, grant.adopted ? Door::adopted : Door::shim,
                  grant.picked ? options.container_id : ""};
  }
  return edits;
}

ContainerEdits cdi_device_edits(std::span<const Gpu> gpus, bool card_nodes) {
  ContainerEdits edits;
  for (const Gpu& gpu : gpus) {
    for (DeviceNode& node : nodes_of(gpu, card_nodes)) edits.nodes.push_back({std::move(node)});
  }
  return edits;
}

ContainerEdits cdi_common_edits(const std::string& hook_path) {
  return {.nodes = {{{std::string(kKfdPath)}}}, .hook = HookEntry{hook_path, Door::cdi}};
}

}  // namespace rocport::core
