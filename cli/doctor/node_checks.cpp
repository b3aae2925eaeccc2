// The host's device nodes, and who may open them.
#include <fmt/core.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <set>

#include "cli/doctor/checks.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

bool is_node(const std::string& path, const DeviceNode& node) {
  const auto status = status_of(path);
  return status && S_ISCHR(status->st_mode) && status->st_rdev == makedev(node.major, node.minor);
}

// `rule` has no spaces.
bool opens_gpu_to_everyone(std::string_view rule) {
  bool is_gpu = false;
  bool is_open = false;
  for (std::string_view value : split(rule, ',')) {
    const std::string_view key = take_field(value, '"');
    value = take_field(value, '"');
    if (key == "KERNEL==" || key == "SUBSYSTEM==") {
      is_gpu = is_gpu || contains(value, "kfd") || contains(value, "renderD") || contains(value, "drm");
    }
    if (key == "MODE=" || key == "MODE:=") is_open = (parse_number<unsigned>(value, 8).value_or(0) & S_IWOTH) != 0;
  }
  return is_gpu && is_open;
}

// The lines on which such rules start.
std::vector<unsigned> open_rules_in(std::string_view text) {
  std::vector<unsigned> found;
  std::string rule;
  unsigned start = 0;
  for (unsigned number = 1; !text.empty(); ++number) {
    const std::string_view line = trim(take_field(text, '\n'));
    if (line.starts_with('#')) continue;
    if (rule.empty()) start = number;
    rule += line;
    std::erase_if(rule, [](char each) { return each == ' ' || each == '\t' || each == '\\'; });
    if (line.ends_with('\\')) continue;
    if (opens_gpu_to_everyone(rule)) found.push_back(start);
    rule.clear();
  }
  return found;
}

std::string rootless_remedy(gid_t group) {
  return fmt::format(
      "give the user an ACL on the nodes (`setfacl -m u:USER:rw`, from a udev rule to last); or put them in group {} "
      "and use `podman --runtime crun run --group-add keep-groups`, which runc ignores and Docker lacks",
      group);
}

}  // namespace

void check_nodes(const HostReport& host, Diagnosis& diagnosis) {
  const std::vector<DeviceNode> nodes = host.nodes();
  std::vector<std::string> wrong;
  std::vector<std::string> unlinked;
  std::vector<std::string> wide_open;
  for (const DeviceNode& node : nodes) {
    const std::string path = host_path_of(node, host.paths);
    const std::string link = fmt::format("{}/char/{}:{}", host.paths.dev, node.major, node.minor);
    if (!is_node(path, node)) {
      wrong.push_back(fmt::format("{} ({}:{})", path, node.major, node.minor));
    } else if (!is_node(link, node)) {
      unlinked.push_back(fmt::format("{} for {}", link, path));
    }
    if (const auto status = status_of(path); status && (status->st_mode & S_IWOTH) != 0) wide_open.push_back(path);
  }
  const std::string trigger = "run `udevadm trigger --action=add --subsystem-match=kfd --subsystem-match=drm`";
  if (!wrong.empty()) {
    diagnosis.add(Level::problem, "not the character device that the driver registered: " + first_few(wrong),
                  "remove it, then reload amdgpu or reboot");
  }
  if (!unlinked.empty()) {
    diagnosis.add(Level::warning,
                  "missing link: " + first_few(unlinked) +
                      "; systemd finds a container's devices by these links, and without one a reload can cut access",
                  trigger);
  }
  if (!wide_open.empty()) {
    diagnosis.add(Level::warning, "every user of this host can open " + first_few(wide_open),
                  "`chmod 0660` will do: containers get nodes of their own, unless they are rootless");
  }
  if (!nodes.empty()) {
    diagnosis.ok_if_silent(fmt::format("{} nodes have the right numbers and their /dev/char links", nodes.size()));
  }
}

void check_udev_rules(const HostReport& host, Diagnosis& diagnosis) {
  const HostPaths& paths = host.paths;
  std::set<std::string> seen;
  // A file hides those of its name in later folders.
  for (const std::string& root : {paths.etc, host.run, paths.usr + "/local/lib", paths.usr + "/lib"}) {
    const std::string folder = root + "/udev/rules.d";
    for (const std::string& name : list_directory(folder)) {
      const std::string path = fmt::format("{}/{}", folder, name);
      if (!name.ends_with(".rules") || !seen.insert(name).second || access(path.c_str(), R_OK) != 0) continue;
      for (const unsigned line : open_rules_in(read_file(path, 16 * kMiB))) {
        diagnosis.add(Level::warning, fmt::format("{}, line {}, opens the GPU to every user of this host", path, line),
                      fmt::format("containers do not need that: set MODE=\"0660\" {}, then run `udevadm trigger`",
                                  root == paths.etc ? "there" : "in a copy in " + paths.etc + "/udev/rules.d"));
      }
    }
  }
  diagnosis.ok_if_silent("no rule opens the GPU to everyone");
}

void check_rootless(const HostReport& host, Diagnosis& diagnosis) {
  if (!host.allows_rootless()) return;
  for (const DeviceNode& node : host.nodes()) {
    const std::string path = host_path_of(node, host.paths);
    const auto status = status_of(path);
    if (!status || (status->st_mode & S_IWOTH) != 0) continue;
    const gid_t group = status->st_gid;
    const std::string unmapped =
        fmt::format("{} belongs to group {}, which is outside a rootless container's gid map", path, group);
    if (geteuid() == 0) {
      diagnosis.add(Level::note, unmapped + "; run `rocport doctor` as a user to check that user",
                    rootless_remedy(group));
    } else if (access(path.c_str(), R_OK | W_OK) != 0) {
      diagnosis.add(Level::warning, "you cannot open the GPU, so neither can your rootless containers: " + unmapped,
                    rootless_remedy(group));
    } else if (group_member(group) != 0 || getegid() == group) {
      diagnosis.add(Level::note, "you can open the GPU as a member of its group, but " + unmapped,
                    rootless_remedy(group));
    } else {
      continue;
    }
    return;
  }
  if (!host.node.inventory.gpus.empty()) {
    diagnosis.ok("the nodes' permissions need no group, so they hold in a rootless container");
  }
}

}  // namespace rocport::cli
