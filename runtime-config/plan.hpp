#pragma once

#include <string>
#include <vector>

#include "core/sys/json.hpp"
#include "runtime-config/configure.hpp"
#include "runtime-config/forms.hpp"
#include "runtime-config/layers.hpp"
#include "runtime-config/shim_runtime.hpp"
#include "runtime-config/view.hpp"

// What rocport knows of each engine: where its files are, what they mean together, and which keys it needs.
namespace rocport::runtime_config {

struct FilePatch {
  std::string file;
  FileForm form = FileForm::toml;
  // A merge patch.
  Json keys;
};

struct Plan {
  std::vector<FilePatch> patches;
  RuntimeChoice runtime;
  // The engine takes the change up with no restart.
  bool reloads = false;
  std::vector<std::string> notes;
};

// In each, the request's `config` is set and absolute.
Plan plan_docker(const ConfigureRequest& request, const ShimFacts& shim, const HostPaths& paths);
Plan plan_containerd(const ConfigureRequest& request, const ShimFacts& shim, const HostPaths& paths);
Plan plan_crio(const ConfigureRequest& request, const ShimFacts& shim, const HostPaths& paths);
Plan plan_podman(const ConfigureRequest& request, const ShimFacts& shim, const HostPaths& paths);

// Whether a user other than root sets up an engine of their own.
bool is_personal(const ConfigureRequest& request, const HostPaths& paths);

// Whether Docker reads `config` as a user's service rather than the system's.
bool is_rootless_docker(const ConfigureRequest& request, const std::string& config, const HostPaths& paths);

EngineView view_docker(const std::string& config);
EngineView view_containerd(const std::string& config);
EngineView view_crio(const std::string& config, const HostPaths& paths);
EngineView view_podman(const std::string& config, const HostPaths& paths);

// The form of a file that `engine` reads, by its name.
FileForm form_of(Engine engine, const std::string& file);

std::string our_hook_file(const HostPaths& paths);

}  // namespace rocport::runtime_config
