#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "runtime-config/plan.hpp"

namespace rocport::runtime_config {
namespace {

RuntimeWish docker_wish(const ConfigureRequest& request, const Layer& daemon) {
  const std::string_view name = text_member(daemon.keys, "default-runtime");
  if (name == kRuntimeName) return {};
  if (name.empty() || name == "runc" || name == "io.containerd.runc.v2") return wish_for(request, "runc", true);
  const std::string path(text_member(member(member(daemon.keys, "runtimes"), name), "path"));
  if (path.empty() && request.make_default) {
    fail("{}: the default runtime {} has no path, so rocport cannot call it; leave out --default",
         printable(daemon.file), quote(name));
  }
  return wish_for(request, path, false);
}

// A reload takes up runtimes and the default, but Docker looks at CDI only when it starts.
bool turns_cdi_on(const ConfigureRequest& request, const Json& daemon, const HostPaths& paths) {
  if (const std::optional<bool> cdi = flag_of(member(member(daemon, "features"), "cdi"))) return !*cdi;
  // Another file may be another dockerd's.
  const bool is_usual = request.config == engine_configs(Engine::docker, paths).front() ||
                        is_rootless_docker(request, request.config, paths);
  const Version version = is_usual ? installed_version("dockerd") : Version();
  return version.empty() || (version >= Version{25} && version < Version{28, 2});
}

}  // namespace

bool is_rootless_docker(const ConfigureRequest& request, const std::string& config, const HostPaths& paths) {
  return config.ends_with("/.config/docker/daemon.json") ||
         (!request.by_root && config != engine_configs(Engine::docker, paths).front());
}

Plan plan_docker(const ConfigureRequest& request, const ShimFacts& shim, const HostPaths& paths) {
  const Layer daemon = read_layer(FileForm::json, request.config);
  Plan plan{.runtime = choose_runtime(docker_wish(request, daemon), shim),
            .reloads = !turns_cdi_on(request, daemon.keys, paths)};
  Json patch;
  patch["runtimes"][kRuntimeName]["path"] = request.shim;
  patch["features"]["cdi"] = true;
  if (request.make_default) {
    patch["default-runtime"] = kRuntimeName;
    const Json& present = member(member(daemon.keys, "runtimes"), text_member(daemon.keys, "default-runtime"));
    if (const Json& arguments = member(present, "runtimeArgs"); !arguments.empty()) {
      patch["runtimes"][kRuntimeName]["runtimeArgs"] = arguments;
    }
  }
  if (!plan.reloads && member(daemon.keys, "live-restore") != true) {
    plan.notes.emplace_back("a restart stops Docker's containers; a reload does not, and applies all but CDI");
  }
  plan.patches.push_back({request.config, FileForm::json, patch});
  return plan;
}

EngineView view_docker(const std::string& config) {
  const Json keys = read_layer(FileForm::json, config).keys;
  EngineView view{.config = config};
  if (status_of(config)) view.files = {config};
  view.shim = text_member(member(member(keys, "runtimes"), kRuntimeName), "path");
  view.default_runtime = text_member(keys, "default-runtime");
  view.cdi = flag_of(member(member(keys, "features"), "cdi"));
  view.cdi_folders = strings_of(member(keys, "cdi-spec-dirs"));
  return view;
}

}  // namespace rocport::runtime_config
