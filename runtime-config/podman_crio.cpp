// Podman and CRI-O share their hooks.d code, and both read a main file and then a folder of drop-ins.
#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"
#include "runtime-config/plan.hpp"

namespace rocport::runtime_config {
namespace {

// An engine's files, each cut down to the table with runtimes and hooks: [engine] or [crio.runtime].
struct DropIns {
  std::vector<Layer> layers;
  // The one that gets our keys; it is among the layers even if it is missing.
  std::string ours;
};

void add_drop_ins(std::vector<std::string>& files, const std::string& folder, const std::string& ours, Engine engine) {
  std::vector<std::string> names = list_directory(folder);
  if (parent_of(ours) == folder) names = append_unique(names, {base_name(ours)});
  std::ranges::sort(names);
  for (const std::string& name : names) {
    const std::string path = fmt::format("{}/{}", folder, name);
    const std::optional<struct stat> status = status_of(path);
    if (status && S_ISDIR(status->st_mode)) {
      if (engine == Engine::crio && !read_link(path)) add_drop_ins(files, path, ours, engine);
    } else if (engine == Engine::crio || name.ends_with(".conf")) {
      files.push_back(path);
    }
  }
}

DropIns read_drop_ins(Engine engine, const std::string& ours, const HostPaths& paths) {
  std::vector<std::string> files;
  if (engine == Engine::podman) files.push_back(paths.usr + "/share/containers/containers.conf");
  // FILE.d holds the drop-ins of FILE, whichever of the two `ours` is.
  const std::string folder = parent_of(ours);
  const std::string main = folder.ends_with(".d") ? folder.substr(0, folder.size() - 2) : ours;
  files = append_unique(files, {main});
  add_drop_ins(files, main + ".d", ours, engine);
  if (std::ranges::count(files, ours) == 0) {
    fail("Podman would not read {}: its name must end in .conf", printable(ours));
  }

  DropIns found{.ours = ours};
  for (const std::string& file : files) {
    const Json keys = read_layer(FileKind::toml, file).keys;
    const Json& table = engine == Engine::podman ? member(keys, "engine") : member(member(keys, "crio"), "runtime");
    found.layers.push_back({file, table.is_object() ? table : Json::object()});
  }
  return found;
}

std::vector<std::string> hook_folders(const std::vector<Layer>& layers, const HostPaths& paths) {
  std::vector<std::string> folders = {paths.usr + "/share/containers/oci/hooks.d"};
  for (const Layer& layer : layers) {
    const Json& list = member(layer.keys, "hooks_dir");
    if (!list.is_array()) continue;
    // Podman's {append = true} in the list.
    const bool appends =
        std::any_of(list.begin(), list.end(), [](const Json& item) { return member(item, "append") == true; });
    if (!appends) folders.clear();
    for (const std::string& folder : strings_of(list)) folders = append_unique(folders, {clean_path(folder)});
  }
  return folders;
}

FilePatch hook_patch(const std::string& file, const std::string& program) {
  Json keys;
  keys["version"] = "1.0.0";
  keys["hook"]["path"] = program;
  keys["hook"]["args"] = Json::array({"rocport-hook", "prestart"});
  // With no `env`, crun would hand the hook its own.
  keys["hook"]["env"] = Json::array({"ROCPORT_DOOR=hook"});
  // Seconds, as in the entries of the shim and the CDI spec.
  keys["hook"]["timeout"] = 60;
  // A request may be a variable, which `when` cannot match.
  keys["when"]["always"] = true;
  keys["stages"] = Json::array({"prestart"});
  return {file, FileKind::hook, keys};
}

// Neither engine looks in /etc unless told, and a list replaces the one before it, so ours repeats that.
void add_hook_folder(Plan& plan, Json& keys, const DropIns& files, const std::string& hook, const HostPaths& paths) {
  const std::string folder = parent_of(hook);
  std::vector<std::string> folders = hook_folders(files.layers, paths);
  if (std::ranges::count(folders, folder) == 0) {
    for (const std::string& name : list_directory(folder)) {
      if (!name.ends_with(".json") || name == base_name(hook)) continue;
      plan.notes.push_back(fmt::format("hooks_dir now names {}, which also turns on {}", folder, name));
    }
  }
  // Folders that other files have gained since we copied their list.
  std::vector<Layer> others = files.layers;
  std::erase_if(others, [&](const Layer& layer) { return layer.file == files.ours; });
  std::vector<std::string> wanted = folders;
  if (merged(others).contains("hooks_dir") && contains(base_name(files.ours), kRuntimeName)) {
    wanted = append_unique(hook_folders(others, paths), wanted);
  }
  wanted = append_unique(wanted, {folder});
  if (!std::ranges::is_permutation(wanted, folders)) keys["hooks_dir"] = wanted;
}

void refuse_later_overrides(const DropIns& files, const Json& keys) {
  for (auto later = files.layers.rbegin(); later->file != files.ours; ++later) {
    if (overrides(later->keys, keys)) fail_overridden(later->file, files.ours);
  }
}

// What both engines run when their files name no runtime.
std::string stock_runtime() {
  return find_system_program("crun") ? "crun" : "runc";
}

// Podman's --config may name the hook file instead of a containers.conf.
std::string podman_file(const std::string& config, const HostPaths& paths) {
  return form_of(Engine::podman, config) == FileKind::hook ? engine_configs(Engine::podman, paths).front() : config;
}

std::string podman_program(const Json& engine, const std::string& name) {
  const std::vector<std::string> candidates = strings_of(member(member(engine, "runtimes"), name));
  const auto found =
      std::ranges::find_if(candidates, [](const std::string& path) { return status_of(path).has_value(); });
  if (found != candidates.end()) return *found;
  return candidates.empty() ? "" : candidates.front();
}

void add_hook_files(EngineView& view, const std::string& folder, bool loaded) {
  for (const std::string& name : list_directory(folder)) {
    const std::string file = fmt::format("{}/{}", folder, name);
    // Other hooks' files need not parse.
    if (!name.ends_with(".json") || !contains(read_attribute(file).value_or(""), "rocport-hook")) continue;
    const std::string program = our_hook_program(read_layer(FileKind::hook, file).keys);
    if (!program.empty()) view.hooks.push_back({file, program, loaded});
  }
}

EngineView view_of_drop_ins(const DropIns& files, const std::string& config, const HostPaths& paths) {
  EngineView view{.config = config, .cdi = true};
  for (const Layer& layer : files.layers) {
    if (status_of(layer.file)) view.files.push_back(layer.file);
  }
  view.cdi_folders = strings_of(member(merged(files.layers), "cdi_spec_dirs"));
  const std::vector<std::string> loaded = hook_folders(files.layers, paths);
  for (const std::string& folder : append_unique(loaded, {paths.hooks_folder()})) {
    add_hook_files(view, folder, std::ranges::count(loaded, folder) != 0);
  }
  return view;
}

}  // namespace

std::string our_hook_file(const HostPaths& paths) {
  return paths.hooks_folder() + "/rocport.json";
}

Plan plan_podman(const ConfigureRequest& request, const HostPaths& paths) {
  const DropIns files = read_drop_ins(Engine::podman, podman_file(request.config, paths), paths);
  const std::string hook = files.ours == request.config ? our_hook_file(paths) : request.config;
  Plan plan{.patches = {hook_patch(hook, request.hook)}};
  if (hook == request.config && !request.make_default) {
    if (std::ranges::count(hook_folders(files.layers, paths), parent_of(hook)) == 0) {
      plan.notes.push_back(fmt::format("Podman finds this hook only with --hooks-dir {}", parent_of(hook)));
    }
    return plan;
  }
  Json keys;
  add_hook_folder(plan, keys, files, hook, paths);
  const Json engine = merged(files.layers);
  const std::string present(text_member(engine, "runtime"));
  if (request.make_default) keys["runtime"] = kRuntimeName;
  if (request.make_default && present != kRuntimeName) {
    const std::string name = present.empty() ? stock_runtime() : present;
    const std::string program = podman_program(engine, name);
    plan.runtime = program.empty() ? name : program;
    plan.runtime_is_stock = present.empty();
  }
  keys["runtimes"][kRuntimeName] = Json::array({request.shim});
  refuse_later_overrides(files, keys);
  plan.patches.push_back({files.ours, FileKind::toml, {{"engine", keys}}});
  return plan;
}

Plan plan_crio(const ConfigureRequest& request, const HostPaths& paths) {
  const DropIns files = read_drop_ins(Engine::crio, request.config, paths);
  Plan plan{.patches = {hook_patch(our_hook_file(paths), request.hook)}};
  const Json table = merged(files.layers);
  const std::string present(text_member(table, "default_runtime"));
  const std::string name = present.empty() ? stock_runtime() : present;
  const Json& model = member(member(table, "runtimes"), name);
  const std::string_view type = text_member(model, "runtime_type");
  const bool is_oci = type.empty() || type == "oci";

  Json keys;
  add_hook_folder(plan, keys, files, our_hook_file(paths), paths);
  if (request.make_default) keys["default_runtime"] = kRuntimeName;
  if (request.make_default && name != kRuntimeName) {
    if (!is_oci) {
      fail("CRI-O's default runtime {} is of type {}, so rocport cannot call it; leave out --default", quote(name),
           quote(type));
    }
    const std::string_view program = text_member(model, "runtime_path");
    plan.runtime = program.empty() ? name : program;
    plan.runtime_is_stock = present.empty();
  }
  Json& runtime = keys["runtimes"][kRuntimeName] = is_oci && model.is_object() ? model : Json::object();
  // Both would send CRI-O to another program than runtime_path.
  runtime.erase("platform_runtime_paths");
  runtime.erase("inherit_default_runtime");
  runtime["runtime_path"] = request.shim;
  runtime["runtime_type"] = "oci";
  // Where the built-in runtimes keep their state, so that running pods are still found.
  if (model.is_null()) runtime["runtime_root"] = "/run/" + name;
  refuse_later_overrides(files, keys);
  plan.patches.push_back({files.ours, FileKind::toml, {{"crio", {{"runtime", keys}}}}});
  return plan;
}

EngineView view_podman(const std::string& config, const HostPaths& paths) {
  const DropIns files = read_drop_ins(Engine::podman, podman_file(config, paths), paths);
  const Json engine = merged(files.layers);
  EngineView view = view_of_drop_ins(files, config, paths);
  view.shim = podman_program(engine, kRuntimeName);
  view.default_runtime = text_member(engine, "runtime");
  return view;
}

EngineView view_crio(const std::string& config, const HostPaths& paths) {
  const DropIns files = read_drop_ins(Engine::crio, config, paths);
  const Json table = merged(files.layers);
  EngineView view = view_of_drop_ins(files, config, paths);
  view.shim = text_member(member(member(table, "runtimes"), kRuntimeName), "runtime_path");
  view.default_runtime = text_member(table, "default_runtime");
  return view;
}

}  // namespace rocport::runtime_config
