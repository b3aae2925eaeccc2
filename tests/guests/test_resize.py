"""Pods keep their GPUs when the kubelet changes their memory and processors, which takes cgroup controllers."""

import pytest

from lab.control_plane import ControlPlane, kubernetes_host
from lab.gpu_node import GPU, THROUGH_SHIM, WHOLE, assert_one_gpu_each, four_gpus, gpu_of, restart_plugin, serve_gpus
from lab.guest import PATIENCE, Guest
from lab.guest_node import KUBELET_PORT, GuestNode
from lab.host import wait_for
from lab.pods import Pod, container, delete_all

RESIZABLE = container({GPU: 1, "memory": "64Mi"})


@pytest.fixture(scope="module")
def node():
    with kubernetes_host() as host:
        plane = ControlPlane(host)
        plane.start_scheduler()
        with Guest(host, four_gpus(), ports=[KUBELET_PORT]) as guest:
            node = GuestNode(plane, guest)
            serve_gpus(node)
            yield node


@pytest.fixture(autouse=True)
def no_pods_afterwards(node):
    yield
    delete_all(node.plane)


def assert_access_survives_changes(node, *pods):
    """Each of these makes systemd or the runtime write the container's device rules again."""
    before = [pod.access() for pod in pods]

    def wait_for_cgroups(file, value):
        for pod in pods:
            wait_for(lambda: pod.run("cat", f"/sys/fs/cgroup/{file}") == f"{value}\n", f"{file} to change", PATIENCE)

    node.system.run("systemctl", "daemon-reload")
    for pod in pods:
        pod.resize({"limits": {"memory": "128Mi"}})
    wait_for_cgroups("memory.max", 128 << 20)
    assert [pod.access() for pod in pods] == before

    # The kubelet's static CPU manager gives this pod a processor of its own, and moves all others off it.
    wait_for_cgroups("cpuset.cpus.effective", "0-1")
    Pod(node.plane, "pinned", container({"cpu": 1, "memory": "64Mi"})).running()
    wait_for_cgroups("cpuset.cpus.effective", "0")
    assert [pod.access() for pod in pods] == before


def test_access_by_cdi_survives_resource_updates(node):
    pods = Pod(node.plane, "runc", RESIZABLE), Pod(node.plane, "shim", RESIZABLE, **THROUGH_SHIM)
    assert_one_gpu_each(*(pod.running() for pod in pods))
    assert_access_survives_changes(node, *pods)


def test_device_specs_that_the_shim_adopted_survive_resource_updates(node):
    restart_plugin(node, "--handover=device-specs")
    adopted = Pod(node.plane, "shim", RESIZABLE, **THROUGH_SHIM).running()
    assert gpu_of(adopted) in WHOLE
    assert_access_survives_changes(node, adopted)
