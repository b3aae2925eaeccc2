#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/host/paths.hpp"
#include "core/sys/version.hpp"
#include "runtime-config/engine.hpp"

namespace rocport::runtime_config {

// A hooks.d file that runs rocport-hook.
struct HookFile {
  std::string file;
  std::string program;
  // Whether the engine's configuration names the file's folder. If not, the hook never runs.
  bool loaded = false;
};

// What an engine makes of its configuration files at its next start. At most its version is asked for.
struct EngineView {
  // The main file, which may be missing.
  std::string config;
  // The files that exist, in the order in which the engine reads them.
  std::vector<std::string> files;
  // containerd's `version`, 1 to 4; 0 for other engines, and with no file. A file of version 2 that has the table of
  // version 3 counts as 3, since that is what containerd 2 goes by.
  int config_version = 0;
  // The program of the runtime named "rocport"; empty if there is no such runtime.
  std::string shim;
  // Empty if the files leave it to the engine.
  std::string default_runtime;
  // Unset if the files leave it to the engine: off in containerd 1.7 and before Docker 28.2, on in later ones.
  std::optional<bool> cdi;
  // Empty if the files leave it to the engine, which then reads /etc/cdi and, but for Podman 5.5, /var/run/cdi.
  std::vector<std::string> cdi_folders;
  // containerd only: `disabled_plugins` turns off the plugin that Kubernetes uses and that all of the above is for.
  bool cri_disabled = false;
  std::vector<HookFile> hooks;

  bool is_default() const { return default_runtime == kRuntimeName; }
};

// What `program --version` says; empty if it is not in the system's folders.
Version installed_version(const std::string& program);

// The main files of this host's installations of `engine`: always at least the standard one, which may be missing.
// containerd has more where k3s, RKE2, k0s or MicroK8s is installed.
std::vector<std::string> engine_configs(Engine engine, const HostPaths& paths = {});

// `config` is one of engine_configs(), or what `--config` takes. A file that cannot be parsed is an error.
EngineView view_engine(Engine engine, const std::string& config, const HostPaths& paths = {});

// A file that `rocport configure` changed.
struct ConfiguredFile {
  std::string file;
  // The `--config` that repeats the set-up.
  std::string config;
  // Drift: our keys that are gone or have another value now, such as "runtimes.rocport.path".
  std::vector<std::string> lost_keys;
};

// Empty if the engine was never configured. Only root can read the records: for others, an Error with code EACCES.
std::vector<ConfiguredFile> configured_files(Engine engine, const HostPaths& paths = {});

}  // namespace rocport::runtime_config
