"""Docker, containerd and Podman in a test host. Each takes an image's folder and imports it on first use."""

import json
import os
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from lab.host import BIN, Host, Result, checked, wait_for

SHIM = f"{BIN}/rocport-runtime"
HOOK = f"{BIN}/rocport-hook"


def new_id() -> str:
    return uuid.uuid4().hex


class _Engine:
    """Docker and Podman share a command line."""

    client: tuple[str, ...]

    def __init__(self, host: Host) -> None:
        self.host = host
        self._imported: set[str] = set()

    def __call__(self, *arguments: str, check: bool = True) -> Result:
        return self.host.run(*self.client, *arguments, check=check)

    def image(self, folder: str) -> str:
        name = f"localhost/{os.path.basename(folder)}"
        if folder not in self._imported:
            self.host.run("tar", "-C", folder, "-cf", f"{folder}.tar", ".")
            self("import", "--change", "ENV PATH=/usr/sbin:/usr/bin:/sbin:/bin", f"{folder}.tar", name)
            self._imported.add(folder)
        return name

    def run(self, options: Sequence[str], folder: str, *command: str, check: bool = True) -> Result:
        return self("run", "--rm", "--network=none", *options, self.image(folder), *command, check=check)

    def start(self, options: Sequence[str], folder: str) -> str:
        """The id of a container that stays up."""
        return self("run", "--detach", "--network=none", "--stop-signal=KILL", *options, self.image(folder),
                    "sleep", "3600").stdout.strip()


class Docker(_Engine):
    """`settings` becomes daemon.json; with None the file is left as it is."""

    client = ("/usr/bin/docker",)
    WITH_SHIM: Mapping[str, Any] = {"runtimes": {"rocport": {"path": SHIM}}, "features": {"cdi": True}}

    def __init__(self, host: Host, settings: Mapping[str, Any] | None = WITH_SHIM,
                 env: Mapping[str, str] | None = None) -> None:
        super().__init__(host)
        if settings is not None:
            host.write("/etc/docker/daemon.json", json.dumps(settings))
        self.daemon = host.spawn("dockerd", "--iptables=false", "--ip6tables=false", "--bridge=none",
                                 "--ip-forward=false", "--shutdown-timeout=1", env=env)
        self.daemon.wait_for_log("API listen on")


class Podman(_Engine):
    """With `user`, rootless Podman for that account."""

    HOOKS = "/etc/containers/oci/hooks.d"

    def __init__(self, host: Host, runtime: str = "runc", user: str | None = None) -> None:
        super().__init__(host)
        host.write("/etc/containers/containers.conf", '[containers]\npids_limit = 0\ndefault_ulimits = []\n'
                   '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\n')
        self.client = ("podman", f"--runtime={runtime}")
        if user:
            self.client = ("runuser", "-u", user, "--", *self.client, "--storage-driver=vfs")


class Containerd:
    """containerd with the test host's /etc/containerd/config.toml, driven through ctr."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.daemon = host.spawn("containerd")
        self.daemon.wait_for_log("successfully booted")
        wait_for(lambda: host.run("ctr", "version", check=False).returncode == 0, "containerd")

    def run(self, options: Sequence[str], folder: str, *command: str, check: bool = True) -> Result:
        """The output comes by a file, as ctr may end before it has read it. The container's errors may be mixed in."""
        name = new_id()
        result = self.host.run("ctr", "run", "--rm", "--cpu-shares=0", "--env=PATH=/bin", *options,
                               f"--log-uri=file:///tmp/{name}", "--rootfs", folder, name, *command, check=False)
        result.stdout = self.host.read(f"/tmp/{name}") or ""
        return checked(result) if check else result
