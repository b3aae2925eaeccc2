#include "core/grant/node_plan.hpp"

#include <algorithm>

#include "core/grant/nodes.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

constexpr mode_t kOpenMode = 0666;

struct ChosenGroup {
  gid_t gid = 0;
  bool is_open_to_all = false;
};

// Why the wished group will not do; empty if it will.
std::string why_not_group(const ContainerOptions& options, std::optional<gid_t> gid, const IdMap& gids) {
  const char* const source = options.group_is_own ? "rocport.group" : "the host's setting `group`";
  if (!gid) {
    return fmt::format("{} is {}, which the image's /etc/group lacks; use one of its groups, a gid or everyone", source,
                       quote(options.group));
  }
  if (gids.outside(*gid)) return "";
  return fmt::format("the gid {} for the GPU nodes is not mapped in the container's user namespace", *gid);
}

// One that starts as root may become anyone, and could have changed the mode itself.
ChosenGroup choose_group(const Container& container, const ContainerOptions& options,
                         const std::vector<ImageGroup>& groups, const IdMap& gids, std::vector<std::string>& notes) {
  const auto gid_of = [&](std::string_view name) {
    const auto found = std::ranges::find(groups, name, &ImageGroup::name);
    return found == groups.end() ? std::nullopt : std::optional(found->gid);
  };
  const bool everyone = lower_case(options.group) == "everyone";
  if (!options.group.empty() && !everyone) {
    const auto gid = parse_number<gid_t>(options.group) ? parse_number<gid_t>(options.group) : gid_of(options.group);
    const std::string obstacle = why_not_group(options, gid, gids);
    if (gid && obstacle.empty()) return {*gid};
    if (options.group_is_own) fail("{}", obstacle);
    notes.push_back(obstacle);
  }
  const bool is_open_to_all = everyone || (options.group.empty() && container.uid == 0);
  for (const char* name : {"render", "video"}) {
    if (const auto gid = gid_of(name); gid && gids.outside(*gid)) return {*gid, is_open_to_all};
  }
  return {container.gid, is_open_to_all};
}

std::uint32_t mapped(const IdMap& map, std::uint32_t id, const char* kind) {
  const auto outside = map.outside(id);
  if (!outside) fail("the {} {} for the GPU nodes is not mapped in the container's user namespace", kind, id);
  return *outside;
}

bool has_group(const Container& container, gid_t gid) {
  return gid != 0 && (container.gid == gid || std::ranges::count(container.additional_gids, gid) != 0);
}

// ROCr opens each node under the host's name, whatever the engine has called it.
std::vector<DeviceNode> missing_nodes(const Container& container, const Grant& grant, std::vector<std::string>& notes) {
  std::vector<DeviceNode> nodes = grant.requested.empty() && !grant.gpus.empty() ? grant.needed : grant.requested;
  std::erase_if(nodes, [&](const DeviceNode& node) {
    if (std::ranges::count(grant.listed, node, &ListedNode::node) != 0) return true;
    const auto is_there = [&](const ListedNode& listed) { return listed.node.path == node.path; };
    if (std::ranges::none_of(container.nodes, is_there) && std::ranges::none_of(grant.listed, is_there)) return false;
    notes.push_back(
        fmt::format("ROCm will not find the device {}:{}: it looks for it at {}, which is another device here",
                    node.major, node.minor, node.path));
    return true;
  });
  return nodes;
}

// udev's names, which stay when render numbers change. It has no stable one for a later partition.
std::vector<NodeLink> links_by_path(const Grant& grant) {
  std::vector<NodeLink> links;
  for (const Gpu& gpu : grant.gpus) {
    const std::string suffix = gpu.partition.value_or(0) == 0 ? "" : fmt::format("-p{}", *gpu.partition);
    for (const DeviceNode& node : nodes_of(gpu, true)) {
      const bool is_card = node.minor != gpu.render_minor;
      const bool is_granted = !is_card || std::ranges::count(grant.requested, node) != 0 ||
                              std::ranges::count(grant.listed, node, &ListedNode::node) != 0;
      if (!is_granted) continue;
      links.push_back(
          {fmt::format("/dev/dri/by-path/pci-{}{}-{}", gpu.pci_address, suffix, is_card ? "card" : "render"),
           "../" + base_name(node.path)});
    }
  }
  return links;
}

}  // namespace

std::optional<gid_t> find_group(std::string_view group_file, std::string_view name) {
  if (group_file.starts_with("\xef\xbb\xbf")) group_file.remove_prefix(3);
  while (!group_file.empty()) {
    std::string_view line = take_field(group_file, '\n');
    if (trim(take_field(line, ':')) != name) continue;
    take_field(line, ':');
    // To chown, the highest gid means "leave it".
    if (const auto gid = parse_number<gid_t>(trim(take_field(line, ':'))); gid && *gid != UINT32_MAX) return gid;
  }
  return std::nullopt;
}

std::vector<ImageGroup> wanted_groups(std::string_view group_file, const ContainerOptions& options) {
  std::vector<ImageGroup> groups;
  for (const std::string& name : {options.group, std::string("render"), std::string("video")}) {
    if (const auto gid = name.empty() ? std::nullopt : find_group(group_file, name)) groups.push_back({name, *gid});
  }
  return groups;
}

NodePlan plan_nodes(const Container& container, const Grant& grant, const std::vector<ImageGroup>& groups,
                    const IdMaps& maps) {
  NodePlan plan;
  if (grant.needed.empty()) return plan;
  const std::vector<DeviceNode> missing = missing_nodes(container, grant, plan.notes);
  if (!grant.adopted) plan.edits.links = links_by_path(grant);
  if (grant.rootless) {
    plan.owner_text = "the host's own, with its owner and mode";
    if (!grant.options.group.empty()) plan.notes.emplace_back("no group can be given to the host's own nodes");
    for (const DeviceNode& node : missing) {
      if (mount_over(container.mounts, node.path) == nullptr) plan.edits.nodes.push_back({node});
    }
    return plan;
  }

  if (!is_privileged(container)) plan.edits.rules = grant.requested;
  const ChosenGroup group = choose_group(container, grant.options, groups, maps.gids, plan.notes);
  const Owner owner{mapped(maps.uids, container.uid, "uid"), mapped(maps.gids, group.gid, "gid"),
                    group.is_open_to_all ? kOpenMode : kNodeMode};
  const auto add = [&](const DeviceNode& node) -> OwnedNode& {
    // Nodes that someone else put there lose no access: a set-up that relies on --group-add keeps working.
    const bool is_foreign = grant.adopted || mount_over(container.mounts, node.path) != nullptr;
    return plan.edits.nodes.emplace_back(OwnedNode{node, owner, is_foreign && !grant.options.group_is_own});
  };
  gid_t shown_gid = group.gid;
  // All listed nodes, not only those of the granted GPUs: one render node that refuses makes ROCm fail altogether.
  for (const auto& [node, gid] : grant.listed) {
    if (!node.path.starts_with("/dev/")) {
      plan.notes.push_back(fmt::format("{} is outside /dev, and keeps its owner", node.path));
    } else if (OwnedNode& planned = add(node);
               grant.adopted && planned.keeps_access && gid && has_group(container, *gid)) {
      planned.owner.gid = mapped(maps.gids, *gid, "gid");
      if (node.path == kKfdPath || node.minor >= kFirstRenderMinor) shown_gid = *gid;
    }
  }
  for (const DeviceNode& node : missing) add(node);
  for (const DeviceNode& node : grant.beside) {
    if (std::ranges::count(plan.edits.nodes, node, &OwnedNode::node) == 0) add(node).only_if_present = true;
  }
  plan.owner_text = fmt::format("owner {}, group {}, mode {:04o}", container.uid, shown_gid, owner.mode);
  return plan;
}

}  // namespace rocport::core
