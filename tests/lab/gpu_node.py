"""A node with four GPUs that is set up as the manual says, and what its tests ask about pods."""

import base64
import json
from typing import Any

from lab import machine as machines
from lab.bundles import SETTINGS
from lab.images import only_gpu
from lab.node import KUBECONFIG, Node
from lab.pods import Pod
from lab.units import install_our_units

GPU = "amd.com/gpu"
# By render minor. The shared ones have 16 GiB each.
WHOLE = {"pci-0000-3d-00.0": 128, "pci-0000-da-00.0": 129}
SHARED = {"pci-0000-db-00.0": 130, "pci-0000-dc-00.0": 131}
THROUGH_SHIM: dict[str, Any] = {"runtimeClassName": "rocport"}
_QUICK = "--pulse=1"
_POOL = '[[pool]]\ngpus = "0000:db:00.0,0000:dc:00.0"\nshare = "memory"\n'


def four_gpus() -> machines.Machine:
    machine = machines.reference()
    machine.cards += [machines.Card("0000:db:00.0", 1), machines.Card("0000:dc:00.0", 1)]
    return machine


def serve_gpus(node: Node, settings: str = _POOL) -> None:
    """Starts the node, with the build's plugin and agent as services and the shim as a runtime of containerd."""
    install_our_units(node.system)
    node.system.write(SETTINGS, settings)
    node.system.write("/etc/default/rocport-plugin", f"OPTIONS={_QUICK}\n")
    node.system.write("/etc/default/rocport-agent", f"OPTIONS=--kubeconfig={KUBECONFIG}\n")
    node.system.sh("rocport configure containerd; systemctl enable --now rocport-plugin rocport-agent")
    node.plane.request("POST", "/apis/node.k8s.io/v1/runtimeclasses", {"metadata": {"name": "rocport"},
                                                                       "handler": "rocport"}, may_exist=True)
    node.start()


def gpu_of(pod: Pod) -> str:
    """The lasting name of the one whole GPU that a new process in the pod can open."""
    return only_gpu(WHOLE, pod.access())


def assert_one_gpu_each(*pods: Pod) -> None:
    assert sorted(map(gpu_of, pods)) == sorted(WHOLE)


def kubelet_request(node: Node, pod: Pod) -> Any:
    """What the kubelet asked of containerd for the pod's container."""
    record = json.loads(node.system.run("ctr", "--namespace=k8s.io", "containers", "info", pod.container_id()).stdout)
    value = record["Extensions"]["io.cri-containerd.container.metadata"]["value"]
    return json.loads(base64.b64decode(value))["Metadata"]["Config"]


def restart_plugin_with(node: Node, options: str) -> None:
    node.system.write("/etc/default/rocport-plugin", f"OPTIONS={_QUICK} {options}\n")
    node.system.run("systemctl", "stop", "rocport-plugin")
    node.wait_for_allocatable(GPU, 0)
    node.system.run("systemctl", "start", "rocport-plugin")


def restart_plugin(node: Node, options: str) -> None:
    restart_plugin_with(node, options)
    node.wait_for_allocatable(GPU, len(WHOLE))
