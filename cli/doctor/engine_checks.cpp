// Which doors each engine has open.
#include <fmt/core.h>

#include "cli/doctor/checks.hpp"
#include "core/sys/error.hpp"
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
  const auto shim = engine.view.shim.empty() ? std::nullopt : find_system_program(engine.view.shim);
  if (shim && kind_of_program(*shim) == Program::other) {
    diagnosis.add(
        Level::warning,
        fmt::format("the runtime rocport of {} is {}, which is not the shim, so its containers may get no GPU",
                    engine.title(), *shim),
        "run " + engine.configure_command());
  }
  for (const runtime_config::HookFile& hook : engine.view.hooks) {
    require(hook.program, hook.file);
    if (hook.loaded) continue;
    diagnosis.add(Level::warning, fmt::format("{} is in a folder that hooks_dir does not name", hook.file),
                  "run " + engine.configure_command());
  }
}

// Where the kubelet may use another engine, a containerd with no CDI may be harmless.
bool surely_serves_kubelet(const Installation& engine, const HostReport& host) {
  if (engine.engine != runtime_config::Engine::containerd || !host.has_kubelet) return false;
  if (!engine.is_standard(host.paths)) return engine.view.cdi.has_value();
  return runtime_config::engine_configs(engine.engine, host.paths).size() == 1 && !find_system_program("crio");
}

void check_cdi_support(const Installation& engine, const HostReport& host, Diagnosis& diagnosis) {
  if (engine.uses_cdi() || (engine.engine == runtime_config::Engine::containerd && !engine.for_pods)) return;
  if (!engine.knows_cdi() && engine.for_pods && host.uses_dra) {
    diagnosis.add(surely_serves_kubelet(engine, host) ? Level::problem : Level::warning,
                  engine.title() + " is too old for CDI, so pods with claims start without their GPU",
                  "upgrade it: DRA has no other way into a container");
    return;
  }
  if (!engine.knows_cdi()) {
    diagnosis.add(engine.for_pods ? Level::warning : Level::note, engine.title() + " is too old for CDI",
                  engine.for_pods
                      ? "upgrade it, or run `rocport-plugin --handover device-specs` with the shim as default runtime"
                      : "use the shim: " + host.shim_options(engine));
    return;
  }
  const char* unless = engine.version.empty() && !engine.view.cdi ? ", unless it is a release that turns it on" : "";
  diagnosis.add(
      surely_serves_kubelet(engine, host) ? Level::problem : Level::warning,
      fmt::format("{} has CDI off{}: {}", engine.title(), unless,
                  engine.for_pods ? "it ignores the kubelet's requests in silence, and pods start without their GPU"
                                  : "`--device amd.com/gpu=0` fails"),
      fmt::format("run {}, then restart it", engine.configure_command()));
}

void check_dockers_limits(const Installation& engine, const HostReport& host, Diagnosis& diagnosis) {
  if (engine.engine != runtime_config::Engine::docker || engine.version.empty()) return;
  if (engine.version < Version{24} && !host.settings().accept_variables) {
    diagnosis.add(Level::warning,
                  engine.title() +
                      " can ask for a GPU only by a variable, so with accept_variables = false its containers "
                      "start with none",
                  "set accept_variables = true, or upgrade to Docker 24, which has `--annotation`");
  }
  // It restores containers before it sets CDI up.
  if (engine.uses_cdi() && engine.version < Version{28, 2}) {
    diagnosis.add(
        Level::note,
        "when " + engine.title() + " starts, a container with `--restart` and `--device amd.com/gpu=0` stays down",
        fmt::format("give such containers {} instead, or upgrade to Docker 28.2", host.shim_options(engine)));
  }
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
  if (host.finds_spec(engine)) doors.emplace_back("CDI");
  if (!engine.view.shim.empty()) {
    doors.emplace_back(engine.view.is_default() ? "the shim (default runtime)" : "the shim");
  }
  if (engine.runs_hook()) doors.emplace_back("the hook");
  const std::size_t before = diagnosis.complaints();
  if (engine.view.shim.empty()) {
    diagnosis.add(engine.uses_cdi() || engine.runs_hook() ? Level::note : Level::warning,
                  engine.title() + " has no runtime named rocport",
                  "for rocport.gpus and AMD_VISIBLE_DEVICES, run " + engine.configure_command());
  }
  check_named_programs(engine, diagnosis);
  check_cdi_support(engine, host, diagnosis);
  check_dockers_limits(engine, host, diagnosis);
  check_image_annotations(engine, host, diagnosis);
  if (!doors.empty() && diagnosis.complaints() == before) {
    diagnosis.ok(fmt::format("{} is set up for {}", engine.title(), join(doors, ", ")));
  }
}

}  // namespace

void check_engine(runtime_config::Engine engine, HostReport& host, Diagnosis& diagnosis) {
  const std::string program = program_of(engine);
  const std::vector<std::string> configs = runtime_config::engine_configs(engine, host.paths);
  const bool installed = find_system_program(program).has_value();
  if (!installed && configs.size() == 1) return;
  const bool for_pods =
      engine == runtime_config::Engine::crio ||
      (engine == runtime_config::Engine::containerd && (host.has_kubelet || !find_system_program("dockerd")));
  for (const std::string& config : configs) {
    // k3s and its like bring a containerd of their own, of another version than the one in the system folders.
    const bool standard = config == configs.front();
    if (standard && !installed) continue;
    runtime_config::EngineView view = runtime_config::view_engine(engine, config, host.paths);
    // Docker takes no runtime and no CDI setting from the containerd below it.
    if (engine == runtime_config::Engine::containerd && !for_pods && (view.shim.empty() || view.cri_disabled)) continue;
    host.engines.push_back(
        {engine, standard ? runtime_config::installed_version(program) : Version(), std::move(view), for_pods});
    check_doors(host.engines.back(), host, diagnosis);
  }
  check_drift(engine, host.paths, diagnosis);
}

}  // namespace rocport::cli
