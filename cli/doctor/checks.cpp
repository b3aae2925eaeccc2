#include "cli/doctor/checks.hpp"

namespace rocport::cli {

void examine(HostReport& host, Diagnosis& diagnosis) {
  const auto step = [&](std::string_view name, auto check) { diagnosis.check(name, [&] { check(host, diagnosis); }); };
  step("settings", check_settings);
  step("programs", check_programs);
  step("driver", check_driver);
  step("nodes", check_nodes);
  step("udev", check_udev_rules);
  step("cgroups", check_cgroups);
  for (const runtime_config::Engine engine : runtime_config::kEngines) {
    diagnosis.check(runtime_config::name_of(engine), [&] { check_engine(engine, host, diagnosis); });
  }
  step("gpus-flag", check_gpus_flag);
  step("cdi", check_cdi_spec);
  step("access", check_lasting_access);
  step("rocm", check_rocm);
  step("selinux", check_selinux);
  step("rootless", check_rootless);
}

}  // namespace rocport::cli
