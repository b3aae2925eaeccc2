"""A test host with rocport-plugin and a stand-in kubelet."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lab import machine
from lab.bundles import SETTINGS
from lab.host import Daemon, Host
from lab.kubelet import FOLDER, Kubelet, Plugin

# The reference machine's GPUs, as the kubelet and CDI name them.
FIRST, SECOND = "0000:3d:00.0", "0000:da:00.0"
FIRST_NAME, SECOND_NAME = "pci-0000-3d-00.0", "pci-0000-da-00.0"
SPEC = "/run/cdi/rocport.json"


def instincts(*partitions: int) -> machine.Machine:
    """GPUs at 0000:10:00.0, 0000:11:00.0 and so on, each split in that many."""
    return machine.Machine([machine.Card(f"0000:{0x10 + n:02x}:00.0", 0, count, 192 * machine.GIB, 90402)
                            for n, count in enumerate(partitions)])


def time_pool(replicas: int, gpus: str = "all") -> str:
    return f'[[pool]]\ngpus = "{gpus}"\nshare = "time"\nreplicas = {replicas}\n'


def slices(name: str, replicas: int) -> list[str]:
    return [f"{name}_slice{number}of{replicas}" for number in range(replicas)]


class Node:
    """`kubelet` and `daemon` are the ones started last."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.kubelets: list[Kubelet] = []

    @property
    def kubelet(self) -> Kubelet:
        return self.kubelets[-1]

    def start_kubelet(self, folder: str = FOLDER, refusals: int = 0) -> Kubelet:
        self.stop_kubelet()
        self.kubelets.append(Kubelet(self.host, folder, refusals))
        return self.kubelet

    def stop_kubelet(self) -> None:
        if self.kubelets:
            self.kubelet.stop()

    def start_plugin(self, *flags: str, env: Mapping[str, str] | None = None) -> Daemon:
        self.daemon = self.host.spawn("rocport-plugin", *flags, env=env)
        return self.daemon

    def start(self, *flags: str, resource: str = "amd.com/gpu") -> Plugin:
        self.start_kubelet()
        self.start_plugin("-pulse=1", *flags)
        return self.kubelet.plugin(resource)

    def replace(self, path: str, text: str) -> None:
        """The plugin never sees half of it."""
        self.host.write(path + ".new", text).rename(self.host.path(path))

    def share(self, gpus: str = "all", more: str = "") -> None:
        self.replace(SETTINGS, f'[[pool]]\ngpus = "{gpus}"\nshare = "memory"\n{more}')

    def slice(self, replicas: int, gpus: str = "all") -> None:
        self.replace(SETTINGS, time_pool(replicas, gpus))

    def set_attribute(self, address: str, name: str, text: str) -> None:
        self.replace(f"/sys/bus/pci/devices/{address}/{name}", text + "\n")

    def hold_memory(self, pid: int, index: int, size: int) -> None:
        gpu_id = self.host.machine.devices()[index].gpu_id
        self.host.write(f"/sys/class/kfd/kfd/proc/{pid}/vram_{gpu_id}", f"{size}\n")

    def load_dump(self, sys: Path) -> list[dict[str, Any]]:
        """Gives the host a real machine's sysfs, with nodes to match, and returns its GPUs."""
        self.host.set_machine(machine.no_driver())
        shutil.copytree(sys, self.host.path("sys"), symlinks=True, dirs_exist_ok=True)
        gpus = list(json.loads(self.host.run("rocport", "list", "--json", "--sysfs", "/sys").stdout)["gpus"])
        self.host.sh("mkdir /dev/dri; mknod /dev/kfd c 242 0; " + "; ".join(
            f"mknod /dev/dri/renderD{gpu['render_minor']} c 226 {gpu['render_minor']}" for gpu in gpus))
        return gpus

    def cdi_names(self) -> set[str]:
        spec = json.loads(self.host.path(SPEC).read_text())
        return {f"{spec['kind']}={device['name']}" for device in spec["devices"]}

    def proc(self, name: str) -> Path:
        return Path(f"/proc/{self.daemon.pid}/{name}")
