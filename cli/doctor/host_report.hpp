#pragma once

#include <string>
#include <vector>

#include "core/grant/edits.hpp"
#include "node/snapshot.hpp"
#include "runtime-config/view.hpp"

namespace rocport::cli {

// One installation of an engine.
struct Installation {
  runtime_config::Engine engine = runtime_config::Engine::docker;
  // Empty if unknown, as for the containerd inside k3s.
  Version version;
  runtime_config::EngineView view;
  // Whether a kubelet uses it, or may be about to. Docker's own containerd serves none.
  bool for_pods = false;

  // As "docker 26.1.5".
  std::string title() const;
  // As "`rocport configure docker`".
  std::string configure_command() const;
  bool is_standard(const HostPaths& paths) const {
    return view.config == runtime_config::engine_configs(engine, paths).front();
  }
  // Whether this release has CDI at all, and whether it is on.
  bool knows_cdi() const;
  bool uses_cdi() const;
  bool runs_hook() const;
  // Where it looks for specs, to run a container and to build an image.
  std::vector<std::string> cdi_folders() const;
  std::vector<std::string> cdi_folders_of_builds() const;
};

// The host under examination, and what earlier checks have learnt of it.
struct HostReport {
  HostPaths paths;
  std::string run = "/run";
  std::string hook;
  std::string shim;

  // What root_of_host() says.
  std::string root;
  bool has_kubelet = false;
  bool uses_dra = false;
  // Nothing if they are broken.
  std::optional<Settings> valid_settings;
  node::NodeSnapshot node;
  std::vector<Installation> engines;
  bool gpus_flag_should_work = false;
  bool has_rocm = false;

  Settings settings() const { return valid_settings.value_or(Settings()); }
  bool in_pod() const { return !root.empty(); }
  bool allows_rootless() const;
  // Whether the engine has CDI on, and rocport's spec is in one of its folders.
  bool finds_spec(const Installation& engine) const;
  // How a container of Docker's asks the shim for every GPU, as advice.
  std::string shim_options(const Installation& docker) const;
  const Installation* find(runtime_config::Engine engine) const;
  // /dev/kfd and the offered GPUs' render nodes, with the numbers that the driver gave them.
  std::vector<DeviceNode> nodes() const;
};

// The way to the host's files from a container that has no engine and shares the host's processes, as the chart's pod
// does. Empty anywhere else.
std::string root_of_host(const HostPaths& paths);

bool finds_kubelet(const HostPaths& paths);

// The daemon or command that stands for an engine.
std::string program_of(runtime_config::Engine engine);

enum class Program { shim, script, other };
Program kind_of_program(const std::string& path);

bool names_folder_of(const std::vector<std::string>& folders, const std::string& file);

}  // namespace rocport::cli
