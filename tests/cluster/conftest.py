"""The tests of one file share a cluster, so each file stays with one of pytest's workers."""

import functools

import pytest

from lab.control_plane import ControlPlane, kubernetes_host
from lab.dra_rig import Rig
from lab.gpu_node import GPU, WHOLE, four_gpus, serve_gpus
from lab.native_node import NativeNode
from lab.pods import Pod, delete_all
from lab.sharing import scheduler_configuration


@pytest.fixture(scope="module")
def plane():
    with kubernetes_host() as host:
        yield ControlPlane(host)


@pytest.fixture(scope="module")
def node(plane):
    plane.start_scheduler(scheduler_configuration())
    with NativeNode(plane, machine=four_gpus()) as node:
        serve_gpus(node)
        yield node


@pytest.fixture
def new_pod(node):
    """Makes pods that end with the test; takes Pod's arguments after the first."""
    node.wait_for_allocatable(GPU, len(WHOLE))
    yield functools.partial(Pod, node.plane)
    delete_all(node.plane)


@pytest.fixture
def new_rig(plane, new_host):
    """Makes a node for rocport-dra that has no real kubelet; takes a machine and the node's name."""
    rigs = []

    def make(machine=None, name=""):
        rigs.append(Rig(plane, new_host(machine=machine), name))
        return rigs[-1]

    yield make
    for each in rigs:
        each.api.close()
        print(each.daemon.log())


@pytest.fixture
def rig(new_rig):
    return new_rig()
