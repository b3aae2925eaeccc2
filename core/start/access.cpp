#include "core/start/access.hpp"

#include <grp.h>
#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/sys/child.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"

namespace rocport::inline core {
namespace {

// What an id that our namespace does not map reads as.
constexpr gid_t kOverflowGid = 65534;
// The kernel's PROC_USER_INIT_INO.
constexpr ino_t kInitialUserNamespace = 0xEFFFFFFD;

void become(const Opener& opener) {
  // Where this is refused, the runtime cannot drop the groups either.
  if (!opener.keeps_our_groups) setgroups(opener.groups.size(), opener.groups.data());
  setfsgid(opener.gid);
  setfsuid(opener.uid);
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  syscall(SYS_capget, &header, sets.data());
  sets[0].effective = opener.overrides_modes ? sets[0].permitted & CAP_TO_MASK(CAP_DAC_OVERRIDE) : 0;
  sets[1].effective = 0;
  if (syscall(SYS_capset, &header, sets.data()) != 0) fail_errno("cannot drop capabilities to try the GPU nodes");
}

}  // namespace

IdMap own_uid_map(const HostPaths& paths) {
  const auto text = read_attribute(paths.proc + "/self/uid_map");
  return text ? IdMap(*text) : IdMap();
}

bool is_rootless(const HostPaths& paths) {
  // A kernel without user namespaces has no such file.
  const auto status = status_of(paths.proc + "/self/ns/user");
  return status && status->st_ino != kInitialUserNamespace;
}

bool asks_to_keep_groups(const Container& container) {
  return container.annotations.contains(kKeepGroupsAnnotation) && container.annotation(kKeepGroupsAnnotation) != "0";
}

Opener opener_of(const Container& container, const IdMaps& maps, bool under_crun) {
  // A capability counts only for files whose owner the container's own namespace maps.
  Opener opener{.uid = maps.uids.outside(container.uid).value_or(0),
                .gid = maps.gids.outside(container.gid).value_or(0),
                .keeps_our_groups = under_crun && asks_to_keep_groups(container),
                .overrides_modes = container.overrides_modes && maps.uids.is_identity()};
  for (const gid_t gid : container.additional_gids) {
    if (const auto outside = maps.gids.outside(gid)) opener.groups.push_back(*outside);
  }
  return opener;
}

std::vector<int> try_access(const Opener& opener, const std::vector<DeviceNode>& nodes, const HostPaths& paths) {
  const ChildResult result = run_in_child(std::chrono::seconds(5), [&](const Progress& /*progress*/) {
    become(opener);
    std::string codes;
    for (const DeviceNode& node : nodes) {
      const bool may = faccessat(AT_FDCWD, host_path_of(node, paths).c_str(), R_OK | W_OK, AT_EACCESS) == 0;
      codes += static_cast<char>(may ? 0 : errno);
    }
    return ChildAnswer{codes};
  });
  if (!result.answer) fail("{} does not answer", paths.dev);
  return {result.answer->text.begin(), result.answer->text.end()};
}

std::optional<gid_t> group_to_join(const DeviceNode& node, const IdMap& gids, const HostPaths& paths) {
  const auto status = status_of(host_path_of(node, paths));
  constexpr mode_t by_group = S_IRGRP | S_IWGRP;
  if (!status || (status->st_mode & by_group) != by_group || status->st_gid == 0 || status->st_gid == kOverflowGid) {
    return std::nullopt;
  }
  const auto gid = gids.inside(status->st_gid);
  return gid == 0U ? std::nullopt : gid;
}

GroupEdits groups_for_access(const Container& container, const std::vector<DeviceNode>& nodes, bool under_crun,
                             const HostPaths& paths) {
  if (nodes.empty()) return {};
  Opener opener = opener_of(container, container.id_maps, under_crun);
  const std::vector<int> codes = try_access(opener, nodes, paths);
  const auto denied = std::ranges::count(codes, EACCES);
  if (denied == 0 || opener.keeps_our_groups) return {};
  GroupEdits edits;
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    const auto gid = codes[at] == EACCES ? group_to_join(nodes[at], container.id_maps.gids, paths) : std::nullopt;
    if (gid && std::ranges::count(edits.gids, *gid) == 0 && std::ranges::count(container.additional_gids, *gid) == 0) {
      edits.gids.push_back(*gid);
    }
  }
  if (!edits.gids.empty() || !under_crun || container.annotations.contains(kKeepGroupsAnnotation)) return edits;
  opener.keeps_our_groups = true;
  return {.keep_our_groups = std::ranges::count(try_access(opener, nodes, paths), EACCES) < denied};
}

}  // namespace rocport::core
