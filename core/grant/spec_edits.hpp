#pragma once

#include <span>
#include <string>

#include "core/grant/grant.hpp"

// The edits of the two doors that go through the spec. The hook, which sees the image, has the last word on the owner.
namespace rocport::inline core {

struct ShimOptions {
  std::string hook_path;
  std::string container_id;
  // Allow the three NUMA memory-policy calls.
  bool allow_memory_policy = true;
  GroupEdits groups;
};

// What the container's spec lacks of the grant.
ContainerEdits shim_edits(const Container& container, const Grant& grant, const ShimOptions& options);

// What the CDI spec adds for a name that stands for these GPUs; and what it adds once, however many a container names.
// The engine finds the nodes' numbers, and makes their rules.
ContainerEdits cdi_device_edits(std::span<const Gpu> gpus, bool card_nodes);
ContainerEdits cdi_common_edits(const std::string& hook_path);

}  // namespace rocport::core
