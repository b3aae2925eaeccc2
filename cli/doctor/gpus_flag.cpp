#include "cli/doctor/gpus_flag.hpp"

#include <fmt/core.h>

#include "cli/doctor/checks.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/subprocess.hpp"

namespace rocport::cli {
namespace {

constexpr const char* kAmdProgram = "amd-container-runtime";

// By its program, since a runtime named amd may be left from AMD's toolkit and lead to the shim.
GpusFlagFacts::Runtime default_runtime_of(const Installation& docker) {
  using enum GpusFlagFacts::Runtime;
  const std::string text = read_file_if_present(docker.view.config, runtime_config::kLargestConfig).value_or("");
  const Json keys = parse_json_loosely(text).value_or(Json());
  const std::string_view name = text_member(member(member(keys, "runtimes"), docker.view.default_runtime), "path");
  const auto program = name.empty() ? std::nullopt : find_system_program(name);
  if (!program) return other;
  const Program kind = kind_of_program(*program);
  if (kind == Program::shim || (kind == Program::script && docker.view.is_default())) return shim;
  return base_name(*program) == kAmdProgram ? amds : other;
}

}  // namespace

Finding judge_gpus_flag(const GpusFlagFacts& facts) {
  const auto found = [](Level level, std::string message, std::string remedy = "") {
    return Finding{"", level, std::move(message), std::move(remedy)};
  };
  if (!facts.nvidia_program.empty()) {
    return found(Level::warning,
                 facts.nvidia_program + " makes Docker hand `--gpus` to NVIDIA's toolkit, never to an AMD GPU",
                 facts.instead);
  }
  if (facts.docker < Version{28, 3}) {
    return found(Level::note, "`--gpus` reaches AMD GPUs only from Docker 28.3 on", facts.instead);
  }
  const bool tries_cdi = facts.docker >= Version{29, 3} && facts.cdi_is_on;
  const bool has_shim = facts.default_runtime == GpusFlagFacts::Runtime::shim;
  const std::string make_default = "run `rocport configure docker --default` and restart Docker";
  if (facts.has_amd_program && facts.default_runtime == GpusFlagFacts::Runtime::amds) {
    return found(Level::note, "Docker's default runtime is AMD's, so `--gpus` can go round rocport",
                 "remove AMD's container toolkit, then " + make_default);
  }
  // Docker only logs that CDI failed, and sets the variable instead.
  if (facts.has_amd_program && !has_shim) {
    return found(Level::warning,
                 fmt::format("`--gpus` starts a container with no GPU and no error{}: Docker finds {} and sets "
                             "AMD_VISIBLE_DEVICES, which the default runtime ignores",
                             tries_cdi && facts.cdi_works ? " if the CDI spec lacks a name" : "", kAmdProgram),
                 fmt::format("{}; or remove rocport-amd-compat, restart Docker{}", make_default,
                             tries_cdi ? " and leave `--gpus` to CDI" : " and " + facts.instead));
  }
  if (tries_cdi && facts.cdi_works) return found(Level::ok, "Docker's `--gpus` uses the CDI spec");
  if (facts.has_amd_program) return found(Level::ok, "Docker's `--gpus` uses the shim");
  if (tries_cdi) {
    return found(Level::warning, "`--gpus` fails, since Docker finds no CDI spec of rocport's",
                 "see the findings on cdi");
  }
  return found(Level::note, fmt::format("this Docker takes `--gpus` only if it finds {} at its start", kAmdProgram),
               fmt::format("install rocport-amd-compat, {}; or {}", has_shim ? "and restart Docker" : make_default,
                           facts.instead));
}

void check_gpus_flag(HostReport& host, Diagnosis& diagnosis) {
  const Installation* docker = host.find(runtime_config::Engine::docker);
  if (docker == nullptr) return;
  std::optional<std::string> nvidia = find_system_program("nvidia-container-runtime-hook");
  if (!nvidia && docker->version >= Version{29, 2}) nvidia = find_system_program("nvidia-cdi-hook");
  const Finding finding = judge_gpus_flag({
      .docker = docker->version,
      .nvidia_program = nvidia.value_or(""),
      .cdi_is_on = docker->uses_cdi(),
      .cdi_works = host.finds_spec(*docker),
      .has_amd_program = find_system_program(kAmdProgram).has_value(),
      .default_runtime = default_runtime_of(*docker),
      .instead = docker->knows_cdi() ? "use `--device amd.com/gpu=all`" : "use " + host.shim_options(*docker),
  });
  host.gpus_flag_should_work = finding.level == Level::ok;
  diagnosis.add(finding.level, finding.message, finding.remedy);
}

}  // namespace rocport::cli
