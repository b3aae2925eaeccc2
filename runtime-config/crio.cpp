#include "core/sys/error.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"
#include "runtime-config/drop_ins.hpp"

namespace rocport::runtime_config {
namespace {

DropIns read_crio_files(const std::string& ours) {
  return read_drop_ins(Engine::crio, main_and_drop_ins(Engine::crio, ours), ours);
}

// The last file that has a handler's table replaces all of it.
Layer handler_named(const std::vector<Layer>& layers, const std::string& name) {
  for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer) {
    const Json& table = member(member(layer->keys, "runtimes"), name);
    if (table.is_object()) return {layer->file, table};
  }
  return {};
}

std::string built_in_runtime(const Version& version) {
  const bool is_crun = version.empty() ? find_system_program("crun").has_value() : version >= Version{1, 31};
  return is_crun ? "crun" : "runc";
}

// A handler from a file starts with none of this. CRI-O drops one that allows an annotation that it does not know.
Json built_in_handler(const std::string& name, const Version& version) {
  Json handler;
  handler["runtime_root"] = "/run/" + name;
  Json& allowed = handler["allowed_annotations"] = Json::array({"io.containers.trace-syscall"});
  if (version >= Version{1, 35}) {
    allowed.push_back("devices.crio.io");
  } else if (version.empty() || version >= Version{1, 29}) {
    allowed.push_back("io.kubernetes.cri-o.Devices");
  }
  handler["monitor_env"] = Json::array({fmt::format("PATH={}", kSystemPath)});
  if (name == "crun") handler["container_min_memory"] = "500KiB";
  return handler;
}

bool is_oci(const Json& handler) {
  const std::string_view type = text_member(handler, "runtime_type");
  return type.empty() || type == "oci";
}

}  // namespace

Plan plan_crio(const ConfigureRequest& request, const ShimFacts& shim, const HostPaths& paths) {
  const DropIns files = read_crio_files(request.config);
  const Version version = installed_version("crio");
  std::string name(text_member(merged(files.layers), "default_runtime"));
  if (const Json present = handler_named(files.layers, name).keys; !is_oci(present)) {
    if (request.make_default) {
      fail("CRI-O's default runtime {} is of type {}, so rocport cannot call it; leave out --default", quote(name),
           quote(text_member(present, "runtime_type")));
    }
    name.clear();
  }
  const bool is_stock = name.empty();
  if (is_stock) name = built_in_runtime(version);
  const Layer model = handler_named(files.layers, name);
  const std::string program(text_member(model.keys, "runtime_path"));

  Plan plan{.patches = {hook_patch(our_hook_file(paths), request.hook)}};
  plan.runtime = choose_runtime(
      name == kRuntimeName ? RuntimeWish() : wish_for(request, program.empty() ? name : program, is_stock), shim);
  Json handler = model.file.empty() ? built_in_handler(name, version) : model.keys;
  // Both would send CRI-O to another program than runtime_path.
  handler.erase("platform_runtime_paths");
  handler.erase("inherit_default_runtime");
  handler["runtime_path"] = request.shim;
  handler["runtime_type"] = "oci";

  // What the model has lost since the last run, ours loses too.
  const Layer ours = handler_named(files.layers, kRuntimeName);
  for (const auto& [key, value] : ours.keys.get_ref<const Json::object_t&>()) {
    if (!handler.contains(key)) handler[key] = nullptr;
  }
  for (auto later = files.layers.rbegin(); later->file != files.ours; ++later) {
    if (later->file == ours.file) fail_overridden(later->file, files.ours);
  }
  Json keys = Json::object();
  add_hook_folder(plan, keys, files, our_hook_file(paths), paths);
  if (request.make_default) keys["default_runtime"] = kRuntimeName;
  keys["runtimes"][kRuntimeName] = handler;
  refuse_later_overrides(files, keys);
  plan.patches.push_back({files.ours, FileForm::toml, {{"crio", {{"runtime", keys}}}}});
  return plan;
}

EngineView view_crio(const std::string& config, const HostPaths& paths) {
  const DropIns files = read_crio_files(config);
  const Json table = merged(files.layers);
  EngineView view = view_of_drop_ins(files, config, paths);
  view.cdi_folders = strings_of(member(table, "cdi_spec_dirs"));
  view.shim = text_member(handler_named(files.layers, kRuntimeName).keys, "runtime_path");
  view.default_runtime = text_member(table, "default_runtime");
  return view;
}

}  // namespace rocport::runtime_config
