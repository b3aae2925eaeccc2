#include <algorithm>
#include <map>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"
#include "runtime-config/drop_ins.hpp"

namespace rocport::runtime_config {
namespace {

constexpr const char* kSpecFolder = "/var/run/cdi";

// Podman's --config may name the hook file instead of a containers.conf.
std::string podman_file(const std::string& config, const HostPaths& paths) {
  return form_of(Engine::podman, config) == FileForm::hook ? engine_configs(Engine::podman, paths).front() : config;
}

std::string vendors_file(const HostPaths& paths) {
  return paths.usr + "/share/containers/containers.conf";
}

// Podman 6 has more folders, for root and for others, and reads only one main file and one drop-in of each name.
std::vector<std::string> podman_6_files(const std::string& ours, const HostPaths& paths) {
  const std::string main = main_file_of(ours);
  std::map<std::string, std::string> by_name;
  for (const std::string& top : {parent_of(vendors_file(paths)), parent_of(main)}) {
    for (const std::string& folder : {top + "/containers.conf.d", top + "/containers.rootful.conf.d"}) {
      if (folder == parent_of(ours)) by_name[base_name(ours)] = ours;
      for (const std::string& name : list_directory(folder)) {
        if (name.ends_with(".conf")) by_name[name] = fmt::format("{}/{}", folder, name);
      }
    }
  }
  std::vector<std::string> files = {main == ours || status_of(main) ? main : vendors_file(paths)};
  for (const auto& [name, file] : by_name) files.push_back(file);
  return files;
}

bool has_podman_6_drop_ins(const std::string& main, const HostPaths& paths) {
  std::vector<std::string> folders = {vendors_file(paths) + ".d"};
  for (const std::string& top : {parent_of(vendors_file(paths)), parent_of(main)}) {
    folders.push_back(top + "/containers.rootful.conf.d");
    folders.push_back(top + "/containers.rootless.conf.d");
  }
  return std::ranges::any_of(folders, [](const std::string& folder) { return !list_directory(folder).empty(); });
}

DropIns read_podman_files(const std::string& config, const HostPaths& paths) {
  const std::string ours = podman_file(config, paths);
  const std::string main = main_file_of(ours);
  std::vector<std::string> files = append_unique({vendors_file(paths)}, main_and_drop_ins(Engine::podman, ours));
  if (std::ranges::count(files, ours) == 0) {
    fail("Podman would not read {}: its name must end in .conf", printable(ours));
  }
  const bool is_standard = main == paths.etc + "/containers/containers.conf";
  const bool has_more = is_standard && has_podman_6_drop_ins(main, paths);
  // Podman is asked only where its releases differ.
  const bool differs = has_more || (is_standard && status_of(main) && status_of(vendors_file(paths)));
  const Version version = differs ? installed_version("podman") : Version();
  if (version >= Version{6}) files = podman_6_files(ours, paths);
  if (std::ranges::count(files, ours) == 0) {
    fail("Podman would not read {}: containers.rootful.conf.d has a file of that name", printable(ours));
  }
  DropIns found = read_drop_ins(Engine::podman, files, ours);
  found.appends = has_more && version >= Version{4, 8};
  return found;
}

std::string podman_program(const Json& engine, const std::string& name) {
  const std::vector<std::string> candidates = strings_of(member(member(engine, "runtimes"), name));
  const auto found =
      std::ranges::find_if(candidates, [](const std::string& path) { return status_of(path).has_value(); });
  if (found != candidates.end()) return *found;
  return candidates.empty() ? "" : candidates.front();
}

RuntimeWish podman_wish(const ConfigureRequest& request, const Json& engine) {
  const std::string present(text_member(engine, "runtime"));
  if (present == kRuntimeName) return {};
  const char* stock = find_system_program("crun") ? "crun" : "runc";
  const std::string name = present.empty() ? stock : present;
  const std::string program = podman_program(engine, name);
  return wish_for(request, program.empty() ? name : program, present.empty());
}

// Podman 5.5, and builds before 5.6, have only this folder.
ListKey cdi_key() {
  return {"cdi_spec_dirs", {"/etc/cdi"}};
}

// The set-up is of use without these lists, so a later file that sets one does not stop it.
void extend_or_note(Plan& plan, Json& keys, const DropIns& files, const ListKey& key, const std::string& item) {
  Json list = Json::object();
  extend_list(list, files, key, item);
  if (const std::string later = overriding_file(files, list); !later.empty()) {
    plan.notes.push_back(fmt::format("{} has the last word on {}; add {} there", printable(later), key.name, item));
  } else {
    keys.update(list);
  }
}

// Podman goes by a runtime's name for what it can do, so ours must be wherever the one that it calls is.
void inherit_abilities(Plan& plan, Json& keys, const DropIns& files) {
  const std::string called = base_name(plan.runtime.calls);
  const Json& own = std::ranges::find(files.layers, files.ours, &Layer::file)->keys;
  // Podman's manual spells the second with an "s" at its end, which Podman ignores.
  const std::vector<ListKey> abilities = {
      {"runtime_supports_json", {"crun", "runc", "kata", "runsc", "youki", "krun", "ocijail"}},
      {"runtime_supports_nocgroup", {"crun", "krun"}},
      {"runtime_supports_kvm", {"kata", "kata-runtime", "kata-qemu", "kata-fc", "krun"}}};
  for (const ListKey& key : abilities) {
    const Json& written = member(own, key.name);
    if (std::ranges::count(list_in_force(files.layers, key), called) != 0) {
      extend_or_note(plan, keys, files, key, kRuntimeName);
    } else if (std::ranges::count(strings_of(written), kRuntimeName) != 0) {
      Json& kept = keys[key.name] = written;
      kept.erase(std::find(kept.begin(), kept.end(), kRuntimeName));
    }
  }
  const Json engine = merged(files.layers);
  if (const Json& flags = member(member(engine, "runtimes_flags"), called); !flags.is_null()) {
    keys["runtimes_flags"][kRuntimeName] = flags;
  }
}

}  // namespace

Plan plan_podman(const ConfigureRequest& request, const ShimFacts& shim, const HostPaths& paths) {
  const DropIns files = read_podman_files(request.config, paths);
  const std::string hook = files.ours == request.config ? our_hook_file(paths) : request.config;
  Plan plan{.patches = {hook_patch(hook, request.hook)}};
  if (hook == request.config && !request.make_default) {
    if (std::ranges::count(list_in_force(files.layers, hooks_key(paths)), parent_of(hook)) == 0) {
      plan.notes.push_back(fmt::format("Podman finds this hook only with --hooks-dir {}", printable(parent_of(hook))));
    }
    return plan;
  }
  plan.runtime = choose_runtime(podman_wish(request, merged(files.layers)), shim);
  Json keys = Json::object();
  add_hook_folder(plan, keys, files, hook, paths);
  if (request.make_default) keys["runtime"] = kRuntimeName;
  keys["runtimes"][kRuntimeName] = Json::array({request.shim});
  refuse_later_overrides(files, keys);
  if (std::ranges::count(list_in_force(files.layers, cdi_key()), "/run/cdi") == 0) {
    extend_or_note(plan, keys, files, cdi_key(), kSpecFolder);
  }
  inherit_abilities(plan, keys, files);
  plan.patches.push_back({files.ours, FileForm::toml, {{"engine", keys}}});
  return plan;
}

EngineView view_podman(const std::string& config, const HostPaths& paths) {
  const DropIns files = read_podman_files(config, paths);
  const Json engine = merged(files.layers);
  EngineView view = view_of_drop_ins(files, config, paths);
  if (engine.contains(cdi_key().name)) view.cdi_folders = list_in_force(files.layers, cdi_key());
  view.shim = podman_program(engine, kRuntimeName);
  view.default_runtime = text_member(engine, "runtime");
  return view;
}

}  // namespace rocport::runtime_config
