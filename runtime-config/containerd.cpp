#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "runtime-config/containerd_files.hpp"

namespace rocport::runtime_config {
namespace {

constexpr const char* kRuncType = "io.containerd.runc.v2";

// containerd 1.x forgets its own runtime as soon as a file defines another, so that file has to spell it out.
constexpr std::string_view kStockRunc = R"({"runtime_type": "io.containerd.runc.v2", "sandbox_mode": "podsandbox",
  "options": {"BinaryName": "", "CriuImagePath": "", "CriuPath": "", "CriuWorkPath": "", "IoGid": 0, "IoUid": 0,
    "NoNewKeyring": false, "NoPivotRoot": false, "Root": "", "ShimCgroup": "", "SystemdCgroup": false}})";

std::string default_in(const Json& cri) {
  const std::string_view name = text_member(member(cri, "containerd"), "default_runtime_name");
  return std::string(name.empty() ? "runc" : name);
}

bool is_runc_like(const Json& runtime) {
  const std::string_view type = text_member(runtime, "runtime_type");
  return type.empty() || type.starts_with("io.containerd.runc.");
}

bool kubelet_uses_systemd(const HostPaths& paths) {
  try {
    return YAML::Load(read_file(paths.var_lib + "/kubelet/config.yaml", kLargestConfig))["cgroupDriver"]
               .as<std::string>("") == "systemd";
  } catch (const std::runtime_error&) {
    return false;  // no kubelet, or one that could not start
  }
}

void add_to_file(Plan& plan, const std::string& file, const Json& keys) {
  const auto earlier = std::ranges::find(plan.patches, file, &FilePatch::file);
  if (earlier == plan.patches.end()) return plan.patches.push_back({file, form_of(Engine::containerd, file), keys});
  earlier->keys.update(keys, true);
}

// The runc that a Kubernetes distribution brings along, outside the standard folders.
std::string bundled_runc(const std::string& generator, const HostPaths& paths) {
  std::string runc = paths.var_lib + "/rancher/k3s/data/current/bin/runc";
  if (generator == "rke2") runc = paths.var_lib + "/rancher/rke2/bin/runc";
  if (generator == "k0s") runc = paths.var_lib + "/k0s/bin/runc";
  if (generator == "microk8s") runc = clean_path(paths.usr + "/../snap/microk8s/current/bin/runc");
  return !generator.empty() && status_of(runc) ? runc : "";
}

// Our keys for one kind of table, whose keys in force are `cri`.
class ContainerdPlanner {
 public:
  ContainerdPlanner(const ConfigureRequest& request, const ContainerdFiles& files, Json cri, Plan& plan)
      : request_(request), files_(files), cri_(std::move(cri)), plan_(plan) {
    choose_model();
  }

  void add_patches() {
    if (!files_.generator_input.empty()) return edit_generator_input();
    if (files_.version >= 3) return edit_merged_files();
    edit_replacing_files();
  }

  RuntimeWish wish(const HostPaths& paths) const {
    if (model_ == kRuntimeName) return {};
    const std::string named(text_member(model_options(), "BinaryName"));
    const std::string bundled = bundled_runc(files_.generator, paths);
    if (!named.empty()) return wish_for(request_, named, false);
    return wish_for(request_, bundled.empty() ? "runc" : bundled, true);
  }

  bool uses_systemd() const { return member(model_options(), "SystemdCgroup") == true; }

 private:
  const Json& model_options() const { return member(member(runtimes_in(cri_), model_), "options"); }

  // The runtime whose options ours copies.
  void choose_model() {
    model_ = default_in(cri_);
    // Ours is the default, but its table is lost or hidden.
    if (model_ == kRuntimeName && !runtimes_in(cri_).contains(model_)) model_ = "runc";
    if (model_ != "runc" && !runtimes_in(cri_).contains(model_)) {
      fail("{}: default_runtime_name is {}, but no such runtime is defined; correct that first",
           printable(request_.config), quote(model_));
    }
    if (!is_runc_like(member(runtimes_in(cri_), model_))) {
      if (request_.make_default) {
        fail("{}: the default runtime {} is not of type {}, so rocport cannot call it; leave out --default",
             printable(request_.config), quote(model_), kRuncType);
      }
      model_ = "runc";
    }
  }

  // Our keys of the CRI table, given the keys that are in force.
  Json keys_for(const Json& cri) const {
    const Json& model = member(runtimes_in(cri), model_);
    const Json& ours = member(runtimes_in(cri), kRuntimeName);
    Json runtime = model.is_object() ? model : Json::object();
    runtime["runtime_type"] = kRuncType;
    runtime["pod_annotations"] = append_unique(
        append_unique(strings_of(member(ours, "pod_annotations")), strings_of(member(model, "pod_annotations"))),
        {"rocport.*"});
    runtime.merge_patch({{"options", {{"BinaryName", request_.shim}}}});
    // The kubelet asks containerd 2 for the default's driver, so ours must never have another.
    const bool is_stock = !runtimes_in(cri_).contains(model_);
    if (is_stock || member(ours, "options").contains("SystemdCgroup")) {
      runtime["options"]["SystemdCgroup"] = uses_systemd();
    }
    Json keys;
    // From version 3 it is on unless turned off, and the key is on its way out.
    if (files_.version < 3 || member(cri, "enable_cdi") == false) keys["enable_cdi"] = true;
    if (request_.make_default) keys["containerd"]["default_runtime_name"] = kRuntimeName;
    keys["containerd"]["runtimes"][kRuntimeName] = runtime;
    return keys;
  }

  void add_patch(const CriLayer& layer, const Json& keys, bool needs_version) {
    Json patch;
    if (needs_version) patch["version"] = files_.version;
    patch["plugins"][layer.plugin] = keys;
    add_to_file(plan_, layer.file, patch);
  }

  // Only containerd 2 reads these, and it merges by key: the root will do unless an import has the last word.
  void edit_merged_files() {
    const Json keys = keys_for(cri_);
    const auto home = std::find_if(files_.layers.rbegin(), files_.layers.rend() - 1,
                                   [&](const CriLayer& layer) { return overrides(layer.keys, keys); });
    add_patch(*home, keys, false);
  }

  // Where another file has a runc, options here would outrank its own in containerd 2.
  Json stock_runc() const {
    Json runc = parse_json(kStockRunc, "");
    if (runtimes_in(cri_).contains("runc")) runc.erase("options");
    if (member(runtimes_in(cri_), "runc").contains("sandbox_mode")) runc.erase("sandbox_mode");
    return runc;
  }

  // containerd 1.x takes the whole CRI table from the last file that has one, where 2.x merges them all. Our runtime
  // follows its model file by file, which is right for both.
  void edit_replacing_files() {
    const CriLayer& root = files_.layers.front();
    const CriLayer& last = *std::find_if(files_.layers.rbegin(), files_.layers.rend() - 1,
                                         [](const CriLayer& layer) { return layer.has_table; });
    if (default_in(last.keys) != default_in(cri_)) {
      fail(
          "the default runtime is {} to containerd 2 but runc to containerd 1, where {} replaces the whole CRI table; "
          "set default_runtime_name in that file",
          quote(default_in(cri_)), printable(last.file));
    }
    for (const CriLayer& layer : files_.layers) {
      if (&layer != &last && (&layer != &root || !root.has_table) && !runtimes_in(layer.keys).contains(model_)) {
        continue;
      }
      Json keys = keys_for(layer.keys);
      const Json& defined = runtimes_in(layer.keys);
      if (defined.empty() || (default_in(layer.keys) == "runc" && !defined.contains("runc"))) {
        keys["containerd"]["runtimes"]["runc"] = stock_runc();
      }
      add_patch(layer, keys, files_.lacks_version);
    }
  }

  void edit_generator_input() {
    const CriLayer& input = *std::ranges::find(files_.layers, files_.generator_input, &Layer::file);
    Json keys = keys_for(cri_);
    if (form_of(Engine::containerd, input.file) != FileForm::go_template) {
      for (const CriLayer* later = &input + 1; later <= &files_.layers.back(); ++later) {
        if (overrides(later->keys, keys)) fail_overridden(later->file, input.file);
      }
      const std::string& plugin = files_.layers.front().plugin;
      add_patch({{input.file}, plugin}, keys, true);
      // From before the distribution's upgrade to containerd 2.
      if (input.plugin != plugin) add_patch(input, nullptr, false);
      return;
    }
    // TOML lets no table be opened twice, and the base template opens those that hold these two keys.
    if (request_.make_default && model_ != kRuntimeName) {
      fail("{} cannot change the default runtime of {}; leave out --default and use a RuntimeClass",
           printable(input.file), files_.generator);
    }
    if (keys.erase("enable_cdi") != 0 && member(cri_, "enable_cdi") != true) {
      plan_.notes.push_back(
          fmt::format("CDI stays off, since a template cannot set enable_cdi over its base; a {} "
                      "with containerd 2 has it on",
                      files_.generator));
    }
    keys["containerd"].erase("default_runtime_name");
    add_patch(input, keys, false);
  }

  const ConfigureRequest& request_;
  const ContainerdFiles& files_;
  const Json cri_;
  Plan& plan_;
  std::string model_;
};

// Runtimes in the newer table would hide all those of the older, so ours goes there only if they are hidden already.
// An older table that we added would replace the whole newer one in containerd 2.0.0 and 2.0.1.
bool takes_newer_table(const ContainerdFiles& files) {
  return runtimes_in(merged_tables(files.newer_layers)).is_object() ||
         (!files.newer_layers.empty() && std::ranges::none_of(files.layers, &CriLayer::has_table));
}

// Where our runtime is in the older table, single keys of the newer one can still outrank ours.
void correct_newer_keys(Plan& plan, const ConfigureRequest& request, const ContainerdFiles& files) {
  for (const CriLayer& layer : files.newer_layers) {
    Json keys;
    if (member(layer.keys, "enable_cdi") == false) keys["enable_cdi"] = true;
    if (request.make_default && member(layer.keys, "containerd").contains("default_runtime_name")) {
      keys["containerd"]["default_runtime_name"] = kRuntimeName;
    }
    if (!keys.is_null()) add_to_file(plan, layer.file, {{"plugins", {{layer.plugin, keys}}}});
  }
}

void add_containerd_notes(Plan& plan, const ContainerdFiles& files) {
  if (files.version == 1) {
    plan.notes.emplace_back("the file is of version 1, whose CRI table containerd 2.1 ignores; 1.x reads it");
  }
  if (files.cri_disabled) {
    plan.notes.emplace_back("disabled_plugins turns the CRI plugin off, so none of this applies until it is on");
  }
  if (files.generator != "k0s") return;
  plan.notes.emplace_back("k0s restarts containerd by itself, a few seconds after a drop-in changes");
  if (files.version < 3) {
    plan.notes.emplace_back(
        "k0s 1.36 does not start with a drop-in of version 2: run `rocport configure containerd --remove` before that "
        "upgrade, and configure again after it");
  }
}

}  // namespace

Plan plan_containerd(const ConfigureRequest& request, const ShimFacts& shim, const HostPaths& paths) {
  const ContainerdFiles files = read_containerd_files(request.config);
  const bool is_newer = takes_newer_table(files);
  const ContainerdFiles newer{.version = 3, .layers = files.newer_layers, .generator = files.generator};
  Plan plan;
  ContainerdPlanner planner(request, is_newer ? newer : files, files.effective_cri(), plan);
  planner.add_patches();
  if (!is_newer) {
    correct_newer_keys(plan, request, files);
  } else if (const Json older = merged_tables(files.layers); !runtimes_in(older).empty()) {
    // These files are meant for containerd 1 as well.
    ContainerdPlanner(request, files, older, plan).add_patches();
  }
  plan.runtime = choose_runtime(planner.wish(paths), shim);
  if (runtimes_in(files.effective_cri()).empty()) {
    plan.notes.emplace_back("SystemdCgroup = false for rocport, as for containerd's built-in runtime");
  }
  if (!planner.uses_systemd() && kubelet_uses_systemd(paths)) {
    plan.notes.emplace_back(
        "the kubelet's config.yaml says cgroupDriver: systemd, but containerd's default runtime has SystemdCgroup "
        "off, and so has rocport; if you turn it on, do so for both");
  }
  add_containerd_notes(plan, files);
  return plan;
}

EngineView view_containerd(const std::string& config) {
  const ContainerdFiles files = read_containerd_files(config);
  const int version = takes_newer_table(files) ? 3 : files.version;
  EngineView view{.config = config, .config_version = files.lacks_version ? 0 : version};
  Json cri = files.effective_cri();
  const bool may_be_containerd_1 = files.version < 3 && files.generator_input.empty() && files.newer_layers.empty();
  for (const CriLayer& layer : files.layers) {
    if (status_of(layer.file)) view.files.push_back(layer.file);
    // The stricter reading.
    if (layer.has_table && may_be_containerd_1) cri = layer.keys;
  }
  view.shim = text_member(member(member(runtimes_in(cri), kRuntimeName), "options"), "BinaryName");
  view.default_runtime = text_member(member(cri, "containerd"), "default_runtime_name");
  view.cdi = flag_of(member(cri, "enable_cdi"));
  view.cdi_folders = strings_of(member(cri, "cdi_spec_dirs"));
  view.cri_disabled = files.cri_disabled;
  return view;
}

}  // namespace rocport::runtime_config
