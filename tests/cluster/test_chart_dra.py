"""Two releases of the chart, for a DRA node and a device-plugin node. The tests run in order; the last leaves DRA."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import packages
from lab.bills import wait_for_complete_bill
from lab.chart import CONTROLLERS, REACH_API_SERVER, Chart
from lab.control_plane import ControlPlane, kubernetes_host
from lab.dra import RETRY_INTERVAL, USE_DRA, Claim, devices, slices
from lab.gpu_node import GPU, gpu_of
from lab.host import wait_for
from lab.native_node import NativeNode
from lab.packaged_node import SPEC
from lab.pods import Pod, container

DRIVER = "--namespace=rocport", "daemonset/rocport-node", "--container=dra"


@pytest.fixture(scope="module")
def nodes():
    def start(node, api):
        node.turn_cdi_on()
        node.configure_kubelet(syncFrequency=RETRY_INTERVAL)
        node.start()
        node.import_archive(f"/lab/image/{packages.image().name}")
        plane.request("PATCH", f"/api/v1/nodes/{node.name}", {"metadata": {"labels": {"gpu-api": api}}})

    with kubernetes_host() as host, contextlib.ExitStack() as stack:
        plane = ControlPlane(host)
        nodes = [stack.enter_context(NativeNode(plane, number, binds={"/lab/image": packages.image().parent}))
                 for number in (1, 2)]
        plane.start_scheduler()
        plane.start_controllers(*CONTROLLERS, "resource-claim-controller")
        with ThreadPoolExecutor() as pool:
            list(pool.map(start, nodes, ("dra", "device-plugin")))
        yield nodes


@pytest.fixture(scope="module")
def chart(nodes):
    chart = Chart(nodes[0].plane)
    chart.install({"node": {"nodeSelector": {"gpu-api": "device-plugin"}}, **REACH_API_SERVER}, release="other")
    chart.install({"node": {"nodeSelector": {"gpu-api": "dra"}, "settings": USE_DRA}, **REACH_API_SERVER}, wait=True)
    # A pod that is ready has published them.
    assert len(devices(chart.plane, "node-1")) == 2
    return chart


@pytest.fixture(scope="module")
def lasting(chart):
    """A pod with a claim, which lives through the upgrades."""
    return Claim(chart.plane, "lasting").pod().running()


def wait_for_end(plane, pod):
    wait_for(lambda: not plane.request("GET", f"/api/v1/pods?fieldSelector=metadata.name={pod.name}")["items"],
             f"{pod.name} to end", plane.patience)


def test_claims_go_to_the_one_node_and_limits_to_the_other_and_one_bill_has_both(nodes, chart, lasting):
    plane = chart.plane
    limited = Pod(plane, "limited", container({GPU: 1})).running()
    assert (lasting.node_name(), limited.node_name()) == ("node-1", "node-2") and gpu_of(lasting) and gpu_of(limited)
    assert [node.allocatable(GPU) for node in nodes] == [0, 2]
    wait_for_complete_bill(plane, "node")
    assert "forbidden" not in plane.kubectl("logs", *DRIVER).stdout.lower()
    report = plane.kubectl("exec", *DRIVER, "--", "rocport", "doctor").stdout
    assert re.search("^ok +dra ", report, re.MULTILINE) and re.search("^ok +cdi ", report, re.MULTILINE), report


def test_helm_test_gets_its_gpu_by_a_claim(chart):
    """Owner and device cgroup both let its opens through, and no driver answers."""
    assert chart.helm("test", "rocport", check=False).returncode == 1
    log = chart.plane.kubectl("logs", "--namespace=rocport", "rocport-validation").stdout
    assert re.findall(r"/dev/(kfd|dri)\S*: (.*)", log) == [
        (each, "No such device or address") for each in ("kfd", "dri")]
    pod = chart.plane.request("DELETE", "/api/v1/namespaces/rocport/pods/rocport-validation")
    assert pod["spec"]["nodeName"] == "node-1"


def test_an_upgrade_spares_running_pods_and_one_that_is_deleted_meanwhile_ends(nodes, chart, lasting):
    plane, host = chart.plane, nodes[0].host
    doomed = Claim(plane, "doomed").pod().running()
    before, freed = (lasting.container_id(), gpu_of(lasting)), gpu_of(doomed)
    # A new image that is slow to come holds the gap open.
    chart.upgrade({"image": {"tag": "late", "pullPolicy": "Never"}})
    wait_for(lambda: not host.path("/opt/rocport/rocport-hook").exists(), "the old pod to end", plane.patience)
    assert host.read(SPEC) is None and gpu_of(lasting) == before[1]
    doomed.delete()
    wait_for(lambda: "terminated" in doomed.status()["containerStatuses"][0]["state"], "its container to end")
    host.run("ctr", "--namespace=k8s.io", "images", "tag", f"localhost/rocport:{packages.version()}",
             "localhost/rocport:late")
    wait_for_end(plane, doomed)
    assert gpu_of(Claim(plane, "next").pod().running()) == freed
    assert (lasting.container_id(), gpu_of(lasting)) == before


def test_on_the_way_back_the_plugin_gets_each_gpu_once_its_claim_has_ended(nodes, chart, lasting):
    plane = chart.plane
    plane.request("DELETE", "/api/v1/namespaces/default/pods?fieldSelector=metadata.name=next")
    chart.upgrade({"node": {"settings": ""}})
    wait_for(lambda: not slices(plane, "node-1"), "the slices to go", plane.patience)
    nodes[0].wait_for_allocatable(GPU, 1)
    assert gpu_of(Pod(plane, "back", container({GPU: 1}), nodeName="node-1").running()) != gpu_of(lasting)
    lasting.delete()
    wait_for_end(plane, lasting)
    nodes[0].wait_for_allocatable(GPU, 2)
