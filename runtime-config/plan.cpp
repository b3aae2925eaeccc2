#include "runtime-config/plan.hpp"

#include <algorithm>

namespace rocport::runtime_config {

bool is_personal(const ConfigureRequest& request, const HostPaths& paths) {
  return !request.by_root && std::ranges::count(engine_configs(request.engine, paths), request.config) == 0;
}

FileForm form_of(Engine engine, const std::string& file) {
  if (engine == Engine::docker) return FileForm::json;
  if (engine == Engine::containerd) return file.ends_with(".tmpl") ? FileForm::go_template : FileForm::toml;
  return file.ends_with(".json") ? FileForm::hook : FileForm::toml;
}

std::string our_hook_file(const HostPaths& paths) {
  return paths.hooks_folder() + "/rocport.json";
}

}  // namespace rocport::runtime_config
