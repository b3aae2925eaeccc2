// Which doors each engine has open.
#include <fmt/core.h>

#include "cli/doctor/checks.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

void check_drift(runtime_config::Engine engine, const HostPaths& paths, Diagnosis& diagnosis) {
  try {
    for (const runtime_config::ConfiguredFile& file : runtime_config::configured_files(engine, paths)) {
      if (file.lost_keys.empty()) continue;
      diagnosis.add(Level::problem,
                    fmt::format("{} has lost {} since rocport set it up", file.file, first_few(file.lost_keys)),
                    fmt::format("run `rocport configure {} --config {}` again, and have whatever rewrote the file keep "
                                "those keys",
                                runtime_config::name_of(engine), file.config));
    }
  } catch (const Error& error) {
    if (error.code() != EACCES) throw;
    diagnosis.add(Level::note, "only root can see whether the set-up was overwritten", "run `rocport doctor` as root");
  }
}

void check_named_programs(const Installation& engine, Diagnosis& diagnosis) {
  const auto require = [&](const std::string& program, const std::string& file) {
    if (program.empty() || find_system_program(program)) return;
    diagnosis.add(Level::problem, fmt::format("{} names {}, which is not there to run", file, program),
                  "run " + engine.configure_command());
  };
  require(engine.view.shim, engine.title());
  for (const runtime_config::HookFile& hook : engine.view.hooks) {
    require(hook.program, hook.file);
    if (hook.loaded) continue;
    diagnosis.add(Level::warning, fmt::format("{} is in a folder that hooks_dir does not name", hook.file),
                  "run " + engine.configure_command());
  }
}

// Where the kubelet may use another engine, a containerd with no CDI may be harmless.
bool serves_kubelet(const Installation& engine, const HostReport& host) {
  return engine.engine == runtime_config::Engine::containerd && engine.is_standard(host.paths) &&
         status_of(host.paths.var_lib + "/kubelet/device-plugins") &&
         runtime_config::engine_configs(runtime_config::Engine::containerd, host.paths).size() == 1 &&
         !find_system_program("crio");
}

void check_cdi_support(const Installation& engine, const HostReport& host, Diagnosis& diagnosis) {
  if (engine.uses_cdi()) return;
  const bool for_pods =
      engine.engine == runtime_config::Engine::containerd || engine.engine == runtime_config::Engine::crio;
  if (!engine.knows_cdi()) {
    diagnosis.add(for_pods ? Level::warning : Level::note, engine.title() + " is too old for CDI",
                  for_pods
                      ? "upgrade it, or run `rocport-plugin --handover device-specs` with the shim as default runtime"
                      : "use the shim: --runtime rocport -e AMD_VISIBLE_DEVICES=0");
    return;
  }
  const char* unless = engine.version.empty() && !engine.view.cdi ? ", unless it is a release that turns it on" : "";
  diagnosis.add(serves_kubelet(engine, host) ? Level::problem : Level::warning,
                fmt::format("{} has CDI off{}: {}", engine.title(), unless,
                            for_pods ? "it ignores the kubelet's requests in silence, and pods start without their GPU"
                                     : "`--device amd.com/gpu=0` fails"),
                fmt::format("run {}, then restart it", engine.configure_command()));
}

// Only worth saying where the operator has closed the other way for an image to ask.
void check_image_annotations(const Installation& engine, const HostReport& host, Diagnosis& diagnosis) {
  if (engine.engine != runtime_config::Engine::podman || engine.version >= Version{4, 5, 1} ||
      host.settings().accept_variables || (!engine.runs_hook() && engine.view.shim.empty())) {
    return;
  }
  diagnosis.add(Level::warning,
                engine.title() + " copies an image's annotations, so an image can still ask for GPUs by rocport.gpus",
                "upgrade to Podman 4.5.1, or run `rocport configure podman --remove` and use CDI");
}

void check_doors(const Installation& engine, const HostReport& host, Diagnosis& diagnosis) {
  if (engine.view.cri_disabled) {
    diagnosis.add(Level::note, engine.title() + " has its CRI plugin off, as when it serves only Docker",
                  "for Kubernetes, take cri out of disabled_plugins in " + engine.view.config);
    return;
  }
  std::vector<std::string> doors;
  if (engine.uses_cdi()) doors.emplace_back("CDI");
  if (!engine.view.shim.empty()) {
    doors.emplace_back(engine.view.is_default() ? "the shim (default runtime)" : "the shim");
  }
  if (engine.runs_hook()) doors.emplace_back("the hook");
  if (!doors.empty()) diagnosis.ok(fmt::format("{} is set up for {}", engine.title(), join(doors, ", ")));
  if (engine.view.shim.empty()) {
    diagnosis.add(doors.empty() ? Level::warning : Level::note, engine.title() + " has no runtime named rocport",
                  "for rocport.gpus and AMD_VISIBLE_DEVICES, run " + engine.configure_command());
  }
  check_named_programs(engine, diagnosis);
  check_cdi_support(engine, host, diagnosis);
  check_image_annotations(engine, host, diagnosis);
}

}  // namespace

void check_engine(runtime_config::Engine engine, HostReport& host, Diagnosis& diagnosis) {
  const std::string program(engine == runtime_config::Engine::docker ? "dockerd" : runtime_config::name_of(engine));
  const std::vector<std::string> configs = runtime_config::engine_configs(engine, host.paths);
  const bool installed = find_system_program(program).has_value();
  if (!installed && configs.size() == 1) return;
  for (const std::string& config : configs) {
    // k3s and its like bring a containerd of their own, of another version than the one in the system folders.
    const bool standard = config == configs.front();
    if (standard && !installed) continue;
    host.engines.push_back(
        {engine, standard ? version_of(program) : Version(), runtime_config::view_engine(engine, config, host.paths)});
    check_doors(host.engines.back(), host, diagnosis);
  }
  check_drift(engine, host.paths, diagnosis);
}

void check_gpus_flag(const HostReport& host, Diagnosis& diagnosis) {
  const Installation* docker = host.find(runtime_config::Engine::docker);
  if (docker == nullptr) return;
  const std::string instead =
      docker->knows_cdi() ? "use `--device amd.com/gpu=all`" : "use `--runtime rocport -e AMD_VISIBLE_DEVICES=all`";
  for (const char* name : {"nvidia-container-runtime-hook", "nvidia-cdi-hook"}) {
    if (const auto program = find_system_program(name)) {
      diagnosis.add(Level::warning, *program + " makes Docker hand `--gpus` to NVIDIA's toolkit, never to an AMD GPU",
                    instead);
      return;
    }
  }
  if (docker->version < Version{28, 3}) {
    diagnosis.add(Level::note, "`--gpus` reaches AMD GPUs only from Docker 28.3 on", instead);
  } else if (docker->version >= Version{29, 3} && docker->uses_cdi()) {
    diagnosis.ok("Docker's `--gpus` uses the CDI spec");
  } else if (!find_system_program("amd-container-runtime")) {
    diagnosis.add(Level::note, "this Docker takes `--gpus` only if it finds amd-container-runtime at its start",
                  "install rocport-amd-compat, or " + instead);
  } else {
    diagnosis.ok(docker->view.is_default() ? "Docker's `--gpus` uses the shim"
                                           : "Docker's `--gpus` needs `--runtime rocport`");
  }
}

}  // namespace rocport::cli
