#include "core/grant/node_plan.hpp"

#include <fmt/core.h>

#include "core/grant/nodes.hpp"
#include "core/sys/files.hpp"
#include "tests/unit/testing.hpp"

namespace rocport {
namespace {

const Container kUser{.uid = 1000, .gid = 100};
constexpr std::string_view kGroups = "video:x:44:\nrender:x:109:\n";
const Gpu kSecondGpu{.pci_address = "0000:da:00.0", .render_minor = 129, .card_minor = 2};

Grant one_node(ContainerOptions options = {}) {
  return {.requested = {render_node(128)}, .needed = {render_node(128)}, .options = std::move(options)};
}

Grant adopting(std::vector<ListedNode> listed, ContainerOptions options = {}) {
  return {.gpus = {kSecondGpu},
          .listed = std::move(listed),
          .needed = {render_node(129)},
          .adopted = true,
          .options = std::move(options)};
}

ContainerOptions own_group(const char* group) {
  return {.group = group, .group_is_own = true};
}

struct NodeRow {
  const char* title;
  Container container;
  Grant grant;
  // Each node's name, owner, group and mode; + if it keeps its former access, ? if it need not be there.
  const char* nodes;
  const char* note = "";
  std::string_view groups = kGroups;
  std::string_view id_map = "0 0 4294967295";
};

NodePlan plan_of(const NodeRow& row) {
  return plan_nodes(row.container, row.grant, wanted_groups(row.groups, row.grant.options),
                    {IdMap(row.id_map), IdMap(row.id_map)});
}

TEST_CASE("which nodes a container gets, and whose they are") {
  const DeviceNode renamed{"/dev/dri/renderD128", kDrmMajor, 129};
  const DeviceNode swapped{"/dev/dri/renderD129", kDrmMajor, 128};
  Grant under_volume = one_node();
  under_volume.beside = {render_node(129)};
  Grant rootless = one_node(own_group("video"));
  rootless.rootless = true;
  const std::vector<NodeRow> rows = {
      {"the render group", kUser, one_node(), "renderD128 1000:109 660"},
      {"else video", kUser, one_node(), "renderD128 1000:44 660", "", "video:x:44:\n"},
      {"else the user's", kUser, one_node(), "renderD128 1000:100 660", "", ""},
      {"root may become anyone", {}, one_node(), "renderD128 0:109 666"},
      {"unless it names a group", {}, one_node(own_group("video")), "renderD128 0:44 660"},
      {"or the host does", {}, one_node({.group = "7"}), "renderD128 0:7 660"},
      {"everyone", kUser, one_node(own_group("everyone")), "renderD128 1000:109 666"},
      {"the host's group is missing", {}, one_node({.group = "staff"}), "renderD128 0:109 660", "setting `group`"},
      {"a user namespace", kUser, one_node(), "renderD128 101000:100109 660", "", kGroups, "0 100000 65536"},
      {"adopted", kUser, adopting({{render_node(129), 993}}), "renderD129 1000:109 660+"},
      {"adopted, in its group",
       {.uid = 1000, .additional_gids = {993}},
       adopting({{render_node(129), 993}}),
       "renderD129 1000:993 660+"},
      {"adopted, with a wish", kUser, adopting({{render_node(129)}}, own_group("7")), "renderD129 1000:7 660"},
      {"renamed", kUser, adopting({{renamed}}), "renderD128 1000:109 660+, renderD129 1000:109 660+"},
      {"swapped", kUser, adopting({{renamed}, {swapped}}), "renderD128 1000:109 660+, renderD129 1000:109 660+",
       "ROCm will not find the device 226:129"},
      {"outside /dev", kUser, adopting({{{"/gpu", kDrmMajor, 129}}}), "renderD129 1000:109 660+", "/gpu is outside"},
      {"under a volume",
       {.uid = 5, .mounts = {{"/dev/dri", "/dev/dri", true}}},
       under_volume,
       "renderD128 5:109 660+, renderD129 5:109 660+?"},
      {"rootless", kUser, rootless, "renderD128 0:0 660", "no group can be given"},
      {"only a report", kUser, {.adopted = true}, ""},
  };
  for (const NodeRow& row : rows) {
    CAPTURE(row.title);
    const NodePlan plan = plan_of(row);
    std::vector<std::string> found;
    found.reserve(plan.edits.nodes.size());
    for (const auto& [node, owner, keeps_access, only_if_present] : plan.edits.nodes) {
      found.push_back(fmt::format("{} {}:{} {:o}{}{}", base_name(node.path), owner.uid, owner.gid, owner.mode,
                                  keeps_access ? "+" : "", only_if_present ? "?" : ""));
    }
    CHECK(join(found, ", ") == row.nodes);
    CHECK((*row.note == '\0' ? plan.notes.empty() : contains(join(plan.notes, "\n"), row.note)));
  }
}

TEST_CASE("an owner that cannot be had is refused") {
  CHECK_FAILS(plan_of({"", kUser, one_node(own_group("staff"))}), "the image's /etc/group lacks");
  CHECK_FAILS(plan_of({"", kUser, one_node(), "", "", kGroups, "0 100000 1000"}),
              "uid 1000 for the GPU nodes is not mapped");
}

TEST_CASE("granted nodes get links by their place on the bus") {
  const Gpu partition{.pci_address = "0000:20:00.0", .partition = 3, .render_minor = 139, .card_minor = 9};
  const Grant grant{.gpus = {kSecondGpu, partition},
                    .requested = {render_node(129), card_node(2), render_node(139)},
                    .needed = {render_node(129), render_node(139)}};
  CHECK(plan_of({"", kUser, grant}).edits.links ==
        std::vector<NodeLink>{{"/dev/dri/by-path/pci-0000:da:00.0-render", "../renderD129"},
                              {"/dev/dri/by-path/pci-0000:da:00.0-card", "../card2"},
                              {"/dev/dri/by-path/pci-0000:20:00.0-p3-render", "../renderD139"}});
  CHECK(plan_of({"", kUser, adopting({{render_node(129)}})}).edits.links.empty());
}

}  // namespace
}  // namespace rocport
