#include "cli/doctor/checks.hpp"

namespace rocport::cli {

void examine(HostReport& host, Diagnosis& diagnosis) {
  const auto step = [&](std::string_view name, auto check) { diagnosis.check(name, [&] { check(host, diagnosis); }); };
  // A pod has the host's kernel, nodes and spec. Its other files are the image's, and say nothing of the host.
  const auto host_step = [&](std::string_view name, auto check) {
    if (!host.in_pod()) step(name, check);
  };
  diagnosis.check("place", [&] {
    host.root = root_of_host(host.paths);
    host.has_kubelet = host.in_pod() || finds_kubelet(host.paths);
    if (!host.in_pod()) return;
    diagnosis.add(Level::note, "this is a container, so the host's engines, udev rules and ROCm are not checked",
                  "run `rocport doctor` on the host for those");
  });
  step("settings", check_settings);
  host_step("programs", check_programs);
  step("driver", check_driver);
  step("nodes", check_nodes);
  host_step("udev", check_udev_rules);
  step("cgroups", check_cgroups);
  step("dra", check_dra);
  for (const runtime_config::Engine engine : runtime_config::kEngines) {
    diagnosis.check(runtime_config::name_of(engine), [&] { check_engine(engine, host, diagnosis); });
  }
  step("gpus-flag", check_gpus_flag);
  step("cdi", check_cdi_spec);
  host_step("access", check_lasting_access);
  host_step("rocm", check_rocm);
  step("selinux", check_selinux);
  step("rootless", check_rootless);
}

}  // namespace rocport::cli
