#include "node/process_place.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::node {
namespace {

// The kubelet mounts each container's termination log from pods/UID/containers/NAME/. Only such mounts are kept.
std::string kubelet_mounts(std::string_view mountinfo) {
  std::string kept;
  while (!mountinfo.empty()) {
    const std::vector<std::string_view> fields = split(take_field(mountinfo, '\n'), ' ');
    const std::size_t pods = fields.size() > 3 ? fields[3].find("/pods/") : std::string_view::npos;
    if (pods == std::string_view::npos) continue;
    const std::string_view source = fields[3].substr(pods + 1);
    const std::vector<std::string_view> steps = split(source, '/');
    if (steps.size() == 5 && steps[2] == "containers") kept.append(source).append("\n");
  }
  return kept;
}

}  // namespace

ProcessPlace read_place(const HostPaths& paths, pid_t pid) {
  ProcessPlace place;
  try {
    place.cgroups = read_file(fmt::format("{}/{}/cgroup", paths.proc, pid), kMiB);
    const std::string mountinfo = read_file(fmt::format("{}/{}/mountinfo", paths.proc, pid), 4 * kMiB);
    place.mounts = kubelet_mounts(mountinfo);
    place.first_mount = mountinfo.substr(0, mountinfo.find(' '));
  } catch (const Error&) {
    // It has ended, or is in a pid namespace that we cannot see.
  }
  return place;
}

std::string_view first_pod_uid(std::string_view path) {
  for (std::size_t at = path.find("pod", 1); at != std::string_view::npos; at = path.find("pod", at + 1)) {
    const std::string_view uid = path.substr(at + 3, path.find_first_not_of("0123456789abcdef-_", at + 3) - at - 3);
    if (contains("/-", path.substr(at - 1, 1)) && uid.size() >= kShortestId) return uid;
  }
  return {};
}

std::string pod_uid_in(std::string_view path) {
  std::string uid(first_pod_uid(path));
  std::ranges::replace(uid, '_', '-');
  return uid;
}

}  // namespace rocport::node
