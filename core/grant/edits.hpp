#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/host/inventory.hpp"
#include "core/sys/json_fwd.hpp"

// What the shim and a CDI spec both add to a container: nodes, and one entry for the hook.
namespace rocport::inline core {

constexpr std::string_view kHookProgram = "rocport-hook";
constexpr std::string_view kKfdPath = "/dev/kfd";
// What the hook tells a container about itself.
constexpr const char* kReportPath = "/dev/rocport/report";
constexpr unsigned kNodeMode = 0660;
constexpr unsigned kFirstRenderMinor = 128;
// Above the sum of the hook's own waits, so that the runtime's kill, which names no cause, is the last resort.
constexpr unsigned kHookTimeoutSeconds = 60;

// How a container came by its nodes.
enum class Door {
  hook,     // the hook makes them itself
  shim,     // the shim added them
  cdi,      // the engine added them from our spec
  adopted,  // someone else added them
};

std::string_view door_name(Door door);

struct DeviceNode {
  std::string path;
  unsigned major = 0;
  unsigned minor = 0;

  bool operator==(const DeviceNode&) const = default;
};

DeviceNode render_node(unsigned minor);
DeviceNode card_node(unsigned minor);

// Where this host has the node.
std::string host_path_of(const DeviceNode& node, const HostPaths& paths);

// A GPU's render node, and its card node if that is wanted. A partition never gets one: it would open the whole GPU.
std::vector<DeviceNode> nodes_of(const Gpu& gpu, bool with_card);

// The hook's entry, in the fields that OCI and CDI share. Its variable records the door in the spec, and keeps
// the runtime from passing its own environment on.
Json hook_entry(const std::string& hook_path, Door door);

// The door that a hook entry records; nothing if the entry is not ours.
std::optional<Door> door_of_hook_entry(const Json& entry);

// The shim lists in its entry what else it added, as words such as "node=226:128", to take that out of a bundle that is
// used again. "for=ID" names the container that "any:N" was resolved for.
void record_additions(Json& entry, std::string_view words);
// Empty for an entry that has no such list. The views point into `entry`.
std::vector<std::string_view> recorded_additions(const Json& entry);

}  // namespace rocport::core
