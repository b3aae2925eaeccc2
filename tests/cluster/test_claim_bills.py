"""ResourceClaims on a real kubelet, as metrics, bills and `kubectl rocport` have them."""

import json

import pytest

from lab import dra
from lab.agent import PORT, Metrics, http_get
from lab.bills import wait_for_complete_bill
from lab.books import query, wait_until_drained
from lab.control_plane import KUBERNETES, ControlPlane, kubernetes_host
from lab.dra import Claim
from lab.gpu_node import GPU, WHOLE
from lab.host import BIN, REPOSITORY, wait_for
from lab.native_node import NativeNode
from lab.node import KUBECONFIG
from lab.pods import Pod, container, delete_all


@pytest.fixture(scope="module")
def node():
    with kubernetes_host() as host, NativeNode(ControlPlane(host, dra.ALPHA_API, dra.ALPHA_GATES)) as node:
        node.plane.start_scheduler(None, dra.ALPHA_GATES)
        node.plane.kubectl("apply", "-f-", stdin=(REPOSITORY / "deploy/usage-rbac.yaml").read_text())
        node.configure_kubelet("DRAExtendedResource")
        dra.serve_claims(node)
        node.system.write("/etc/default/rocport-agent", f"OPTIONS=--kubeconfig={KUBECONFIG} --listen=:{PORT}\n")
        node.system.run("systemctl", "restart", "rocport-agent")
        node.plane.start_controllers("resource-claim-controller", "garbagecollector")
        dra.wait_for_devices(node.plane, node.name, list(WHOLE))
        yield node


def series(node, name, *labels):
    return sorted(tuple(each.labels.get(label, "") for label in labels)
                  for each in Metrics(http_get(node.system, PORT, "/metrics")).select(name))


def wait_for_payers(node, *payers):
    wait_for(lambda: series(node, "container_gpu_held_seconds_total", "pod", "container") == list(payers),
             f"{payers} to pay", node.plane.patience)


def end_pods(node):
    delete_all(node.plane)
    wait_for_payers(node)
    wait_until_drained(node.system)


def test_a_claim_of_two_pods_shows_under_both_and_is_billed_once(node):
    plane = node.plane
    claim = Claim(plane, "common")
    first = claim.pod("first").running()
    claim.pod("a-later").running()
    wait_for(lambda: series(node, "container_gpu_info", "namespace", "pod", "claim") == [
        ("default", "a-later", "common"), ("default", "first", "common")], "both in the metrics")
    wait_for_payers(node, ("first", "main"))

    def overview():
        return json.loads(plane.host.run("env", f"PATH={KUBERNETES}/bin:{BIN}", "kubectl", "rocport", "-ojson").stdout)

    wait_for(lambda: [(pod["name"], pod["claims"]) for each in overview()["nodes"] for gpu in each["gpus"]
                      for pod in gpu["pods"]] == [("a-later", ["common"]), ("first", ["common"])], "both in kubectl")
    assert overview()["cluster"].items() >= {"whole_allocated": 1, "whole_free": 1}.items()

    first.delete()
    wait_for_payers(node, ("a-later", "main"))
    end_pods(node)
    (one, start, handed), (two, taken, end) = query(node.system, """
        SELECT pod, min(steady_end_ms - end_ms + start_ms), max(steady_end_ms) FROM holdings GROUP BY key ORDER BY 2""")
    assert (one, two, handed) == ("first", "a-later", taken)
    assert wait_for_complete_bill(plane, "namespace").seconds("default") == (end - start) / 1000


def test_extended_resources_and_init_containers_are_billed_and_admin_access_is_not(node):
    plane = node.plane
    plane.kubectl("label", "namespace", "default", "resource.kubernetes.io/admin-access=true")
    Pod(plane, "plain", container({GPU: 1}), container(name="idle")).running()
    Claim(plane, "early")
    Pod(plane, "warm", container(), resourceClaims=[{"name": "gpu", "resourceClaimName": "early"}], initContainers=[
        container(name="init", command=["true"], resources={"claims": [{"name": "gpu"}]})]).running()
    Claim(plane, "watch", requests=[dra.request(adminAccess=True)]).pod().running()
    wait_for(lambda: series(node, "container_gpu_info", "pod", "container", "portion") == [
        ("plain", "main", "whole"), ("warm", "init", "whole"), ("watch", "main", "admin")], "all in the metrics")
    wait_for_payers(node, ("plain", "main"), ("warm", "init"))
    end_pods(node)
    assert query(node.system, "SELECT pod, container, count(DISTINCT key) FROM holdings "
                              "WHERE pod NOT IN ('first', 'a-later') GROUP BY 1, 2") == [
        ("plain", "main", 1), ("warm", "init", 1)]
