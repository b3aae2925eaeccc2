#include "agent/overrun/pod_container.hpp"

#include <algorithm>
#include <set>

#include "core/sys/text.hpp"

namespace rocport::agent {
namespace {

// The id follows the pod as "/ID", ".slice/cri-containerd-ID.scope" or ".slice:cri-containerd:ID".
std::string_view up_to_container(std::string_view path) {
  const std::string_view uid = node::first_pod_uid(path);
  if (uid.empty()) return {};
  std::size_t steps = 0;
  for (std::size_t at = uid.data() + uid.size() - path.data(); at < path.size() && steps < 2; ++at) {
    const std::size_t digits = std::min(path.find_first_not_of("0123456789abcdef", at), path.size()) - at;
    if (digits >= node::kShortestId) return path.substr(0, path.find('/', at));
    if (path[at] == '/') ++steps;
  }
  return {};
}

}  // namespace

std::string container_cgroup_of(std::string_view cgroups) {
  while (!cgroups.empty()) {
    const std::string_view cgroup = up_to_container(take_field(cgroups, '\n'));
    if (!cgroup.empty()) return std::string(cgroup);
  }
  return "";
}

std::optional<PodContainer> pod_container_of(const node::ProcessPlace& place) {
  PodContainer container{container_cgroup_of(place.cgroups)};
  container.pod_uid = node::pod_uid_in(container.cgroup);
  std::set<std::string_view> names;
  for (const std::string_view mount : split(place.mounts, '\n')) {
    // pods/UID/containers/NAME/FILE
    const std::vector<std::string_view> steps = split(mount, '/');
    if (steps.size() == 5 && steps[1] == container.pod_uid) names.insert(steps[3]);
  }
  if (container.cgroup.empty() || names.size() != 1) return std::nullopt;
  container.name = *names.begin();
  return container;
}

}  // namespace rocport::agent
