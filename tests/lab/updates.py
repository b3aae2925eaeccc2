"""Containers of Docker and Podman under systemd, whose device rules are written again while they run."""

import contextlib
import json
from collections.abc import Iterator

from lab.bundles import SETTINGS
from lab.engines import HOOK, SHIM
from lab.host import Host
from lab.images import IMAGE, busybox, opens, results
from lab.units import System

# What a container that was given GPU 1 can open.
OUTCOMES = {"kept": opens(129), "lost": dict.fromkeys(opens(129), "EPERM")}
_HOOKS = "/run/hooks.d"


def set_engines_up(system: System, host: Host) -> None:
    """`system` sees the /lab of `host`."""
    system.write("/etc/docker/daemon.json", json.dumps({"bridge": "none", "iptables": False, "ip6tables": False}))
    system.write(f"{_HOOKS}/rocport.json", json.dumps({
        "version": "1.0.0", "hook": {"path": HOOK, "args": ["rocport-hook", "prestart"], "env": ["ROCPORT_DOOR=hook"]},
        "when": {"always": True}, "stages": ["prestart"]}))
    system.sh(f"""rocport cdi generate; rocport configure docker; systemctl restart docker
                  tar -C {busybox(host)} -cf /tmp/image.tar .
                  docker import /tmp/image.tar {IMAGE}; podman import /tmp/image.tar {IMAGE}""")


class Engine:
    """Its command line, for a door and a real runtime, which the shim then calls too."""

    def __init__(self, system: System, engine: str, door: str, runtime: str) -> None:
        self.system = system
        system.write(SETTINGS, f'runtime = "{runtime}"\n')
        request = "--device=amd.com/gpu=1" if door == "cdi" else "--env=AMD_VISIBLE_DEVICES=1"
        self.command = [engine]
        self.run_options = ["--network=none", "--user=65534", request]
        if engine == "podman":
            self.command.append(f"--runtime={SHIM if door == 'shim' else runtime}")
            self.command += [f"--hooks-dir={_HOOKS}"] if door == "hook" else []
        elif door == "shim":
            self.run_options.append("--runtime=rocport")

    def __call__(self, *arguments: str) -> str:
        return self.system.run(*self.command, *arguments).stdout.strip()

    def access(self, container: str) -> dict[str, str]:
        return results(self("exec", container, "/bin/probe"))

    @contextlib.contextmanager
    def container(self) -> Iterator[str]:
        """The id of one that was started before systemd's latest reload."""
        container = self("run", "--detach", "--stop-signal=KILL", *self.run_options, IMAGE, "/bin/sleep", "86400")
        try:
            self.system.run("systemctl", "daemon-reload")
            yield container
        finally:
            self("rm", "--force", container)
