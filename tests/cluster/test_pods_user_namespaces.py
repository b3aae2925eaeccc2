"""Pods with `hostUsers: false`, which containerd 1.7 refuses."""

import pytest

from lab.gpu_node import GPU, THROUGH_SHIM, assert_one_gpu_each, four_gpus, serve_gpus
from lab.images import IMAGE_RENDER_GID, OPENS, Seen, parse_probe
from lab.native_node import NativeNode
from lab.pods import NOBODY, container
from lab.trees import tree


@pytest.fixture(scope="module")
def node(plane):
    plane.start_scheduler()
    with NativeNode(plane, machine=four_gpus(), binds={"/lab/testing": tree("testing")}) as node:
        node.take_engine_from("/lab/testing")
        serve_gpus(node)
        yield node


def test_pods_in_user_namespaces_open_their_gpus_under_containerd_2(node, new_pod):
    assert node.object()["status"]["nodeInfo"]["containerRuntimeVersion"].startswith("containerd://2.")
    apart = {"hostUsers": False, "hostNetwork": False}
    pods = (new_pod("runc", container({GPU: 1}), **apart),
            new_pod("shim", container({GPU: 1}), **apart, **THROUGH_SHIM))
    assert_one_gpu_each(*(pod.running() for pod in pods))
    for pod in pods:
        assert int(pod.run("cat", "/proc/self/uid_map").split()[1]) > 0
        assert set(parse_probe(pod.run("probe")).values()) == {Seen(OPENS, NOBODY, IMAGE_RENDER_GID, 0o660)}
