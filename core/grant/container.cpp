#include "core/grant/container.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {

std::string_view Container::variable(std::string_view name) const {
  const auto found = variables.find(name);
  return found == variables.end() ? std::string_view() : found->second;
}

std::string_view Container::annotation(std::string_view name) const {
  const auto found = annotations.find(name);
  return found == annotations.end() ? std::string_view() : found->second;
}

bool is_privileged(const Container& container) {
  bool everything = false;
  for (const DeviceRule& rule : container.rules) {
    everything = rule.allow && (everything || (rule.type == 'a' && !rule.major && !rule.minor && rule.read_write));
  }
  return everything;
}

bool has_exact_rule(const Container& container, const DeviceNode& node) {
  bool allowed = false;
  for (const DeviceRule& rule : container.rules) {
    if (rule.type == 'b' || rule.major.value_or(node.major) != node.major) continue;
    if (rule.minor.value_or(node.minor) != node.minor) continue;
    allowed = rule.allow && (allowed || (rule.major && rule.minor && rule.read_write));
  }
  return allowed;
}

bool is_build_step(const Container& container) {
  const std::string_view root = container.root_path;
  const std::string work_folder = base_name(parent_of(parent_of(root)));
  const bool by_buildah = root.ends_with("/mnt/rootfs") && number_after("buildah", work_folder);
  const bool by_buildkit = container.hostname == "buildkitsandbox" || contains(container.cgroups_path, "/buildkit/") ||
                           (root.ends_with("/rootfs") && work_folder == "executor");
  return by_buildah || by_buildkit;
}

void require_valid_id(std::string_view id) {
  const auto is_allowed = [](char letter) {
    return (letter > 0 && std::isalnum(letter) != 0) || contains("_+-.", {&letter, 1});
  };
  if (id.empty() || id.size() > 200 || id == "." || id == ".." || !std::ranges::all_of(id, is_allowed)) {
    fail("{} is not a container id; use up to 200 letters, digits and _+-.", quote(id));
  }
}

}  // namespace rocport::core
