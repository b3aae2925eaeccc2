#include "core/grant/pod.hpp"

#include <algorithm>

#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

bool is_hexadecimal(std::string_view text, std::size_t shortest, std::size_t longest) {
  return text.size() >= shortest && text.size() <= longest &&
         text.find_first_not_of("0123456789abcdef-") == std::string_view::npos;
}

bool looks_like_pod_uid(std::string_view text) {
  return is_hexadecimal(text, 32, 36);
}

// Below pods/UID: the hosts file, a termination log, or a volume of one of Kubernetes' own kinds.
bool is_made_by_kubelet(std::string_view path) {
  const std::vector<std::string_view> parts = split(path, '/');
  return path == "etc-hosts" || path.starts_with("volumes/kubernetes.io~") ||
         (parts.size() == 3 && parts[0] == "containers" && is_hexadecimal(parts[2], 8, 8));
}

// The kubelet's folder can be anywhere.
std::string_view uid_in_mounts(const Container& container) {
  constexpr std::string_view pods = "/pods/";
  for (const SpecMount& mount : container.mounts) {
    const std::string_view source = mount.source;
    for (std::size_t at = source.find(pods); at != std::string_view::npos; at = source.find(pods, at + 1)) {
      std::string_view rest = source.substr(at + pods.size());
      const std::string_view uid = take_field(rest, '/');
      if (looks_like_pod_uid(uid) && is_made_by_kubelet(rest)) return uid;
    }
  }
  return {};
}

// /kubepods/burstable/pod<uid>/<id>, or kubepods-burstable-pod<uid with underscores>.slice:cri-containerd:<id>
std::optional<std::string> uid_in_cgroup(std::string_view path) {
  const std::size_t pods = path.find("kubepods");
  if (pods == std::string_view::npos) return std::nullopt;
  const std::size_t at = path.rfind("pod");
  if (at < pods + 8 || !contains("/-", path.substr(at - 1, 1))) return std::nullopt;
  std::string uid(path.substr(at + 3, path.find_first_of("/.:", at) - at - 3));
  std::ranges::replace(uid, '_', '-');
  return uid;
}

bool has_cri_annotation(const Container& container) {
  return container.annotations.contains("io.kubernetes.cri.container-type") ||
         container.annotations.contains("io.kubernetes.pod.uid");
}

}  // namespace

bool is_kubernetes(const Container& container) {
  return has_cri_annotation(container) || uid_in_cgroup(container.cgroups_path) || !uid_in_mounts(container).empty();
}

std::string pod_uid_of(const Container& container) {
  if (auto uid = uid_in_cgroup(container.cgroups_path); uid && looks_like_pod_uid(*uid)) return std::move(*uid);
  return std::string(has_cri_annotation(container) ? uid_in_mounts(container) : "");
}

}  // namespace rocport::core
