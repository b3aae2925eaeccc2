#pragma once

#include <string>
#include <vector>

#include "core/sys/json.hpp"
#include "core/sys/version.hpp"
#include "runtime-config/configure.hpp"
#include "runtime-config/forms.hpp"
#include "runtime-config/shim_runtime.hpp"
#include "runtime-config/view.hpp"

// What rocport knows of each engine: where its files are, what they mean together, and which keys it needs.
namespace rocport::runtime_config {

struct FilePatch {
  std::string file;
  FileKind form = FileKind::toml;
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

// What `program --version` says; empty if it is not in the system's folders.
Version installed_version(const std::string& program);

EngineView view_docker(const std::string& config);
EngineView view_containerd(const std::string& config);
EngineView view_crio(const std::string& config, const HostPaths& paths);
EngineView view_podman(const std::string& config, const HostPaths& paths);

// The kind of a file that `engine` reads, by its name.
FileKind form_of(Engine engine, const std::string& file);

std::string our_hook_file(const HostPaths& paths);

// One file of a configuration that several make up. A missing one has no keys.
struct Layer {
  std::string file;
  Json keys = Json::object();
};

Layer read_layer(FileKind form, const std::string& file);

// Later layers win, key by key.
Json merged(const std::vector<Layer>& layers);

// Whether `keys`, read after `patch`, give one of its keys another value.
bool overrides(const Json& keys, const Json& patch);

[[noreturn]] void fail_overridden(const std::string& later_file, const std::string& our_file);

// The strings of a list; none for any other value.
std::vector<std::string> strings_of(const Json& list);

// Appends those of `more` that `list` lacks.
std::vector<std::string> append_unique(std::vector<std::string> list, const std::vector<std::string>& more);

std::optional<bool> flag_of(const Json& value);

}  // namespace rocport::runtime_config
