#pragma once

#include <string>
#include <vector>

#include "core/grant/edits.hpp"
#include "core/host/rocm_trees.hpp"
#include "node/snapshot.hpp"
#include "runtime-config/view.hpp"

namespace rocport::cli {

// One installation of an engine.
struct Installation {
  runtime_config::Engine engine = runtime_config::Engine::docker;
  // Empty if unknown, as for the containerd inside k3s.
  Version version;
  runtime_config::EngineView view;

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
};

// The host under examination, and what earlier checks have learnt of it.
struct HostReport {
  HostPaths paths;
  std::string run = "/run";
  std::string hook;
  std::string shim;

  // Nothing if they are broken.
  std::optional<Settings> valid_settings;
  node::NodeSnapshot node;
  std::vector<Installation> engines;
  bool has_rocm = false;

  Settings settings() const { return valid_settings.value_or(Settings()); }
  const Installation* find(runtime_config::Engine engine) const;
  // /dev/kfd and the offered GPUs' render nodes, with the numbers that the driver gave them.
  std::vector<DeviceNode> nodes() const;
};

// What `program --version` says; empty if it is not installed or says nothing of the kind.
Version version_of(const std::string& program);

}  // namespace rocport::cli
