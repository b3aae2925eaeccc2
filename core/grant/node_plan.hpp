#pragma once

#include <optional>
#include <string_view>

#include "core/grant/grant.hpp"

// Which nodes a container gets under /dev, and whose they are. Nothing here touches a file.
namespace rocport::inline core {

struct NodePlan {
  // With owners in our ids.
  ContainerEdits edits;
  // For the report, in the container's ids.
  std::string owner_text;
  std::vector<std::string> notes;
};

// The gid of a group in the text of an /etc/group. Lines that make no sense are passed over, as the C library does.
std::optional<gid_t> find_group(std::string_view group_file, std::string_view name);

struct ImageGroup {
  std::string name;
  gid_t gid = 0;

  static auto fields(auto& self) { return std::tie(self.name, self.gid); }
};

// Those of an /etc/group that plan_nodes() may want.
std::vector<ImageGroup> wanted_groups(std::string_view group_file, const ContainerOptions& options);

// The nodes belong to the container's user, and to the image's render group, else its video group, else the container's
// gid. A rootless grant has the host's own, so its plan holds only those that are missing, with no owner.
NodePlan plan_nodes(const Container& container, const Grant& grant, const std::vector<ImageGroup>& groups,
                    const IdMaps& maps);

}  // namespace rocport::core
