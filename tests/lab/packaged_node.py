"""A node that gets the Debian packages as an operator would install them, in a test host or in a guest."""

import json

from lab import packages
from lab.gpu_node import GPU
from lab.host import Result, wait_for
from lab.node import Node
from lab.units import System, unit_property

SPEC = "/run/cdi/rocport.json"
SERVICES = ("rocport-plugin", "rocport-dra", "rocport-agent")
_DOCKER_JSON = json.dumps({"bridge": "none", "iptables": False, "ip6tables": False, "default-runtime": "runc",
                           "runtimes": {"other": {"path": "/usr/bin/crun"}}}, indent="\t")


def prepare(node: Node) -> None:
    """For a system without the build's programs."""
    packages.stage(node.host)
    node.system.sh(packages.FORGET_LENT_LIBRARIES)
    node.system.write("/etc/docker/daemon.json", _DOCKER_JSON)


def dpkg(system: System, arguments: str) -> Result:
    """With nothing on standard input, so a question about a file is a failure."""
    return system.sh(f"dpkg --force-unsafe-io --no-triggers {arguments}")


def install_without_kubernetes(node: Node) -> None:
    dpkg(node.system, "--install $(ls /lab/debs/*.deb | grep -Ev 'rocport-(agent|kubernetes)')")


def install_the_rest_and_start(node: Node) -> None:
    dpkg(node.system, "--install /lab/debs/rocport-agent_*.deb /lab/debs/rocport-kubernetes_*.deb")
    node.system.sh("rocport configure docker --default; rocport configure containerd; rocport configure podman")
    node.start()
    node.wait_for_allocatable(GPU, 2)


def purge(node: Node) -> None:
    node.system.run("systemctl", "stop", "docker.socket", "docker")
    dpkg(node.system, f"--purge {' '.join(packages.NAMES)}")
    node.wait_for_allocatable(GPU, 0)


def cdi_names(system: System) -> set[str]:
    return {device["name"] for device in json.loads(system.read(SPEC) or '{"devices": []}')["devices"]}


def wait_for_gpus_in_spec(node: Node, count: int) -> None:
    wait_for(lambda: sum(name.isdigit() for name in cdi_names(node.system)) == count, f"{count} GPUs in the spec",
             node.plane.patience)


def wait_for_plugin(node: Node) -> None:
    """The Node object may still say what an earlier plugin offered."""
    invocation = f"_SYSTEMD_INVOCATION_ID={unit_property(node.system, 'rocport-plugin', 'InvocationID')}"
    wait_for(lambda: "registered with the kubelet" in node.system.run("journalctl", invocation).stdout,
             "the plugin to register", node.plane.patience)
    node.wait_for_allocatable(GPU, 2)
