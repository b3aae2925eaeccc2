#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "runtime-config/plan.hpp"

namespace rocport::runtime_config {
namespace {

// Makes the shim stand in for the present default runtime.
void take_over_default(Plan& plan, Json& patch, const Layer& daemon) {
  const std::string_view name = text_member(daemon.keys, "default-runtime");
  patch["default-runtime"] = kRuntimeName;
  if (name == kRuntimeName) return;
  if (name.empty() || name == "runc" || name == "io.containerd.runc.v2") {
    plan.runtime = "runc";
    plan.runtime_is_stock = true;
    return;
  }
  const Json& runtime = member(member(daemon.keys, "runtimes"), name);
  plan.runtime = text_member(runtime, "path");
  if (plan.runtime.empty()) {
    fail("{}: the default runtime {} has no path, so rocport cannot call it; leave out --default",
         printable(daemon.file), quote(name));
  }
  if (const Json& arguments = member(runtime, "runtimeArgs"); !arguments.empty()) {
    patch["runtimes"][kRuntimeName]["runtimeArgs"] = arguments;
  }
}

}  // namespace

Plan plan_docker(const ConfigureRequest& request) {
  Plan plan;
  Json patch;
  patch["runtimes"][kRuntimeName]["path"] = request.shim;
  patch["features"]["cdi"] = true;
  if (request.make_default) take_over_default(plan, patch, read_layer(FileKind::json, request.config));
  plan.patches.push_back({request.config, FileKind::json, patch});
  return plan;
}

EngineView view_docker(const std::string& config) {
  const Json keys = read_layer(FileKind::json, config).keys;
  EngineView view{.config = config};
  if (status_of(config)) view.files = {config};
  view.shim = text_member(member(member(keys, "runtimes"), kRuntimeName), "path");
  view.default_runtime = text_member(keys, "default-runtime");
  view.cdi = flag_of(member(member(keys, "features"), "cdi"));
  view.cdi_folders = strings_of(member(keys, "cdi-spec-dirs"));
  return view;
}

}  // namespace rocport::runtime_config
