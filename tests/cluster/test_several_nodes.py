"""Three unlike nodes in one cluster, with plugin and agent as services, on the oldest Kubernetes and the newest."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.control_plane import ADMIN_KUBECONFIG, KUBERNETES, NEWEST, OLDEST, ControlPlane, kubernetes_host
from lab.gpu_node import GPU, serve_gpus
from lab.host import ENVIRONMENT, wait_for
from lab.images import opens
from lab.machine import GIB, Card, Machine, no_driver
from lab.native_node import NativeNode
from lab.pods import Pod, container, delete_all
from lab.sharing import RESOURCE as SHARE, Extender, scheduler_configuration

SHARE_ALL_BUT_THE_FIRST = '[[pool]]\ngpus = "0000:20:00.0,0000:30:00.0"\nshare = "memory"\n'


def three_cards(gib, gfx):
    return Machine([Card(f"0000:{number}0:00.0", vram=gib * GIB, gfx=gfx) for number in (1, 2, 3)])


@pytest.fixture(scope="module", params=[OLDEST, NEWEST])
def nodes(request):
    """The first has GPUs of 8 GiB, the second of 24 GiB, and the third has none."""
    with kubernetes_host(request.param) as host, contextlib.ExitStack() as stack:
        plane = ControlPlane(host)
        plane.start_scheduler(scheduler_configuration())
        Extender(host, f"--kubeconfig={ADMIN_KUBECONFIG}")
        nodes = [stack.enter_context(NativeNode(plane, number, machine, request.param)) for number, machine in
                 enumerate([three_cards(8, 100300), three_cards(24, 110000), no_driver()], 1)]
        with ThreadPoolExecutor() as pool:
            list(pool.map(serve_gpus, nodes, [SHARE_ALL_BUT_THE_FIRST] * 2 + [""]))
        for node, gib in zip(nodes, (16, 48)):
            node.wait_for_allocatable(GPU, 1)
            node.wait_for_allocatable(SHARE, gib)
        yield nodes


@pytest.fixture
def plane(nodes):
    yield nodes[0].plane
    delete_all(nodes[0].plane)


def test_whole_gpus_come_from_every_node_that_has_one_and_labels_choose_among_them(plane, nodes):
    chosen = Pod(plane, "chosen", container({GPU: 1}), nodeSelector={f"{GPU}.gfx-target": "gfx1100"}).running()
    other = Pod(plane, "other", container({GPU: 1})).running()
    assert [(pod.node_name(), pod.access()) for pod in (chosen, other)] == [
        ("node-2", opens(128)), ("node-1", opens(128))]
    assert f"3 Insufficient {GPU}" in Pod(plane, "third", container({GPU: 1})).refusal()
    assert not [key for key in nodes[2].object()["metadata"]["labels"] if "amd.com" in key]


def test_a_share_goes_to_the_node_with_a_gpu_that_holds_it_and_kubectl_shows_where(plane):
    # The first node has 16 GiB in all, but on two GPUs.
    pods = [Pod(plane, f"large-{number}", container({SHARE: 14})) for number in range(2)]
    assert [pod.running().node_name() for pod in pods] == ["node-2"] * 2
    assert [pod.access() for pod in pods] in ([opens(129), opens(130)], [opens(130), opens(129)])
    refusal = Pod(plane, "waiting", container({SHARE: 14})).refusal()
    assert "1 no shared GPU is as large as 14 GiB" in refusal and "1 no single GPU has 14 GiB free" in refusal

    def allocated():
        overview = json.loads(plane.host.run("kubectl", "rocport", "-ojson",
                                             env={"PATH": f"{KUBERNETES}/bin:{ENVIRONMENT['PATH']}"}).stdout)
        return {node["name"]: [gpu["allocated_gib"] for gpu in node["gpus"]] for node in overview["nodes"]}

    wait_for(lambda: allocated() == {"node-1": [0, 0, 0], "node-2": [0, 14, 14]}, "the agents' reports")
