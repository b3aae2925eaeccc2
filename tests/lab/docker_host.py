"""A GPU host as people have one: systemd, Docker and ROCm, with nothing of rocport's and no compiler."""

import contextlib
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from lab import hip, packages, rocm
from lab.host import BIN, LIBRARIES, Host, wait_for
from lab.images import busybox, results
from lab.systemd_host import SystemdHost
from lab.trees import tree

# A GPU host's containers see its GPUs in their own sysfs, and have a driver to talk to.
_RUNC_WITH_SIMULATED_SYSFS = r"""#!/bin/sh
for word; do
  [ "$previous" != --bundle ] ||
    sed -i 's#"type":"sysfs","source":"sysfs","options":\[#"type":"bind","source":"/sys","options":["rbind",#' \
      "$word/config.json"
  previous=$word
done
exec {runc} "$@"
"""
_COMPOSE = "usr/libexec/docker/cli-plugins/docker-compose"


def add_sudo_and_simulated_sysfs(host: Host) -> None:
    """For commands that the manual prints. A node's own wrapper around runc still runs, after this one."""
    host.write("/usr/bin/sudo", '#!/bin/sh\nexec "$@"\n', 0o755)
    wrapper, runc = "/usr/local/sbin/runc", "/usr/sbin/runc"
    if host.path(wrapper).exists():
        runc = f"{wrapper}.node"
        host.path(wrapper).rename(host.path(runc))
    host.write(wrapper, _RUNC_WITH_SIMULATED_SYSFS.format(runc=runc), 0o755)


@contextlib.contextmanager
def docker_host(release: str, binds: Mapping[str, Path] | None = None) -> Iterator[Host]:
    """Docker is running, and has the image `busybox`. The release's artifacts are in /lab/dist."""
    with SystemdHost(release, binds={"/lab/dist": packages.folder(), **(binds or {})}) as host:
        add_sudo_and_simulated_sysfs(host)
        host.write("/etc/docker/daemon.json", '{"iptables": false, "ip6tables": false}')
        # The lab empties these folders, which systemctl would then delete. systemd 247 wants /tmp's unit unmasked.
        host.sh("find /etc/systemd/system -type d -empty -delete")
        if release == "debian11":
            host.run("systemctl", "unmask", "tmp.mount")
        host.sh(f"umount {BIN}; {packages.FORGET_LENT_LIBRARIES}; systemctl start docker; "
                f"tar -C {busybox(host)} -c . | docker import - busybox")
        yield host


def add_debian_image(host: Host) -> None:
    host.sh(f"tar -C {hip.plain_image(host)} -c . | docker import --change 'ENV LD_PRELOAD=/stand-in.so' - debian:13")


def add_compose(host: Host) -> None:
    """Only the tree of Debian testing has it."""
    host.write(f"/{_COMPOSE}", (tree("testing") / _COMPOSE).read_bytes(), 0o755)


def add_rocm(host: Host) -> None:
    """Debian 11 has no ROCm, so it gets Debian 13's, with the libraries and libdrm's table of names that this needs."""
    if host.release != "debian11":
        rocm.install(host)
        return
    rocm.lay_out(host.path("/opt/rocm"))
    for name in "libdrm.so.2", "libdrm_amdgpu.so.1", "libnuma.so.1":
        shutil.copy(tree("debian13") / LIBRARIES[1:] / name, host.path(LIBRARIES))
    shutil.copytree(tree("debian13") / "usr/share/libdrm", host.path("/usr/share/libdrm"))
    host.run("ldconfig")


def make_rocport_the_default(host: Host) -> None:
    """Waits for the reload, of which systemctl only sends the signal."""
    host.sh("rocport configure docker --default; systemctl reload docker")
    wait_for(lambda: host.run("docker", "info", "--format={{.DefaultRuntime}}").stdout == "rocport\n", "the reload")


def start_holder(host: Host, name: str) -> None:
    """A container of nobody's that keeps the second GPU, whose render node is 129."""
    host.run("docker", "run", "--detach", f"--name={name}", "--network=none", "--user=65534", "--stop-signal=KILL",
             "--runtime=rocport", "--env=AMD_VISIBLE_DEVICES=1", "busybox", "/bin/sleep", "86400")


def access_of(host: Host, name: str) -> dict[str, str]:
    return results(host.run("docker", "exec", name, "/bin/probe").stdout)
