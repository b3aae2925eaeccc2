"""The names that users' programs rely on, and the state that a node stores, as a build gives them.

    ROCPORT_BUILD=BUILD python3 -m lab.released CHECKOUT FOLDER

writes both for the build of a release. What a release wrote is never written again.
"""

import contextlib
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from lab import bundles, images
from lab.agent import SENSORS, Agent
from lab.api_stub import ApiStub
from lab.holders import Holders
from lab.host import BUILD, Host, wait_for
from lab.machine import GIB, Card, Machine
from lab.plugin_node import SPEC, Node
from lab.pod_resources import KUBELET, Grant, PodResources
from lab.sharing import ANNOTATION, Extender

SETTINGS = '[[pool]]\ngpus = "1"\nshare = "memory"\n[[pool]]\ngpus = "0"\nexclusive = true\n'
FEATURES = "/run/features"
DOCKER = "/etc/docker/daemon.json"
DOCKER_TEXT = '{\n  "log-level": "warn"\n}\n'
# By their names in FOLDER.
STATE = {"ledger.db": "/var/lib/rocport/ledger.db", "tracker.json": "/run/rocport/tracker.json",
         "undo.json": "/var/lib/rocport/configure/undo.json", "daemon.json": DOCKER,
         "checkpoint.json": f"{KUBELET}/device-plugins/kubelet_internal_checkpoint"}


def machine() -> Machine:
    """An exclusive GPU, a shared one and two partitions, under SETTINGS."""
    return Machine([Card("0000:10:00.0", unique_id=0xA1, files=SENSORS), Card("0000:20:00.0", 1),
                    Card("0000:30:00.0", 1, 2, 192 * GIB, 90402, 0x74A1)])


def _keys(tree: Any, path: str = "") -> Iterator[str]:
    if isinstance(tree, list):
        for item in tree:
            yield from _keys(item, path)
    elif isinstance(tree, dict):
        for key, value in tree.items():
            yield f"{path}.{key}"
            yield from _keys(value, f"{path}.{key}")


def _flags(*command: str) -> Iterator[str]:
    text = subprocess.check_output([BUILD / "bin" / command[0], *command[1:], "--help"], text=True)
    for names, choices in re.findall(r"^ {2,6}(-\S+)(?: TEXT:\{(.*?)\})?", text, re.MULTILINE):
        for flag in names.split(","):
            yield from (f"flag {' '.join(command)} {flag} {choice}".strip() for choice in choices.split(","))
    for name in re.findall(r"^  ([a-z-]+) ", "".join(re.split("(?i)subcommands:", text)[1:]), re.MULTILINE):
        yield from _flags(*command, name)


def _container_names(host: Host) -> Iterator[str]:
    """Each way of asking, with the nodes and their group that it gives."""
    image = images.busybox(host)
    for request in ("rocport.gpus=1 rocport.group=7 rocport.rocm=none", "rocport.gpus=pci-0000-30-00.0-p1",
                    "AMD_VISIBLE_DEVICES=2-3 ROCPORT_GROUP=video ROCPORT_ROCM=none", "DOCKER_RESOURCE_AMD_GPU=20:00.0"):
        words = request.split()
        config = bundles.spec(image, env=words) if request[0].isupper() else bundles.spec(
            image, annotations=dict(word.split("=") for word in words))
        for path, seen in images.parse_probe(bundles.run(host, config).stdout).items():
            yield f"request {request}: {path} {seen.uid}:{seen.gid}"


class BusyNode(contextlib.ExitStack):
    """Plugin, agent and extender, with a container, a pod on a partition and a pod with a share."""

    def __init__(self, host: Host) -> None:
        super().__init__()
        self.host = host
        host.write(bundles.SETTINGS, SETTINGS)
        host.write("/opt/rocm-6.2.1/lib/libhsa-runtime64.so.1", "")
        self.node = Node(host)
        self.callback(self.node.stop_kubelet)
        self.whole = self.node.start()
        self.shares = self.node.kubelet.plugin("amd.com/gpu-mem")
        self.enter_context(PodResources(host, [
            Grant("trainer", [list(self.whole.devices())[-1]], uid="11111111-1111-1111-1111-111111111111"),
            Grant("notebook", list(self.shares.devices())[:4], namespace="lab", resource="amd.com/gpu-mem",
                  uid="22222222-2222-2222-2222-222222222222")]))
        self.api = self.enter_context(contextlib.closing(ApiStub(host)))
        self.api.put("nodes", {"metadata": {"name": "node"}})
        Holders(host).start("box")
        self.agent = Agent(host, f"--feature-file={FEATURES}", f"--kubeconfig={self.api.kubeconfig}",
                           "--node-name=node")
        wait_for(lambda: len([each for each in self.agent.scrape().select("container_gpu_held_seconds_total")
                              if each.value > 0.5]) == 3, "three holders to be billed")
        wait_for(lambda: self.report().count('"pod"') == 2, "the node's report")

    def report(self) -> str:
        return str(self.api.objects["nodes"]["node"]["metadata"].get("annotations", {}).get(ANNOTATION, ""))

    def names(self, checkout: Path) -> set[str]:
        return {*self._served_names(), *_container_names(self.host),
                *(name for program in ("rocport", "rocport-plugin", "rocport-agent", "rocport-scheduler",
                                       "kubectl-rocport") for name in _flags(program)),
                *(f"chart {key}" for key in _keys(yaml.safe_load(
                    (checkout / "deploy/helm/rocport/values.yaml").read_text()))),
                *(f"setting {key}" for key in re.findall(r"^#(\w+) =", (checkout / "deploy/config.toml").read_text(),
                                                         re.MULTILINE))}

    def _served_names(self) -> Iterator[str]:
        yield from (f"cdi {name}" for name in self.node.cdi_names())
        yield from (f"spec {key}" for key in _keys(json.loads(self.host.path(SPEC).read_text())))
        yield from (f"label {line}" for line in self.host.path(FEATURES).read_text().splitlines())
        for sample in self.agent.scrape().samples:
            yield f"metric {sample.name} {','.join(sorted(sample.labels))} {sample.labels.get('task', '')}".strip()
        for plugin in self.whole, self.shares:
            yield from (f"device {plugin.resource} {plugin.endpoint} {each}" for each in plugin.devices())
            given = plugin.allocate(next(iter(plugin.devices())))
            yield from (f"allocation {key}={value}" for key, value in (given.variables | given.annotations).items())
        for command in "list --json", "usage --format=json", "doctor --json", "vfio status --json":
            output = self.host.run("rocport", *command.split(), check=False).stdout
            yield from (f"output {command} {key}" for key in _keys(json.loads(output)))
        extender = Extender(self.host, f"--kubeconfig={self.api.kubeconfig}").wait_until_listed()
        for method, path in (("GET", "/healthz"), ("GET", "/readyz"), ("POST", "/filter"), ("POST", "/prioritize"),
                             ("POST", "/bind")):
            yield f"route {method} {path} {extender.exchange(method, path)[0]}"

    def save_state(self, folder: Path) -> None:
        self.host.write(DOCKER, DOCKER_TEXT)
        self.host.run("rocport", "configure", "docker")
        self.agent.daemon.stop()
        for name, path in STATE.items():
            shutil.copyfile(self.host.path(path), folder / name)
        (holding,) = self.host.path("/run/rocport/holdings").iterdir()
        (folder / "holding").write_text(f"{holding.name}\n{holding.read_text()}")
        (folder / "node-report.json").write_text(self.report())
        (folder / "bill.csv").write_text(self.host.run("rocport", "usage", "--format=csv").stdout)


def main() -> None:
    checkout, folder = map(Path, sys.argv[1:])
    with Host(machine=machine()) as host, BusyNode(host) as node:
        (folder / "names.txt").write_text("".join(f"{name}\n" for name in sorted(node.names(checkout))))
        node.save_state(folder)


if __name__ == "__main__":
    main()
