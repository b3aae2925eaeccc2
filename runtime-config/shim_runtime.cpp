#include "runtime-config/shim_runtime.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"
#include "runtime-config/plan.hpp"

namespace rocport::runtime_config {
namespace {

// AMD's name counts too: either it is our shim, or it is the one that ours stands in for.
bool is_shim(const std::string& program, const std::string& shim) {
  const std::string name = base_name(program);
  return name == base_name(shim) || name == "amd-container-runtime" || same_path(program, shim);
}

Program program_named(const std::string& name, const std::string& shim) {
  if (name.empty() || is_shim(name, shim)) return {};
  const std::optional<std::string> found = find_system_program(name);
  return {name, found ? real_path(*found).value_or(*found) : ""};
}

bool same_program(const Program& one, const Program& other) {
  return one.name == other.name || (!one.path.empty() && one.path == other.path);
}

// An engine starts nothing on a configuration that cannot be read.
EngineView view_or_nothing(Engine engine, const std::string& config, const HostPaths& paths) {
  try {
    return view_engine(engine, config, paths);
  } catch (const Error&) {
    return {};
  }
}

bool any_engine_has_shim(const std::vector<UndoRecord>& records, const HostPaths& paths) {
  if (std::ranges::any_of(records, [](const UndoRecord& record) { return record.edit.form != FileForm::hook; })) {
    return true;
  }
  return std::ranges::any_of(kEngines, [&](Engine engine) {
    return std::ranges::any_of(engine_configs(engine, paths), [&](const std::string& config) {
      return !view_or_nothing(engine, config, paths).shim.empty();
    });
  });
}

// By the state that crun and its like keep, for root and for each user.
bool has_containers(const Program& runtime, const HostPaths& paths) {
  const std::string run = parent_of(paths.run);
  std::vector<std::string> folders = {run};
  for (const std::string& user : list_directory(run + "/user")) folders.push_back(fmt::format("{}/user/{}", run, user));
  return std::ranges::any_of(folders, [&](const std::string& folder) {
    const std::vector<std::string> names = list_directory(fmt::format("{}/{}", folder, base_name(runtime.name)));
    return std::ranges::any_of(names, [](const std::string& name) { return !name.starts_with('.'); });
  });
}

void read_reliance(ShimFacts& shim, const UndoRecord& settings, Engine asking, const HostPaths& paths) {
  const Json written = keys_of(FileForm::toml, settings.edit.written, settings.file);
  shim.provisional = text_member(written, "runtime") == shim.setting.name;
  for (const SetUp& user : settings.users) {
    const auto* const engine = std::ranges::find(kEngines, user.engine, name_of);
    if (engine == kEngines.end() || !view_or_nothing(*engine, user.config, paths).is_default()) continue;
    shim.provisional = false;
    if (*engine != asking) shim.default_of = user.engine;
  }
  const auto is_podman = [](const SetUp& user) { return user.engine == name_of(Engine::podman); };
  shim.yields = shim.provisional && asking != Engine::podman && std::ranges::all_of(settings.users, is_podman) &&
                !has_containers(shim.setting, paths);
}

bool should_change(const RuntimeWish& wish, const ShimFacts& shim) {
  const bool installed = !wish.program.path.empty();
  if (wish.takes_over) return !wish.is_stock || shim.setting.name.empty() || (shim.provisional && installed);
  // So the order in which the engines are set up does not matter.
  if (shim.yields && installed && base_name(wish.program.name) == "runc") return true;
  if (!shim.setting.name.empty() || (wish.is_stock && !installed)) return false;
  // A sandbox such as runsc passes on no GPU, and another vendor's wrapper adds nothing to one.
  const bool is_plain = starts_with_any(base_name(wish.program.name), {"runc", "crun", "youki"});
  return shim.fallback.name.empty() || (is_plain && !shim.in_use);
}

}  // namespace

ShimFacts read_shim_facts(const ConfigureRequest& request, const std::vector<UndoRecord>& records,
                          const HostPaths& paths) {
  ShimFacts shim{.settings_file = paths.settings, .may_record = !is_personal(request, paths)};
  try {
    const Json settings = read_layer(FileForm::toml, paths.settings).keys;
    shim.setting = program_named(std::string(text_member(settings, "runtime")), request.shim);
  } catch (const Error&) {
    if (request.make_default) throw;
    shim.may_record = false;
  }
  for (const char* name : {"crun", "runc"}) {
    if (Program found = program_named(name, request.shim); !found.path.empty()) shim.fallback = std::move(found);
  }
  shim.in_use = any_engine_has_shim(records, paths);
  for (const UndoRecord& record : records) {
    if (same_path(record.file, paths.settings)) read_reliance(shim, record, request.engine, paths);
  }
  return shim;
}

RuntimeWish wish_for(const ConfigureRequest& request, const std::string& name, bool is_stock) {
  return {program_named(name, request.shim), is_stock, request.make_default};
}

RuntimeChoice choose_runtime(const RuntimeWish& wish, const ShimFacts& shim) {
  const bool is_set = !shim.setting.name.empty();
  const Program& present = is_set ? shim.setting : shim.fallback;
  const std::string& wanted = wish.program.name;
  RuntimeChoice kept{present.name, is_set && shim.may_record};
  if (wanted.empty()) return kept;
  if (same_program(present, wish.program)) {
    // Else a runc that is installed later would take crun's place.
    if (!is_set && shim.may_record && (wish.takes_over || present.name != "runc")) return {wanted, true};
    return kept;
  }

  const std::string calls = fmt::format("the shim calls {}", present.name.empty() ? "nothing" : quote(present.name));
  const std::string remedy = fmt::format("set runtime = {} in {}", quote(wanted), shim.settings_file);
  if (wish.takes_over && !wish.is_stock && !shim.may_record) {
    fail("{}, not your default runtime; leave out --default, or have root {} first", calls, remedy);
  }
  if (!shim.may_record || !should_change(wish, shim)) {
    kept.notes.push_back(fmt::format(
        "{}, not this engine's {}; to change that for all engines, stop the containers that use the shim and {}", calls,
        quote(wanted), remedy));
    return kept;
  }
  if (is_set && !shim.default_of.empty()) {
    fail("{} for {}, and cannot call {} too; leave out --default, or {} first", calls, shim.default_of, quote(wanted),
         remedy);
  }
  RuntimeChoice changed{wanted, true};
  if (wish.program.path.empty()) {
    changed.notes.push_back(fmt::format("the shim will not find {}; give its full path as runtime in {} first",
                                        quote(wanted), shim.settings_file));
  } else if (shim.in_use && !shim.yields && !present.name.empty()) {
    changed.notes.push_back(fmt::format("from now on the shim calls {}, which may not manage what it started with {}",
                                        quote(wanted), quote(present.name)));
  }
  return changed;
}

}  // namespace rocport::runtime_config
