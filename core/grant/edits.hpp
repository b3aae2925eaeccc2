#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "core/host/paths.hpp"

// What is to change in a container, as plain data. The shim, the hook and the CDI spec each apply it in their own way.
namespace rocport::inline core {

constexpr std::string_view kHookProgram = "rocport-hook";
constexpr std::string_view kKfdPath = "/dev/kfd";
// What the hook tells a container about itself.
constexpr const char* kReportPath = "/dev/rocport/report";
constexpr unsigned kNodeMode = 0660;

// How a container came by its nodes.
enum class Door {
  hook,     // the hook makes them itself
  shim,     // the shim added them
  cdi,      // the engine added them from our spec
  adopted,  // someone else added them
};

struct DeviceNode {
  std::string path;
  unsigned major = 0;
  unsigned minor = 0;

  bool operator==(const DeviceNode&) const = default;
  static auto fields(auto& self) { return std::tie(self.path, self.major, self.minor); }
};

// Where this host has the node.
inline std::string host_path_of(const DeviceNode& node, const HostPaths& paths) {
  return paths.dev + node.path.substr(std::string_view("/dev").size());
}

// In the ids of whoever applies the edits.
struct Owner {
  uid_t uid = 0;
  gid_t gid = 0;
  mode_t mode = kNodeMode;

  static auto fields(auto& self) { return std::tie(self.uid, self.gid, self.mode); }
};

struct OwnedNode {
  DeviceNode node;
  Owner owner;
  // Whoever could open the node that is there now still can.
  bool keeps_access = false;
  // It is not made, and nothing is said, if it is not there.
  bool only_if_present = false;

  static auto fields(auto& self) { return std::tie(self.node, self.owner, self.keeps_access, self.only_if_present); }
};

struct NodeLink {
  std::string path;
  std::string target;

  bool operator==(const NodeLink&) const = default;
  static auto fields(auto& self) { return std::tie(self.path, self.target); }
};

// What opens the host's own nodes to a rootless container.
struct GroupEdits {
  std::vector<gid_t> gids;
  bool keep_our_groups = false;
};

struct HookEntry {
  std::string path;
  Door door = Door::shim;
  // The container that "any:N" was resolved for; else empty.
  std::string picked_for;
};

struct ContainerEdits {
  std::vector<OwnedNode> nodes;
  // For the device cgroup to allow.
  std::vector<DeviceNode> rules;
  // Only the hook can make these.
  std::vector<NodeLink> links;

  // Only a spec can take these. The calls are for its seccomp profile to allow, unless that refuses one by name.
  std::vector<std::string> system_calls;
  GroupEdits groups;
  std::optional<HookEntry> hook;
};

}  // namespace rocport::core
