"""The cluster's bill with the agent as a service of its host, on the oldest Kubernetes and the newest."""

import json

import pytest

from lab.agent import PORT, Metrics, http_get
from lab.bills import ERROR_AT_EACH_END, INCOMPLETE, TimedPod, cluster_bill, run_usage, wait_for_complete_bill
from lab.books import wait_until_drained
from lab.control_plane import KUBERNETES, NEWEST, OLDEST, ControlPlane, kubernetes_host
from lab.gpu_node import GPU, serve_gpus
from lab.host import BIN, REPOSITORY, wait_for
from lab.images import IMAGE
from lab.native_node import NativeNode
from lab.node import CONTAINERD_CONFIG, KUBECONFIG
from lab.pods import Pod, container, delete_all


@pytest.fixture(scope="module", params=[OLDEST, NEWEST])
def node(request):
    """Set up step by step, as the command's own messages say."""
    with kubernetes_host(request.param) as host, NativeNode(ControlPlane(host), version=request.param) as node:
        plane = node.plane
        serve_gpus(node, "")
        node.wait_for_allocatable(GPU, 2)
        wait_for(lambda: "apply usage-rbac.yaml" in run_usage(plane).stderr, "the first hint", plane.patience)
        plane.kubectl("apply", "-f-", stdin=(REPOSITORY / "deploy/usage-rbac.yaml").read_text())
        result = run_usage(plane)
        assert result.returncode == INCOMPLETE and f"--listen=:{PORT}" in result.stderr
        node.system.write("/etc/default/rocport-agent", f"OPTIONS=--kubeconfig={KUBECONFIG} --listen=:{PORT}\n")
        node.system.run("systemctl", "restart", "rocport-agent")
        wait_for_complete_bill(plane, "node")
        yield node


@pytest.fixture
def plane(node):
    yield node.plane
    delete_all(node.plane)


def metrics(node):
    return Metrics(http_get(node.system, PORT, "/metrics"))


def wait_until_released(node):
    wait_for(lambda: not metrics(node).select("container_gpu_usable"), "the release")
    wait_until_drained(node.system)


def test_the_clusters_bill_is_the_nodes_own_in_every_format(plane, node):
    plane.kubectl("label", "namespace", "default", "centre=4711")
    longest = TimedPod(plane, "default", "job", node.name, 4, {"team": "vision"}).longest()
    wait_until_released(node)
    node.system.run("systemctl", "restart", "rocport-agent")
    line = wait_for_complete_bill(plane, "pod").lines["job"]
    assert 4 <= float(line["gpu_seconds"]) <= longest + ERROR_AT_EACH_END
    for host in plane.host, node.system:
        host.write("/lab/prices.csv", "*,3600\n")
    options = "--by=label:team,label:centre,image,gpu", "--prices=/lab/prices.csv"
    for form in "table", "csv":
        own = node.system.run("rocport", "usage", *options, f"--format={form}").stdout
        assert run_usage(plane, *options, f"--format={form}").stdout == own
    assert own.splitlines()[1].startswith(f"vision,4711,{IMAGE},node-1,")


def test_a_gpu_that_only_an_init_container_asks_for_is_shown_and_billed_until_the_pod_ends(plane, node):
    def holders():
        report = node.object()["metadata"]["annotations"]["rocport/gpus"]
        return json.dumps(json.loads(report)).count("default/warm")

    pod = Pod(plane, "warm", container(command=["sh", "-c", "until [ -e /dev/shm/done ]; do sleep 0.2; done"]),
              nodeName=node.name, initContainers=[container({GPU: 1}, name="setup", command=["true"])]).running()
    wait_for(lambda: cluster_bill(plane, "pod").seconds("warm") > 10, "ten seconds", plane.patience)
    assert holders() == 1 and metrics(node).value("container_gpu_usable", pod="warm", container="setup") == 1
    pod.run("touch", "/dev/shm/done")
    wait_for(lambda: holders() == 0, "the GPU to be free while the pod's object stays", plane.patience)
    lines = cluster_bill(plane, "pod").lines
    assert (lines["warm"]["namespace"], lines["warm"]["holdings"]) == ("default", 1)
    assert not any(name.startswith("uid:") for name in lines)


def test_the_image_that_a_tenant_names_stays_text(plane, node):
    Pod(plane, "odd", container({GPU: 1}, image="a\0b\u202ec" + "é" * 300), nodeName=node.name)
    images = wait_for(lambda: cluster_bill(plane, "image").lines.keys() - {"", IMAGE}, "its image", plane.patience)
    assert images == {r"a\x00b\xe2\x80\xaec" + "é" * 118}


def test_a_ledger_that_cannot_be_written_makes_the_bill_incomplete_at_once(plane, node):
    # A copy that misses a write, or a holding that ends with the agent away, would leave a gap for good.
    wait_until_released(node)
    node.system.run("systemctl", "stop", "rocport-agent")
    node.system.sh("mkdir -p /lab/kept; cd /var/lib/rocport; cp ledger.db /lab/kept; mount -t tmpfs -o size=1m full .;"
                   "cp /lab/kept/ledger.db /var/lib/rocport; cat /dev/zero >/var/lib/rocport/filler || true;"
                   "systemctl start rocport-agent")
    wait_for(lambda: metrics(node).value("ledger_writable") == 0, "the disk to be full")
    bill = cluster_bill(plane, "node")
    assert (bill.status, bill.missing) == (INCOMPLETE, {node.name: "gap"})
    node.system.sh("rm /var/lib/rocport/filler")
    wait_for_complete_bill(plane, "node")


def test_a_pod_that_starts_without_its_gpu_is_told_and_not_billed(plane, node):
    node.system.sh(f"sed -i 's/enable_cdi = true/enable_cdi = false/' {CONTAINERD_CONFIG}")
    node.system.run("systemctl", "restart", "containerd")
    Pod(plane, "bare", container({GPU: 1}), nodeName=node.name).running()
    events = "/api/v1/namespaces/default/events?fieldSelector=reason=GpuUnusable"
    (event,) = wait_for(lambda: plane.request("GET", events)["items"], "the event", plane.patience)
    assert event["involvedObject"]["name"] == "bare" and "turn on CDI" in event["message"]
    assert metrics(node).value("container_gpu_usable", pod="bare") == 0
    wait_for(lambda: float(cluster_bill(plane, "pod").lines["bare"]["unusable_gpu_seconds"]) > 1, "unusable time")
    assert cluster_bill(plane, "pod").seconds("bare") == 0


def test_progress_shows_on_a_terminal_and_nowhere_else(plane):
    command = f"PATH={KUBERNETES}/bin:{BIN} kubectl rocport usage"
    assert "asked 1 of 1 nodes" in plane.host.run("script", "-qc", command, "/dev/null").stdout
    assert "asked" not in run_usage(plane).stderr
