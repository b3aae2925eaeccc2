#include "runtime-config/view.hpp"

#include "core/sys/files.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"
#include "runtime-config/containerd_files.hpp"
#include "runtime-config/plan.hpp"
#include "runtime-config/records.hpp"

namespace rocport::runtime_config {

Version installed_version(const std::string& program) {
  const std::optional<std::string> path = find_system_program(program);
  if (!path) return {};
  const std::string output = run_subprocess({*path, "--version"}, std::chrono::seconds(30)).output;
  for (std::string_view word : split(split(output, '\n').front(), ' ')) {
    if (word.starts_with('v')) word.remove_prefix(1);
    if (Version version = leading_version(word); version.size() > 1) return version;
  }
  return {};
}

std::vector<std::string> engine_configs(Engine engine, const HostPaths& paths) {
  if (engine == Engine::docker) return {paths.etc + "/docker/daemon.json"};
  if (engine == Engine::crio) return {paths.etc + "/crio/crio.conf.d/99-rocport.conf"};
  if (engine == Engine::podman) return {paths.etc + "/containers/containers.conf.d/99-rocport.conf"};
  std::vector<std::string> configs = {paths.etc + "/containerd/config.toml"};
  for (const char* name : {"k3s", "rke2"}) {
    const std::string folder = paths.var_lib + "/rancher/" + name + "/agent/etc/containerd";
    if (status_of(folder)) configs.push_back(folder + "/config.toml");
  }
  if (const std::string k0s = paths.etc + "/k0s/containerd.toml"; status_of(k0s)) configs.push_back(k0s);
  if (const std::string microk8s = microk8s_template(paths); status_of(microk8s)) configs.push_back(microk8s);
  return configs;
}

EngineView view_engine(Engine engine, const std::string& config, const HostPaths& paths) {
  if (engine == Engine::docker) return view_docker(config);
  if (engine == Engine::containerd) return view_containerd(config);
  return engine == Engine::crio ? view_crio(config, paths) : view_podman(config, paths);
}

std::vector<ConfiguredFile> configured_files(Engine engine, const HostPaths& paths) {
  std::vector<ConfiguredFile> files;
  for (const UndoRecord& record : read_records(paths)) {
    for (const SetUp& user : record.users) {
      if (user.engine != name_of(engine)) continue;
      // Only a default relies on the very runtime that was recorded.
      if (record.file == paths.settings && !view_engine(engine, user.config, paths).is_default()) continue;
      const FileText present = read_file_if_present(record.file, kLargestConfig);
      files.push_back({record.file, user.config, lost_keys(record.edit, present, record.file)});
    }
  }
  return files;
}

}  // namespace rocport::runtime_config
