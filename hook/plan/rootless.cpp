#include "hook/plan/rootless.hpp"

#include <algorithm>
#include <system_error>

#include "core/start/access.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::hook {
namespace {

constexpr std::string_view kCgroupCause = "the device cgroup of the job, service or container that the engine runs in";

// A rootless engine's namespace starts with its owner alone, as root. A system container's starts with a range.
bool is_system_container(const IdMap& own) {
  return !own.is_identity() && !own.ranges().empty() && own.ranges().front().count > 1;
}

// The node's gid cannot be read from here, so the message says how to look it up.
std::string unmapped_group_remedy(const Container& container, const DeviceNode& node, bool from_crun,
                                  const HostPaths& paths) {
  const std::string cause = fmt::format(
      "the node's group (`stat -c %G {}` names it) is not mapped into its user namespace", host_path_of(node, paths));
  if (container.annotation("io.container.manager") != "libpod" && !from_crun) {
    return cause + ". Either map that gid in /etc/subgid and add it with --group-add";
  }
  const bool is_member = try_access({.keeps_our_groups = true}, {node}, paths).front() != EACCES;
  return cause +
         (!is_member ? ". Either join that group, log in again, and run with --runtime crun --group-add keep-groups"
          : asks_to_keep_groups(container) ? ". Either use --runtime crun, since runc ignores --group-add keep-groups"
                                           : ". Either run with --runtime crun --group-add keep-groups");
}

std::string why_not_permitted(const Container& container, const DeviceNode& node, const IdMaps& maps, bool from_crun,
                              const HostPaths& paths) {
  const IdMap own = own_uid_map(paths);
  const std::string path = host_path_of(node, paths);
  const mode_t mode = status_of(open_file(path, O_PATH)).st_mode & ALLPERMS;
  if (const auto gid = group_to_join(node, maps.gids, paths)) {
    return fmt::format("its user is not in the node's group; add --group-add {}, or run it through rocport-runtime",
                       *gid);
  }
  if (is_system_container(own)) {
    return fmt::format(
        "the node, of mode {:04o}, is not open to any group that it could join. On the outer host, give the node mode "
        "0660 and a group other than root that this LXC maps",
        mode);
  }
  const uid_t uid = opener_of(container, maps, from_crun).uid;
  const std::string by_acl =
      fmt::format("have root run `setfacl -m u:{}:rw /dev/kfd /dev/dri/renderD*`", own.outside(uid).value_or(uid));
  if ((mode & S_IWGRP) == 0) return fmt::format("the node's mode {:04o} lets no group in; {}", mode, by_acl);
  if (own.is_identity()) return fmt::format("the node's group is not one that it can join; {}", by_acl);
  return fmt::format("{}; or {}", unmapped_group_remedy(container, node, from_crun, paths), by_acl);
}

}  // namespace

RootlessAccess check_rootless_access(const Container& container, const Grant& grant, const IdMaps& maps, bool from_crun,
                                     const HostPaths& paths) {
  RootlessAccess access;
  const std::vector<int> codes = try_access(opener_of(container, maps, from_crun), grant.needed, paths);
  // As KFD hides a GPU that a device cgroup denies, "all" means the others. The first node is /dev/kfd.
  const bool takes_the_rest = grant.takes_all && !grant.gpus.empty() && codes.front() == 0 &&
                              std::count(codes.begin() + 1, codes.end(), 0) != 0;
  std::vector<std::string> fenced;
  for (std::size_t at = 0; at < codes.size() && access.denial.empty(); ++at) {
    const DeviceNode& node = grant.needed[at];
    if (codes[at] == EPERM && takes_the_rest) {
      fenced.push_back(node.path);
    } else if (codes[at] != 0) {
      const std::string cause = codes[at] == EPERM ? fmt::format("{} denies it; use a GPU that it allows", kCgroupCause)
                                : codes[at] == EACCES ? why_not_permitted(container, node, maps, from_crun, paths)
                                                      : std::generic_category().message(codes[at]);
      access.denial = fmt::format("this container cannot open {}: {}", node.path, cause);
    }
  }
  if (!fenced.empty()) access.notes.push_back(fmt::format("{} denies {}", kCgroupCause, first_few(fenced)));
  const auto status = status_of(host_path_of(grant.needed.back(), paths));
  if (container.uid == 0 && access.denial.empty() && status && (status->st_mode & S_IWOTH) == 0) {
    const auto gid = group_to_join(grant.needed.back(), maps.gids, paths);
    access.notes.push_back(gid ? fmt::format("a process that becomes another user must join the group {}", *gid)
                               : "a process that becomes another user keeps the nodes only if it keeps its groups too");
  }
  if (!grant.gpus.empty() && grant.gpus.size() < grant.gpus_of_host) {
    std::vector<std::string> indices;
    while (indices.size() < grant.gpus.size()) indices.push_back(std::to_string(indices.size()));
    access.notes.push_back(fmt::format(
        "with no device cgroup, SMI, RCCL and PyTorch may count all {} GPUs of the host; set HIP_VISIBLE_DEVICES={}",
        grant.gpus_of_host, join(indices, ",")));
  }
  return access;
}

}  // namespace rocport::hook
