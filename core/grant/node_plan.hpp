#pragma once

#include <optional>
#include <string_view>

#include "core/grant/grant.hpp"

// Which nodes a container gets under /dev, and whose they are. Nothing here touches a file.
namespace rocport::inline core {

// In our ids, not the container's.
struct Owner {
  uid_t uid = 0;
  gid_t gid = 0;
  mode_t mode = kNodeMode;
};

struct OwnedNode {
  DeviceNode node;
  Owner owner;
  // Whoever could open the node that is there now still can.
  bool keeps_access = false;
  // It is not made, and nothing is said, if it is not there.
  bool only_if_present = false;
};

struct NodeLink {
  std::string path;
  std::string target;

  bool operator==(const NodeLink&) const = default;
};

struct NodePlan {
  std::vector<OwnedNode> nodes;
  std::vector<NodeLink> links;
  // For the report, in the container's ids.
  std::string owner_text;
  std::vector<std::string> notes;
};

// The gid of a group in the text of an /etc/group. Lines that make no sense are passed over, as the C library does.
std::optional<gid_t> find_group(std::string_view group_file, std::string_view name);

// The nodes belong to the container's user, and to the image's render group, else its video group, else the container's
// gid. A rootless grant has the host's own, so its plan holds only those that are missing, with no owner.
NodePlan plan_nodes(const Container& container, const Grant& grant, std::string_view group_file, const IdMaps& maps);

}  // namespace rocport::core
