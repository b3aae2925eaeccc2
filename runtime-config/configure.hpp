#pragma once

#include <string>
#include <vector>

#include "core/host/paths.hpp"
#include "runtime-config/changes.hpp"
#include "runtime-config/engine.hpp"

namespace rocport::runtime_config {

struct ConfigureRequest {
  Engine engine = Engine::docker;
  // Empty for the host's own; with `remove`, for every one that was configured.
  std::string config;
  bool make_default = false;
  bool remove = false;
  bool dry_run = false;
  bool by_root = true;
  // The absolute paths of rocport-runtime and rocport-hook.
  std::string shim;
  std::string hook;
};

struct ConfigureOutcome {
  std::vector<FileChange> changes;
  std::vector<std::string> notes;
  // The commands that make the changes count.
  std::vector<std::string> restarts;
};

// Changes every file or none, and none in a dry run.
ConfigureOutcome configure_engine(const ConfigureRequest& request, const HostPaths& paths = {});

}  // namespace rocport::runtime_config
