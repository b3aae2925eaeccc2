#include "runtime-config/containerd_files.hpp"

#include <glob.h>

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "runtime-config/document.hpp"

namespace rocport::runtime_config {
namespace {

constexpr int kNewestVersion = 4;
constexpr std::size_t kMostImports = 1024;
constexpr const char* kOldTemplate = "/config.toml.tmpl";
constexpr const char* kNewTemplate = "/config-v3.toml.tmpl";
constexpr const char* kMicroK8sTemplate = "containerd-template.toml";

std::string cri_plugin(int version) {
  if (version == 1) return "cri";
  return version == 2 ? "io.containerd.grpc.v1.cri" : "io.containerd.cri.v1.runtime";
}

std::optional<int> declared_version(const Layer& layer) {
  const Json& version = member(layer.keys, "version");
  if (version.is_null()) return std::nullopt;
  if (whole_number<int>(version).value_or(0) < 1 || version > kNewestVersion) {
    fail("{} has version = {}; rocport knows the numbers 1 to {}", printable(layer.file), printable(dump_json(version)),
         kNewestVersion);
  }
  return version.get<int>();
}

bool takes_any_version(const Layer& root) {
  constexpr std::array telling = {"version", "plugins", "disabled_plugins", "required_plugins", "imports"};
  return std::ranges::all_of(telling, [&](const char* key) { return member(root.keys, key).empty(); });
}

int version_of_root(const Layer& root) {
  if (const std::optional<int> version = declared_version(root)) return *version;
  for (const int later : {3, 2}) {
    if (!member(root.keys, "plugins").contains(cri_plugin(later))) continue;
    fail("{} has no version, which means 1, but has a table of version {}; add version = {} at its top",
         printable(root.file), later, later);
  }
  return takes_any_version(root) ? 2 : 1;
}

CriLayer cri_layer(const Layer& layer, int version) {
  const Json& table = member(member(layer.keys, "plugins"), cri_plugin(version));
  return {{layer.file, table.is_object() ? table : Json::object()}, cri_plugin(version), table.is_object()};
}

// As MicroK8s does, but with the paths that outlive an update of the snap.
std::string without_placeholders(std::string text, const std::string& file) {
  const std::vector<std::pair<std::string_view, std::string>> values = {{"${RUNTIME}", "runc"},
                                                                        {"${RUNTIME_TYPE}", "io.containerd.runc.v2"},
                                                                        {"${SNAP}", "/snap/microk8s/current"},
                                                                        {"${SNAP_DATA}", parent_of(parent_of(file))}};
  for (const auto& [name, value] : values) {
    for (std::size_t at = text.find(name); at != std::string::npos; at = text.find(name, at + value.size())) {
      text.replace(at, name.size(), value);
    }
  }
  return text;
}

std::vector<std::string> import_patterns(const Layer& layer) {
  std::vector<std::string> patterns = strings_of(member(layer.keys, "imports"));
  for (std::string& pattern : patterns) {
    pattern = clean_path(pattern.starts_with('/') ? pattern : fmt::format("{}/{}", parent_of(layer.file), pattern));
  }
  return patterns;
}

std::vector<std::string> files_matching(const std::string& pattern) {
  if (!contains(pattern, "*")) return {pattern};
  glob_t found{};
  std::vector<std::string> files;
  if (glob(pattern.c_str(), GLOB_PERIOD | GLOB_MARK, nullptr, &found) == 0) {
    files.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
  std::erase_if(files, [](const std::string& file) { return file.ends_with('/'); });
  return files;
}

// Breadth first, and each file once.
std::vector<Layer> with_imports(const Layer& root) {
  std::vector<Layer> layers = {root};
  for (std::size_t next = 0; next < layers.size(); ++next) {
    for (const std::string& pattern : import_patterns(layers[next])) {
      for (const std::string& file : files_matching(pattern)) {
        if (std::ranges::count(layers, file, &Layer::file) != 0) continue;
        if (layers.size() > kMostImports) fail("{} imports over {} files", printable(root.file), kMostImports);
        layers.push_back(read_layer(FileForm::toml, file));
      }
    }
  }
  return layers;
}

std::string input_of(const ContainerdFiles& files, const Layer& root) {
  const std::string folder = parent_of(root.file);
  if (files.generator == "k0s") return folder + "/containerd.d/rocport.toml";
  if (files.version < 3) return folder + kOldTemplate;
  // A drop-in can set more than a template, and is safe where containerd merges by key.
  for (const std::string& pattern : import_patterns(root)) {
    const std::string drop_ins = parent_of(pattern);
    if (base_name(pattern) == "*.toml" && !contains(drop_ins, "*")) return drop_ins + "/rocport.toml";
  }
  if (status_of(folder + kOldTemplate) && !status_of(folder + kNewTemplate)) {
    fail("{} was not made from {}, which a newer template would outrank; restart {} first", printable(root.file),
         printable(folder + kOldTemplate), files.generator);
  }
  return folder + kNewTemplate;
}

}  // namespace

Json merged_tables(const std::vector<CriLayer>& layers) {
  return merged({layers.begin(), layers.end()});
}

const Json& runtimes_in(const Json& cri) {
  return member(member(cri, "containerd"), "runtimes");
}

Json ContainerdFiles::effective_cri() const {
  Json cri = merged_tables(layers);
  const Json newer = merged_tables(newer_layers);
  // The runtimes of the two are not merged.
  if (runtimes_in(newer).is_object() && runtimes_in(cri).is_object()) cri["containerd"].erase("runtimes");
  if (!newer.empty()) cri.merge_patch(newer);
  return cri;
}

std::string microk8s_template(const HostPaths& paths) {
  return clean_path(fmt::format("{}/../snap/microk8s/current/args/{}", paths.var_lib, kMicroK8sTemplate));
}

std::string editable_root(const std::string& config) {
  const std::string source = fmt::format("{}/{}", parent_of(config), kMicroK8sTemplate);
  return base_name(config) == "containerd.toml" && status_of(source) ? source : config;
}

ContainerdFiles read_containerd_files(const std::string& config) {
  const bool is_template = form_of(Engine::containerd, config) == FileForm::go_template;
  const std::string root_file = is_template ? parent_of(config) + "/config.toml" : editable_root(config);
  const std::string generator = generator_of(config);
  std::string text = read_file_if_present(root_file, kLargestConfig).value_or("");
  if (generator == "microk8s") text = without_placeholders(text, root_file);
  if (trim(text).starts_with("{{")) {
    fail("{} is a Go template; k3s and RKE2 want it named config.toml.tmpl or config-v3.toml.tmpl",
         printable(root_file));
  }
  const Layer root{root_file, parse_document(Syntax::toml, text, root_file)};

  ContainerdFiles files{
      .version = version_of_root(root), .lacks_version = takes_any_version(root), .generator = generator};
  if (is_template) {
    const bool third = base_name(config).starts_with("config-v3");
    if (files.lacks_version && third) files.version = 3;
    if (third != (files.version >= 3)) {
      fail("{} is of version {}, so {} does not make it from {}; name that file instead", printable(root_file),
           files.version, files.generator, printable(config));
    }
    files.generator_input = config;
  } else if (!generator.empty() && generator != "microk8s") {
    if (files.lacks_version && status_of(parent_of(config) + kNewTemplate)) files.version = 3;
    files.generator_input = input_of(files, root);
  }

  for (const Layer& layer : with_imports(root)) {
    const int version = declared_version(layer).value_or(files.version);
    // containerd 2.0 to 2.2 then drop the root's CRI settings in silence, and 2.3 does not start.
    if (version > files.version && cri_plugin(version) != cri_plugin(files.version)) {
      fail("{} is of version {} but imports {} of version {}; give both the same version", printable(root_file),
           files.version, printable(layer.file), version);
    }
    files.layers.push_back(cri_layer(layer, version));
    if (files.version == 2 && files.generator_input.empty()) files.newer_layers.push_back(cri_layer(layer, 3));
    for (const std::string& plugin : strings_of(member(layer.keys, "disabled_plugins"))) {
      if (plugin == cri_plugin(1) || plugin == cri_plugin(2) || plugin == cri_plugin(3)) files.cri_disabled = true;
    }
  }
  if (std::ranges::none_of(files.newer_layers, &CriLayer::has_table)) files.newer_layers.clear();
  // The root shows what is in these only after the generator's next start.
  const std::string& input = files.generator_input;
  if (!input.empty() && std::ranges::count(files.layers, input, &Layer::file) == 0) {
    files.layers.push_back(cri_layer(read_layer(form_of(Engine::containerd, input), input), files.version));
  }
  return files;
}

std::string generator_of(const std::string& config) {
  if (base_name(editable_root(config)) == kMicroK8sTemplate) return "microk8s";
  const std::string heading = read_attribute(config).value_or("").substr(0, 200);
  if (contains(heading, "# k0s_managed=true")) return "k0s";
  for (const char* name : {"rke2", "k3s"}) {
    if (contains(heading, fmt::format("# File generated by {}", name)) ||
        parent_of(config).ends_with(fmt::format("/{}/agent/etc/containerd", name))) {
      return name;
    }
  }
  const std::string folder = parent_of(config);
  const bool has_template =
      base_name(config) == "config.toml" && (status_of(folder + kOldTemplate) || status_of(folder + kNewTemplate));
  return has_template || form_of(Engine::containerd, config) == FileForm::go_template ? "k3s" : "";
}

}  // namespace rocport::runtime_config
