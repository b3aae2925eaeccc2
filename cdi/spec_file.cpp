#include "cdi/spec_file.hpp"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>

#include "cdi/spec.hpp"
#include "core/grant/edits.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::cdi {
namespace {

constexpr std::size_t kLargestCdiSpec = 16 * kMiB;

// Aliases let a small YAML file stand for a huge or endless one, so the walk has a budget.
std::string canonical_text(const YAML::Node& node, int depth, std::ptrdiff_t& budget) {
  constexpr int deepest = 64;
  constexpr int cost_of_a_node = 16;
  budget -= cost_of_a_node + (node.IsScalar() ? std::ssize(node.Scalar()) : 0);
  if (budget < 0 || depth > deepest) fail("it is too large or nests too deep");
  if (node.IsScalar()) {
    // "!" marks quotes, and engines refuse a number that has them.
    const bool is_number = node.Tag() != "!" && parse_number(node.Scalar());
    return fmt::format("{}{}{}", node.Scalar().size(), is_number ? '#' : ':', node.Scalar());
  }
  std::vector<std::string> parts;
  for (const auto& item : node) {
    parts.push_back(node.IsMap()
                        ? canonical_text(item.first, depth + 1, budget) + canonical_text(item.second, depth + 1, budget)
                        : canonical_text(item, depth + 1, budget));
  }
  if (node.IsMap()) std::ranges::sort(parts);
  return "(" + join(parts, ",") + ")";
}

// Indexing throws or asserts on a node of another shape.
YAML::Node field_of(const YAML::Node& node, const char* key) {
  return node.IsMap() && node[key] ? node[key] : YAML::Node();
}

std::string text_of(const YAML::Node& node, const char* key) {
  return field_of(node, key).Scalar();
}

std::vector<YAML::Node> items_of(const YAML::Node& node, const char* key) {
  const YAML::Node list = field_of(node, key);
  return list.IsSequence() ? list.as<std::vector<YAML::Node>>() : std::vector<YAML::Node>();
}

// Returns the nodes of a spec's or a device's edits.
std::vector<std::string> read_edits(const YAML::Node& owner, std::set<std::string>& host_paths) {
  const YAML::Node edits = field_of(owner, "containerEdits");
  std::vector<std::string> nodes;
  for (const YAML::Node& node : items_of(edits, "deviceNodes")) {
    const std::string host_path = text_of(node, "hostPath");
    nodes.push_back(host_path.empty() ? text_of(node, "path") : host_path);
  }
  host_paths.insert(nodes.begin(), nodes.end());
  for (const YAML::Node& hook : items_of(edits, "hooks")) host_paths.insert(text_of(hook, "path"));
  for (const YAML::Node& mount : items_of(edits, "mounts")) host_paths.insert(text_of(mount, "hostPath"));
  return nodes;
}

SpecFile describe_spec(const YAML::Node& root, const std::string& path) {
  std::ptrdiff_t budget = kLargestCdiSpec;
  SpecFile file{.path = path, .kind = text_of(root, "kind"), .content = canonical_text(root, 0, budget)};
  if (file.kind.empty()) fail("it has no kind");
  std::set<std::string> host_paths;
  read_edits(root, host_paths);
  for (const YAML::Node& device : items_of(root, "devices")) {
    file.devices.push_back({text_of(device, "name"), read_edits(device, host_paths)});
  }
  for (const std::string& host_path : host_paths) {
    if (host_path.starts_with('/')) file.host_paths.push_back(host_path);
    if (base_name(host_path) == kHookProgram) file.calls_our_hook = true;
  }
  // hook_path may give the program another name.
  for (const YAML::Node& hook : items_of(field_of(root, "containerEdits"), "hooks")) {
    const std::vector<YAML::Node> arguments = items_of(hook, "args");
    if (!arguments.empty() && arguments.front().Scalar() == kHookProgram) file.calls_our_hook = true;
  }
  return file;
}

}  // namespace

const CdiDevice* SpecFile::find(std::string_view name) const {
  const auto found = std::ranges::find(devices, name, &CdiDevice::name);
  return found == devices.end() ? nullptr : &*found;
}

std::vector<std::string> standard_cdi_folders() {
  return {"/etc/cdi", parent_of(kDefaultCdiSpec)};
}

SpecFile parse_spec_file(const std::string& text, const std::string& path) {
  std::string reason;
  try {
    return describe_spec(YAML::Load(text), path);
  } catch (const YAML::Exception& error) {
    reason = fmt::format("{} at line {}, column {}", printable(error.msg), error.mark.line + 1, error.mark.column + 1);
  } catch (const Error& error) {
    reason = error.what();
  }
  return {.path = path, .error = fmt::format("{} is not a CDI spec: {}", printable(path), reason)};
}

SpecFile read_spec_file(const std::string& path) {
  try {
    return parse_spec_file(read_file(path, kLargestCdiSpec), path);
  } catch (const Error& error) {
    return {.path = path, .error = error.what()};
  }
}

std::vector<SpecFile> read_spec_files(const std::vector<std::string>& folders) {
  std::vector<SpecFile> files;
  for (const std::string& folder : folders) {
    for (const std::string& name : list_directory(folder)) {
      const std::string path = fmt::format("{}/{}", folder, name);
      const auto status = status_of(path);
      if (!(name.ends_with(".json") || name.ends_with(".yaml")) || !status || !S_ISREG(status->st_mode)) continue;
      try {
        const std::string text = read_file(path, kLargestCdiSpec);
        SpecFile file = parse_spec_file(text, path);
        if (file.error.empty() ? file.kind == kCdiKind : contains(text, kCdiKind)) files.push_back(std::move(file));
      } catch (const Error& error) {
        // Whose it is cannot be told.
        files.push_back({.path = path, .error = error.what()});
      }
    }
  }
  return files;
}

std::vector<const SpecFile*> definers_of(std::string_view name, const std::vector<SpecFile>& files) {
  std::vector<const SpecFile*> definers;
  for (const SpecFile& file : files) {
    if (file.find(name) == nullptr) continue;
    if (!definers.empty() && parent_of(definers.back()->path) != parent_of(file.path)) definers.clear();
    definers.push_back(&file);
  }
  return definers;
}

std::string installed_cdi_spec() {
  std::string path(kDefaultCdiSpec);
  if (status_of(path)) return path;
  for (const SpecFile& file : read_spec_files(standard_cdi_folders())) {
    if (file.calls_our_hook) path = file.path;
  }
  return path;
}

bool has_installed_spec() {
  return status_of(installed_cdi_spec()).has_value();
}

}  // namespace rocport::cdi
