"""A sealed test host whose first process is systemd."""

import subprocess
import uuid
from collections.abc import Mapping
from pathlib import Path

from lab.host import Host, wait_for
from lab.machine import Machine
from lab.seal import require_seal, seal

_REACH_THE_KERNEL = """systemd-udevd.service systemd-udevd-control.socket systemd-udevd-kernel.socket
systemd-udev-trigger.service systemd-sysctl.service systemd-binfmt.service proc-sys-fs-binfmt_misc.automount
proc-sys-fs-binfmt_misc.mount systemd-modules-load.service modprobe@.service systemd-journald-audit.socket
systemd-pstore.service systemd-random-seed.service systemd-remount-fs.service dev-hugepages.mount
sys-kernel-debug.mount sys-kernel-config.mount sys-kernel-tracing.mount sys-fs-fuse-connections.mount getty.target
console-getty.service e2scrub_reap.service"""
_UNWANTED = """systemd-firstboot.service systemd-hwdb-update.service systemd-journal-catalog-update.service
ldconfig.service tmp.mount netavark-dhcp-proxy.service netavark-dhcp-proxy.socket"""


class SystemdHost(Host):
    """It has cgroup v2. No engine runs until a test starts its unit."""

    _INIT = "systemd"

    def __init__(self, release: str = "debian13", name: str = "lab", machine: Machine | None = None,
                 binds: Mapping[str, Path] | None = None) -> None:
        self._ender: subprocess.Popen[bytes] | None = None
        super().__init__(release, machine=machine, binds=binds)
        try:
            # systemd does not end with its input, so this ends it: at close(), or when the tests are killed.
            self._ender = subprocess.Popen(["sh", "-c", f"read -r _; kill -KILL {self.pid}"], stdin=subprocess.PIPE,
                                           start_new_session=True)
            self.sh(f"hostname {name}; cd /etc/systemd/system; "
                    "rm -f ./*.wants/containerd.* ./*.wants/docker.* ./*.wants/podman* timers.target.wants/*")
            self.write("/etc/hostname", f"{name}\n")
            self.write("/etc/machine-id", f"{uuid.uuid4().hex}\n")
            for unit in f"{_REACH_THE_KERNEL} {_UNWANTED}".split():
                self.path(f"/etc/systemd/system/{unit}").symlink_to("/dev/null")
            seal(self)
            self._boot()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._ender:
            self._ender.communicate()
        super().close()

    def _boot(self) -> None:
        require_seal(self)
        print(file=self._init.stdin, flush=True)
        wait_for(self.path("/run/systemd/private").exists, "systemd")
        if self.run("systemctl", "is-system-running", "--wait", check=False).returncode != 0:
            raise RuntimeError(f"systemd did not boot cleanly:\n{self.run('systemctl', '--failed').stdout}")
