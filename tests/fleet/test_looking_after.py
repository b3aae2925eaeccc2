"""An operator's week on one real kubelet: a card is split and joined, and errors appear under a pod."""

import json
import time

import pytest

from lab import prometheus
from lab.agent import PORT
from lab.control_plane import ControlPlane, kubernetes_host
from lab.gpu_node import GPU, restart_plugin_with, serve_gpus
from lab.host import REPOSITORY, wait_for
from lab.images import OPENS
from lab.native_node import NativeNode
from lab.partitions import Driver, splittable
from lab.pods import Pod, container, delete_all
from lab.terminal import Terminal

FIRST, SECOND = "0000:10:00.0", "0000:11:00.0"
RENDER_NODES = {FIRST: "/dev/dri/renderD128", SECOND: "/dev/dri/renderD136"}


@pytest.fixture(scope="module")
def node():
    machine = splittable(1, 1)
    for card in machine.cards:
        card.files["ras/aca_umc"] = "ue: 0\nce: 0\nde: 0"
    with kubernetes_host() as host:
        plane = ControlPlane(host)
        plane.start_scheduler()
        with NativeNode(plane, machine=machine, binds={"/lab/prometheus": prometheus.programs()}) as node:
            serve_gpus(node, settings="")
            yield node


@pytest.fixture
def tenant(node):
    node.wait_for_allocatable(GPU, 2)
    yield Pod(node.plane, "tenant", container({GPU: 1})).running()
    delete_all(node.plane)


@pytest.fixture
def mixed_naming(node):
    restart_plugin_with(node, "--resource_naming_strategy=mixed")
    yield
    restart_plugin_with(node, "")


def render_nodes(pod):
    return {path for path, result in pod.access().items() if "render" in path and result == OPENS}


def cards_of(pod):
    """Its own, and the other."""
    return (FIRST, SECOND) if render_nodes(pod) == {RENDER_NODES[FIRST]} else (SECOND, FIRST)


def partition(node, card, mode, check=True):
    return node.system.run("rocport", "partition", card, mode, check=check)


def test_a_card_is_split_and_joined_while_a_pod_on_another_keeps_running(node, tenant):
    own, other = cards_of(tenant)
    before = tenant.container_id()
    with Driver(node.system):
        assert "pod default/tenant" in partition(node, own, "CPX", check=False).stderr
        partition(node, other, "CPX")
        node.wait_for_allocatable(GPU, 1)
        partition(node, other, "SPX")
        node.wait_for_allocatable(GPU, 2)
        assert render_nodes(Pod(node.plane, "next", container({GPU: 1})).running()) == {RENDER_NODES[other]}
    assert (tenant.status()["phase"], tenant.container_id()) == ("Running", before)
    assert render_nodes(tenant) == {RENDER_NODES[own]}
    assert "Unhealthy" not in node.plane.kubectl("get", "events", "--all-namespaces").stdout


def test_a_pod_that_waits_for_its_image_keeps_its_card_from_changing(node, tenant):
    _, other = cards_of(tenant)
    waiting = Pod(node.plane, "waiting", container({GPU: 1}, image="localhost/absent:1"))
    waiting.wait_until(lambda status: "ErrImageNeverPull" in json.dumps(status), "to wait for its image")
    with Driver(node.system) as driver:
        assert "is in use by pod default/waiting" in partition(node, other, "CPX", check=False).stderr
        assert driver.changes == []
    node.wait_for_allocatable(GPU, 2)


def test_with_mixed_naming_pods_get_the_new_partitions_at_once(node, mixed_naming):
    node.wait_for_allocatable("amd.com/spx_nps1", 2)
    with Driver(node.system):
        partition(node, FIRST, "QPX")
        node.wait_for_allocatable("amd.com/qpx_nps1", 4)
        assert len(render_nodes(Pod(node.plane, "slices", container({"amd.com/qpx_nps1": 2})).running())) == 2
        delete_all(node.plane)
        partition(node, FIRST, "SPX")
    node.wait_for_allocatable("amd.com/spx_nps1", 2)


def test_errors_under_a_pod_show_everywhere_within_a_minute_and_no_new_pod_gets_the_gpu(node, tenant):
    own, other = cards_of(tenant)
    host, plane = node.system, node.plane
    host.write("/etc/rules.yml", (REPOSITORY / "deploy/monitoring/alerts.yml").read_text())
    job = prometheus.documented_job("static_configs") | {"static_configs": [{"targets": [f"localhost:{PORT}"]}]}
    server = prometheus.Prometheus(host, [job], ["/etc/rules.yml"])
    server.wait_for_data("rocport_gpu_healthy")

    with Terminal(host) as terminal:
        terminal.enter("rocport top")
        terminal.wait_for("healthy", "default/tenant")
        # The worst case: the counters have just been read. Nothing below has them read sooner.
        host.run("rocport", "health")
        host.write(f"/sys/bus/pci/devices/{own}/ras/aca_umc", "ue: 2\nce: 0\nde: 0\n")
        deadline = time.monotonic() + 60
        for what, shows in {
                "rocport top": lambda: "uncorrectable" in terminal.screen(),
                "the pod's event": lambda: "2 uncorrectable errors" in plane.kubectl("describe", "pod/tenant").stdout,
                "the alert": lambda: server.query('ALERTS{alertname="GpuUnhealthy", alertstate="firing"}')}.items():
            wait_for(shows, what, deadline - time.monotonic())
            print(f"{what} after {60 - deadline + time.monotonic():.0f} s")
    assert tenant.status()["phase"] == "Running"

    delete_all(plane)
    node.wait_for_allocatable(GPU, 1)
    assert render_nodes(Pod(plane, "first", container({GPU: 1})).running()) == {RENDER_NODES[other]}
    second = Pod(plane, "second", container({GPU: 1}))
    assert f"Insufficient {GPU}" in second.refusal()
    host.run("rocport", "health", "accept", own)
    assert render_nodes(second.running()) == {RENDER_NODES[own]}
    wait_for(lambda: not server.query("ALERTS"), "the alert to end")
