"""The cluster's bill under the chart, on three real kubelets. The tests run in order, and the last loses a node."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import packages
from lab.bills import ERROR_AT_EACH_END, INCOMPLETE, TimedPod, cluster_bill, run_usage, wait_for_complete_bill
from lab.chart import CONTROLLERS, REACH_API_SERVER, Chart
from lab.control_plane import ControlPlane, kubernetes_host
from lab.gpu_node import GPU
from lab.host import wait_for
from lab.native_node import NativeNode
from lab.pods import Pod, container


@pytest.fixture(scope="module")
def nodes():
    def start(node):
        node.turn_cdi_on()
        node.start()
        node.import_archive(f"/lab/image/{packages.image().name}")

    with kubernetes_host() as host, contextlib.ExitStack() as stack:
        plane = ControlPlane(host)
        nodes = [stack.enter_context(NativeNode(plane, number, binds={"/lab/image": packages.image().parent}))
                 for number in (1, 2, 3)]
        with ThreadPoolExecutor() as pool:
            list(pool.map(start, nodes))
        plane.start_scheduler()
        plane.start_controllers(*CONTROLLERS)
        Chart(plane).install({"usage": {"readers": [{"kind": "User", "name": "clerk"}]}, **REACH_API_SERVER}, wait=True)
        for node in nodes:
            node.wait_for_allocatable(GPU, 2)
        for name, centre in ("ml", "4711"), ("lab", "4712"):
            plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": {"centre": centre}}})
        wait_for_complete_bill(plane, "node")
        yield nodes


@pytest.fixture
def plane(nodes):
    return nodes[0].plane


def agent_pod(plane, node):
    pods = plane.request("GET", f"/api/v1/namespaces/rocport/pods?fieldSelector=spec.nodeName={node}")["items"]
    return next((pod for pod in pods if "deletionTimestamp" not in pod["metadata"]), None)


def test_only_those_whom_rbac_allows_get_a_bill(plane):
    assert run_usage(plane, "--as=clerk").returncode == 0
    plane.kubectl("create", "clusterrolebinding", "viewer", "--clusterrole=rocport-reader", "--user=viewer")
    plane.kubectl("create", "role", "lister", "-n", "rocport", "--verb=list", "--resource=configmaps")
    plane.kubectl("create", "rolebinding", "lister", "-n", "rocport", "--role=lister", "--user=viewer")
    for user in "nobody", "viewer":
        result = run_usage(plane, f"--as={user}")
        assert (result.returncode, result.stdout) == (1, "") and "forbidden" in result.stderr


def test_a_tenants_pod_reaches_the_agent_and_cannot_read_usage(plane):
    def token(namespace, account, *options):
        return plane.kubectl("create", "token", "-n", namespace, account, *options).stdout.strip()

    def ask(path, secret=""):
        return tenant.run("sh", "-c", f"printf 'GET {path} HTTP/1.0\\r\\nRocport-Token: {secret}\\r\\n\\r\\n' | "
                                      f"busybox nc {address} 9487 | head -c 4000")

    plane.kubectl("create", "serviceaccount", "tenant", "-n", "default")
    address = agent_pod(plane, "node-1")["status"]["podIP"]
    tenant = Pod(plane, "tenant", container(), nodeName="node-1").running()
    ours = "--audience=rocport-usage/node-1"
    assert " 200 " in ask("/usage?by=pod", token("rocport", "rocport-usage", ours))
    for secret, reason in [("", "needs a token"), ("guess", "not valid"), (token("default", "tenant"), "not valid"),
                           (token("default", "tenant", ours), "may not get usage"),
                           (token("rocport", "rocport-usage", "--audience=rocport-usage/node-2"), "not valid")]:
        answer = ask("/usage?by=pod", secret)
        assert " 403 " in answer and reason in answer
    tenant.delete()


def test_the_bill_holds_while_an_agent_is_replaced_and_names_a_node_that_is_lost(plane, nodes):
    pods = {"ml": [TimedPod(plane, "ml", "across", "node-1", 45, {"centre": "9"}),
                   TimedPod(plane, "ml", "short", "node-2", 10)],
            "lab": [TimedPod(plane, "lab", "middle", "node-2", 20)]}
    doomed = TimedPod(plane, "lab", "doomed", "node-3", 5)
    with ThreadPoolExecutor() as pool:
        ends = {pod: pool.submit(pod.longest) for pod in (*pods["ml"], *pods["lab"], doomed)}
        wait_for(lambda: cluster_bill(plane, "pod").seconds("across") > 2, "the first seconds", plane.patience)
        # The old ledger is moved away too, so that the two overlap.
        old = agent_pod(plane, "node-1")["metadata"]["name"]
        plane.kubectl("delete", "pod", "-n", "rocport", old, "--wait=false")
        nodes[0].system.sh("mv /var/lib/rocport/ledger.db /var/lib/rocport/old.db")

        ends[doomed].result()
        wait_for(lambda: cluster_bill(plane, "pod").seconds("doomed") >= 5, "the doomed pod's bill", plane.patience)
        plane.kubectl("exec", "-n", "rocport", agent_pod(plane, "node-3")["metadata"]["name"], "-c", "agent", "--",
                      "rocport", "ledger", "export", "/var/lib/rocport/retired.db")
        plane.host.write("/lab/retired.db", nodes[2].system.path("/var/lib/rocport/retired.db").read_bytes())
        plane.host.run("ip", "link", "delete", "node-3")
    longest = {pod: end.result() for pod, end in ends.items()}
    plane.host.write("/lab/old.db", nodes[0].system.path("/var/lib/rocport/old.db").read_bytes())
    assert agent_pod(plane, "node-1")["metadata"]["name"] != old

    def is_right(bill, pods):
        return all(bill.lines[namespace]["holdings"] == len(own) and sum(pod.length for pod in own)
                   <= bill.seconds(namespace) <= sum(longest[pod] + ERROR_AT_EACH_END for pod in own)
                   for namespace, own in pods.items())

    bill = wait_for(lambda: (bill := cluster_bill(plane, "namespace", "/lab/old.db")).seconds("ml") >= 55 and bill,
                    "the last seconds", plane.patience)
    assert is_right(bill, pods), (bill, longest)
    assert (bill.status, bill.missing) == (INCOMPLETE, {"node-3": "silent"})
    assert "node node-3 does not answer" in bill.errors
    assert set(cluster_bill(plane, "node", "/lab/old.db").lines) == {"node-1", "node-2"}
    assert set(cluster_bill(plane, "label:centre").lines) == {"9", "4711", "4712"}
    # Without the file that was moved away, the first node's record begins late.
    assert cluster_bill(plane, "node", "--max-gap=1").missing["node-1"] == "gap"

    plane.request("DELETE", "/api/v1/nodes/node-3")
    bill = cluster_bill(plane, "namespace", "/lab/old.db")
    assert (bill.status, bill.missing) == (INCOMPLETE, {"node-3": "left"})
    assert json.loads(run_usage(plane, "--format=json", "--to=2026-01").stdout)["complete"]

    pods["lab"].append(doomed)
    bill = cluster_bill(plane, "namespace", "/lab/old.db", "/lab/retired.db")
    assert bill.status == 0 and is_right(bill, pods), (bill, longest)
