#include "hook/owner.hpp"

#include <fmt/core.h>

#include "tests/unit/testing.hpp"

namespace rocport {
namespace {

const Container kUser{.uid = 1000, .gid = 100};
const Grant kOneNode{.requested = {render_node(128)}};
constexpr std::string_view kGroups = "video:x:44:\nrender:x:109:\n";

// Each node's owner, group and mode.
std::string owners(const Container& container, const Grant& grant, std::string_view groups = kGroups,
                   std::string_view id_map = "0 0 4294967295") {
  std::vector<std::string> found;
  for (const auto& [node, owner] : plan_nodes(container, grant, groups, IdMap(id_map), IdMap(id_map))) {
    found.push_back(fmt::format("{}:{} {:o}", owner.uid, owner.gid, owner.mode));
  }
  return join(found, ", ");
}

TEST_CASE("nodes belong to the user, and to the image's render group, its video group or the user's") {
  CHECK(owners(kUser, kOneNode) == "1000:109 660");
  CHECK(owners(kUser, kOneNode, "video:x:44:\n") == "1000:44 660");
  CHECK(owners(kUser, kOneNode, "") == "1000:100 660");
}

TEST_CASE("a container may choose the nodes' group") {
  const auto with_group = [](const char* group) {
    return owners(kUser, {.requested = kOneNode.requested, .wishes = {.group = group}});
  };
  CHECK(with_group("video") == "1000:44 660");
  CHECK(with_group("7") == "1000:7 660");
  CHECK(with_group("everyone") == "1000:109 666");
  CHECK_FAILS(with_group("staff"), "the image's /etc/group lacks");
}

TEST_CASE("owners pass through the user namespace") {
  CHECK(owners(kUser, kOneNode, kGroups, "0 100000 65536") == "101000:100109 660");
  CHECK_FAILS(owners(kUser, kOneNode, kGroups, "0 100000 1000"), "uid 1000 for the GPU nodes is not mapped");
}

TEST_CASE("adopted nodes keep a group that the user has, and an open mode") {
  const Grant adopted{.listed = {{render_node(128), 993}, {render_node(129), 5, true}}, .adopted = true};
  CHECK(owners({.uid = 1000, .additional_gids = {993}}, adopted) == "1000:993 660, 1000:109 666");
}

TEST_CASE("a node under a mount of the host's gets no new owner") {
  CHECK(owners({.mounts = {{"/dev/dri", "/dev/dri", true}}}, kOneNode).empty());
}

}  // namespace
}  // namespace rocport
