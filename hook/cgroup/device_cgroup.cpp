#include "hook/cgroup/device_cgroup.hpp"

#include <linux/magic.h>

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/root.hpp"
#include "core/sys/text.hpp"
#include "hook/cgroup/device_filter.hpp"

namespace rocport::hook {
namespace {

// From /proc/PID/cgroup. The unified hierarchy is the line with no controller.
std::string cgroup_path(std::string_view listing, std::string_view controller) {
  while (!listing.empty()) {
    std::string_view line = take_field(listing, '\n');
    take_field(line, ':');
    if (std::ranges::count(split(take_field(line, ':'), ','), controller) != 0) return std::string(line);
  }
  fail("the container is in no device cgroup that rocport can find");
}

Fd open_cgroup(const Fd& hierarchy, const std::string& path, long magic) {
  const Fd found = find_below(hierarchy, "." + path);
  if (!found) fail_errno("cannot open the container's cgroup {}", quote(path));
  if (!is_on_file_system(found, magic)) fail("{} is an ordinary folder, not the container's cgroup", quote(path));
  return open_file(".", O_RDONLY | O_DIRECTORY, found.get());
}

// The path from /proc is relative to our cgroup namespace, which need not be where the hierarchy is mounted from.
void require_member(const Fd& cgroup, pid_t pid, const std::string& path) {
  const std::string members = read_all(open_file("cgroup.procs", O_RDONLY, cgroup.get()).get(), kMiB, "cgroup.procs");
  if (std::ranges::count(split(members, '\n'), std::to_string(pid)) == 0) {
    fail("the cgroup {} does not hold the container's process {}", quote(path), pid);
  }
}

void write_device_rules(const Fd& cgroup, const std::vector<DeviceNode>& nodes) {
  const Fd rules = open_file("devices.allow", O_WRONLY, cgroup.get());
  for (const DeviceNode& node : nodes) {
    write_all(rules.get(), fmt::format("c {}:{} rw", node.major, node.minor), "the container's devices.allow");
  }
}

}  // namespace

std::vector<std::string> cgroups_of_container(std::string_view container_cgroup, std::string_view own_cgroup,
                                              std::string_view container_id) {
  if (is_within(own_cgroup, container_cgroup)) return {};
  const std::string scope = parent_of(container_cgroup);
  if (scope.ends_with(".scope") && contains(base_name(scope), container_id) && !is_within(own_cgroup, scope)) {
    return {scope, std::string(container_cgroup)};
  }
  return {std::string(container_cgroup)};
}

void allow_devices(const HostPaths& paths, const ContainerProcess& process, std::string_view container_id,
                   const std::vector<DeviceNode>& nodes) {
  Fd hierarchy = open_file(paths.sys + "/fs/cgroup", O_PATH | O_DIRECTORY);
  const bool unified = is_on_file_system(hierarchy, CGROUP2_SUPER_MAGIC);
  if (!unified) hierarchy = open_file(paths.sys + "/fs/cgroup/devices", O_PATH | O_DIRECTORY);
  const std::string_view controller = unified ? "" : "devices";
  const long magic = unified ? CGROUP2_SUPER_MAGIC : CGROUP_SUPER_MAGIC;

  const std::string leaf = cgroup_path(process.read("cgroup"), controller);
  const std::string own = cgroup_path(read_file(paths.proc + "/self/cgroup", kMiB), controller);
  require_member(open_cgroup(hierarchy, leaf, magic), process.pid(), leaf);
  for (const std::string& path : cgroups_of_container(leaf, own, container_id)) {
    (unified ? extend_device_filters : write_device_rules)(open_cgroup(hierarchy, path, magic), nodes);
  }
}

}  // namespace rocport::hook
