#pragma once

#include "core/grant/grant.hpp"

// In a user namespace, as under a rootless engine or inside an unprivileged LXC, no node can be made. Containers get
// the host's own, and the kernel says who may open those.
namespace rocport::inline core {

constexpr std::string_view kKeepGroupsAnnotation = "run.oci.keep_original_groups";

// Of our own user namespace, to the one above it.
IdMap own_uid_map(const HostPaths& paths);

// Whether we run in a user namespace. The uid does not tell, since it is 0 there too, and nor does the map:
// systemd's PrivateUsers=full maps every id to itself.
bool is_rootless(const HostPaths& paths);

// Someone who tries to open a node, in our ids.
struct Opener {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  // The groups are our own instead, which the namespace need not map.
  bool keeps_our_groups = false;
  bool overrides_modes = false;
};

bool asks_to_keep_groups(const Container& container);

// The container's first process. Only crun can keep our groups for it.
Opener opener_of(const Container& container, const IdMaps& maps, bool under_crun);

// For each of the host's nodes 0, EACCES for its owner and mode, or EPERM for a device cgroup around us. No node is
// opened.
std::vector<int> try_access(const Opener& opener, const std::vector<DeviceNode>& nodes, const HostPaths& paths);

// The gid by which the container could open the host's node, if joining one group is enough. Never 0.
std::optional<gid_t> group_to_join(const DeviceNode& node, const IdMap& gids, const HostPaths& paths);

// What the shim can put into the spec so that the nodes open. Nothing if they open already, or if no group would help.
GroupEdits groups_for_access(const Container& container, const std::vector<DeviceNode>& nodes, bool under_crun,
                             const HostPaths& paths);

}  // namespace rocport::core
