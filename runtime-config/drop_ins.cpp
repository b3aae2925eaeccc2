#include "runtime-config/drop_ins.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::runtime_config {
namespace {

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

// Podman's {append = true} in a list.
std::optional<bool> append_mark(const Json& list) {
  if (!list.is_array()) return std::nullopt;
  const auto mark = std::find_if(list.begin(), list.end(), [](const Json& item) { return item.contains("append"); });
  return mark == list.end() ? std::nullopt : flag_of(member(*mark, "append"));
}

void add_hook_files(EngineView& view, const std::string& folder, bool loaded) {
  for (const std::string& name : list_directory(folder)) {
    const std::string file = fmt::format("{}/{}", folder, name);
    // Other hooks' files need not parse.
    if (!name.ends_with(".json") || !contains(read_attribute(file).value_or(""), "rocport-hook")) continue;
    const std::string program = our_hook_program(read_layer(FileForm::hook, file).keys);
    if (!program.empty()) view.hooks.push_back({file, program, loaded});
  }
}

}  // namespace

std::string main_file_of(const std::string& ours) {
  const std::string folder = parent_of(ours);
  return folder.ends_with(".d") ? folder.substr(0, folder.size() - 2) : ours;
}

std::vector<std::string> main_and_drop_ins(Engine engine, const std::string& ours) {
  std::vector<std::string> files = {main_file_of(ours)};
  add_drop_ins(files, main_file_of(ours) + ".d", ours, engine);
  return files;
}

DropIns read_drop_ins(Engine engine, const std::vector<std::string>& files, const std::string& ours) {
  DropIns found{.ours = ours};
  for (const std::string& file : files) {
    const Json keys = read_layer(FileForm::toml, file).keys;
    const Json& table = engine == Engine::podman ? member(keys, "engine") : member(member(keys, "crio"), "runtime");
    found.layers.push_back({file, table.is_object() ? table : Json::object()});
  }
  return found;
}

std::vector<std::string> list_in_force(const std::vector<Layer>& layers, const ListKey& key) {
  std::vector<std::string> items = key.built_in;
  bool appends = false;
  for (const Layer& layer : layers) {
    const Json& list = member(layer.keys, key.name);
    if (!list.is_array()) continue;
    // A mark holds for later files too.
    appends = append_mark(list).value_or(appends);
    if (!appends) items.clear();
    for (const std::string& item : strings_of(list)) {
      items = append_unique(items, {item.starts_with('/') ? clean_path(item) : item});
    }
  }
  return items;
}

void extend_list(Json& keys, const DropIns& files, const ListKey& key, const std::string& item) {
  const std::vector<std::string> present = list_in_force(files.layers, key);
  const bool file_is_ours = contains(base_name(files.ours), kRuntimeName);
  if (files.appends && file_is_ours) {
    keys[key.name] = Json::array({Json::object({{"append", true}}), item});
    return;
  }
  // A list replaces the one before it, so ours repeats that, with what it has gained since we last did.
  std::vector<Layer> others = files.layers;
  std::erase_if(others, [&](const Layer& layer) { return layer.file == files.ours; });
  std::vector<std::string> wanted = present;
  if (merged(others).contains(key.name) && file_is_ours) wanted = append_unique(list_in_force(others, key), wanted);
  wanted = append_unique(wanted, {item});
  if (!std::ranges::is_permutation(wanted, present)) keys[key.name] = wanted;
}

std::string overriding_file(const DropIns& files, const Json& keys) {
  for (auto later = files.layers.rbegin(); later->file != files.ours; ++later) {
    for (const auto& [name, value] : keys.get_ref<const Json::object_t&>()) {
      const Json& theirs = member(later->keys, name);
      const bool adds = append_mark(theirs).value_or(append_mark(value).value_or(false));
      if (!adds && overrides(theirs, value)) return later->file;
    }
  }
  return "";
}

void refuse_later_overrides(const DropIns& files, const Json& keys) {
  if (const std::string later = overriding_file(files, keys); !later.empty()) fail_overridden(later, files.ours);
}

ListKey hooks_key(const HostPaths& paths) {
  return {"hooks_dir", {paths.usr + "/share/containers/oci/hooks.d"}};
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
  return {file, FileForm::hook, keys};
}

// Neither engine looks in /etc unless told.
void add_hook_folder(Plan& plan, Json& keys, const DropIns& files, const std::string& hook, const HostPaths& paths) {
  const std::string folder = parent_of(hook);
  if (std::ranges::count(list_in_force(files.layers, hooks_key(paths)), folder) == 0) {
    for (const std::string& name : list_directory(folder)) {
      if (!name.ends_with(".json") || name == base_name(hook)) continue;
      plan.notes.push_back(
          fmt::format("hooks_dir now names {}, which also turns on {}", printable(folder), printable(name)));
    }
  }
  extend_list(keys, files, hooks_key(paths), folder);
}

EngineView view_of_drop_ins(const DropIns& files, const std::string& config, const HostPaths& paths) {
  EngineView view{.config = config, .cdi = true};
  for (const Layer& layer : files.layers) {
    if (status_of(layer.file)) view.files.push_back(layer.file);
  }
  const std::vector<std::string> loaded = list_in_force(files.layers, hooks_key(paths));
  for (const std::string& folder : append_unique(loaded, {paths.hooks_folder()})) {
    add_hook_files(view, folder, std::ranges::count(loaded, folder) != 0);
  }
  return view;
}

}  // namespace rocport::runtime_config
