// rocport's own files: its settings, its programs and the CDI spec.
#include <fmt/core.h>

#include <algorithm>

#include "cdi/spec_file.hpp"
#include "cdi/validate.hpp"
#include "cli/doctor/checks.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

void check_cdi_folders(const std::string& spec, const HostReport& host, Diagnosis& diagnosis) {
  for (const Installation& each : host.engines) {
    if (!each.uses_cdi()) continue;
    const std::string remedy =
        each.engine == runtime_config::Engine::podman
            ? fmt::format("run {}, which adds {} to cdi_spec_dirs", each.configure_command(), parent_of(spec))
            : fmt::format("add {} to its CDI spec folders", parent_of(spec));
    if (!names_folder_of(each.cdi_folders(), spec)) {
      diagnosis.add(Level::warning,
                    fmt::format("{} reads specs only from {}", each.title(), first_few(each.cdi_folders())), remedy);
    } else if (!names_folder_of(each.cdi_folders_of_builds(), spec)) {
      diagnosis.add(
          Level::note,
          fmt::format("the builds of {} read specs only from {}, so `podman build --device amd.com/gpu=0` fails",
                      each.title(), first_few(each.cdi_folders_of_builds())),
          remedy);
    }
  }
}

// As the shim does, this passes over the shim.
std::optional<std::string> find_runtime(const std::string& name) {
  for (const std::string_view folder : split(kSystemPath, ':')) {
    auto path = find_system_program(name.starts_with('/') ? name : fmt::format("{}/{}", folder, name));
    if (path && kind_of_program(*path) != Program::shim) return path;
  }
  return std::nullopt;
}

void check_shims_runtime(const HostReport& host, Diagnosis& diagnosis) {
  const std::string named = host.settings().runtime;
  const std::string remedy = fmt::format("set `runtime` in {} to the path of runc or crun", host.paths.settings);
  const auto runtime = find_runtime(!named.empty() ? named : find_runtime("runc") ? "runc" : "crun");
  if (!runtime) {
    const std::string name = named.empty() ? "runc or crun" : named;
    const bool is_shim = !named.empty() && find_system_program(named);
    return diagnosis.add(
        named.empty() ? Level::warning : Level::problem,
        fmt::format("the shim has no runtime to call: {} is {}", name, is_shim ? "the shim itself" : "not installed"),
        is_shim ? remedy : "install it, or " + remedy);
  }
  // Only a call shows a wrapper that leads back to the shim. With broken settings the shim would log a complaint.
  if (host.valid_settings && find_system_program(host.shim)) {
    const Finished call = run_subprocess({host.shim, "--version"}, std::chrono::seconds(30));
    if (!call.succeeded) {
      return diagnosis.add(Level::problem,
                           fmt::format("the shim cannot call {}: {}", *runtime, split(call.errors, '\n').front()),
                           remedy);
    }
  }
  diagnosis.ok_if_silent(fmt::format("rocport is in {}, and its shim calls {}", parent_of(host.shim), *runtime));
}

}  // namespace

void check_settings(HostReport& host, Diagnosis& diagnosis) {
  const std::string& path = host.paths.settings;
  try {
    host.valid_settings = read_settings(path);
    diagnosis.ok(status_of(path) ? path + " is valid" : "the defaults apply");
  } catch (const Error& error) {
    diagnosis.add(Level::problem, error.what(), "correct the file: no GPU container starts until then");
  }
}

void check_programs(const HostReport& host, Diagnosis& diagnosis) {
  for (const std::string& program : {host.hook, host.shim}) {
    if (!find_system_program(program)) {
      diagnosis.add(Level::problem, program + " is missing or not executable", "install rocport again");
    }
  }
  check_shims_runtime(host, diagnosis);
}

void check_cdi_spec(const HostReport& host, Diagnosis& diagnosis) {
  const std::string spec = cdi::installed_cdi_spec();
  const bool has_no_reader =
      !host.has_kubelet && !host.engines.empty() && std::ranges::none_of(host.engines, &Installation::knows_cdi);
  if (!status_of(spec) && (host.node.inventory.gpus.empty() || has_no_reader)) return;
  std::vector<cdi::SpecFault> faults = cdi::validate_cdi_spec(spec, cdi::wanted_cdi_spec(host.paths, spec));
  // The shim and the hook need no spec.
  if (!status_of(spec)) {
    faults.front() = {fmt::format("there is no spec of rocport's, so {}`--device amd.com/gpu=0` cannot use it",
                                  host.has_kubelet ? "pods and " : ""),
                      host.in_pod() ? fmt::format("read the {}'s log, since it writes the spec",
                                                  host.uses_dra ? "DRA driver" : "plugin")
                                    : "run `rocport cdi generate`, and enable rocport-cdi.service to keep it current",
                      false};
  }
  for (const cdi::SpecFault& fault : faults) {
    diagnosis.add(fault.harms_now ? Level::problem : Level::warning, fault.text, fault.remedy);
  }
  if (faults.empty()) diagnosis.ok(spec + " is up to date, and no other file claims its names");
  check_cdi_folders(spec, host, diagnosis);
}

}  // namespace rocport::cli
