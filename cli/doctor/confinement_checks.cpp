// What stands between a container and its nodes: the device cgroup and SELinux.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "cli/doctor/checks.hpp"
#include "core/sys/files.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

bool has_cgroup_v2(const HostPaths& paths) {
  return status_of(paths.sys + "/fs/cgroup/cgroup.controllers").has_value();
}

// Engines then default to the systemd cgroup driver.
bool has_systemd_on_v2(const HostReport& host) {
  return has_cgroup_v2(host.paths) && status_of(host.run + "/systemd/system");
}

// The hook extends the runtime's filter, and with both of these the kernel does not show it.
bool hides_device_filters(const HostPaths& paths) {
  return read_attribute(paths.proc + "/sys/net/core/bpf_jit_harden") == "2" &&
         read_attribute(paths.proc + "/sys/kernel/kptr_restrict") == "2";
}

}  // namespace

void check_cgroups(const HostReport& host, Diagnosis& diagnosis) {
  if (has_cgroup_v2(host.paths)) {
    diagnosis.ok(has_systemd_on_v2(host) ? "cgroup v2 under systemd" : "cgroup v2");
  } else if (status_of(host.paths.sys + "/fs/cgroup/devices/devices.list")) {
    diagnosis.ok("cgroup v1, with the devices controller");
  } else {
    diagnosis.add(Level::problem, "neither cgroup v2 nor v1's devices controller is mounted, so nothing limits devices",
                  "mount cgroup2 on /sys/fs/cgroup");
  }
}

void check_lasting_access(const HostReport& host, Diagnosis& diagnosis) {
  const Installation* podman = host.find(runtime_config::Engine::podman);
  // With the shim in front, the rules are in the spec before the hook runs.
  const bool hook_alone = podman != nullptr && podman->runs_hook() && !podman->view.is_default();
  const std::string other_doors = "use CDI (`--device amd.com/gpu=0`) or the shim (`--runtime rocport`)";
  if (has_cgroup_v2(host.paths) && hides_device_filters(host.paths)) {
    diagnosis.add(
        hook_alone ? Level::warning : Level::note,
        "with net.core.bpf_jit_harden=2 and kernel.kptr_restrict=2 the hook cannot read a device filter, so the "
        "hook alone refuses to grant",
        other_doors + ", or lower either setting to 1");
  }
  if (hook_alone && has_systemd_on_v2(host)) {
    diagnosis.add(Level::warning,
                  "under the systemd cgroup driver, a container that got its GPU from the hook alone loses it at "
                  "`podman update` or `systemctl set-property`",
                  other_doors);
  }
  const Version crun = version_of("crun");
  if (podman != nullptr && crun >= Version{1, 21} && podman->view.default_runtime != "runc") {
    diagnosis.add(
        Level::note,
        fmt::format("`podman update` hands crun {} a device list without the GPU: 1.21 then revokes it, whichever "
                    "door gave it, and 1.28 fails the update of a CDI container",
                    version_text(crun)),
        "start containers that you will update with `--runtime runc --device amd.com/gpu=0`");
  }
  // From 1.23 on, crun leaves its filter to systemd.
  const auto is_crun = [](const Installation& each) {
    return each.view.default_runtime.empty() ? each.engine == runtime_config::Engine::crio
                                             : contains(each.view.default_runtime, "crun");
  };
  const bool uses_crun = podman != nullptr || std::ranges::any_of(host.engines, is_crun) ||
                         contains(host.settings().runtime, "crun") || !find_system_program("runc");
  if (has_systemd_on_v2(host) && uses_crun && crun >= Version{1, 23}) {
    diagnosis.add(
        Level::warning,
        fmt::format("`systemctl daemon-reload` can detach the device filter of crun {}'s containers, which "
                    "opens devices that they were not granted (known of crun 1.28 with systemd 257)",
                    version_text(crun)),
        "use runc where GPUs must stay apart, or drop CAP_MKNOD, since a container has nodes only for its own");
  }
  diagnosis.ok_if_silent("nothing here is known to cut a running container off from its GPU");
}

void check_selinux(const HostReport& host, Diagnosis& diagnosis) {
  const std::string folder = host.paths.sys + "/fs/selinux";
  if (read_attribute(folder + "/enforce") != "1") {
    diagnosis.ok("not enforcing");
  } else if (read_attribute(folder + "/booleans/container_use_devices").value_or("").starts_with('1')) {
    diagnosis.ok("enforcing, with container_use_devices on");
  } else if (!host.allows_rootless()) {
    diagnosis.ok("enforcing; nodes that carry a container's own label need no boolean");
  } else {
    diagnosis.add(geteuid() == 0 ? Level::note : Level::warning,
                  "enforcing: a rootless container gets the host's own /dev/kfd, which ROCm may not map",
                  "only for such containers, run `setsebool -P container_use_devices on`; it lifts SELinux's limits on "
                  "devices for all");
  }
}

}  // namespace rocport::cli
