"""What the token of the chart's node pod can change, on the real API servers of the oldest and newest Kubernetes."""

import json
import re

import pytest

from lab.agent import Agent
from lab.chart import Chart
from lab.control_plane import NEWEST, OLDEST, ControlPlane, kubernetes_host
from lab.dra import USE_DRA
from lab.host import REPOSITORY, wait_for
from lab.machine import no_driver, partitioned
from lab.node_health import condition, described_events, taken_away

# As docs/reference/chart.md has them.
FLAGS_FOR_OLDEST = ("--feature-gates=ValidatingAdmissionPolicy=true,ServiceAccountTokenJTI=true,"
                    "ServiceAccountTokenPodNodeInfo=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true")
OWNER = {"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "1"}
THEIRS = {"labels": {"team": "a", "amd.com/gpu.reserved-for": "b"}, "annotations": {"note": "c"},
          "finalizers": ["example.com/keep"]}
THEIR_STATUS = {"conditions": [{"type": "Ready", "status": "True"}, {"type": "DiskPressure", "status": "False"}],
                "capacity": {"amd.com/gpu": "2"}, "addresses": [{"type": "InternalIP", "address": "10.0.2.11"}]}


@pytest.fixture(scope="module", params=[OLDEST, NEWEST])
def plane(request):
    """/run/agent.conf has the token of an agent on the node "own"."""
    with kubernetes_host(request.param) as host:
        plane = ControlPlane(host, *(FLAGS_FOR_OLDEST if request.param == OLDEST else ()))
        chart = Chart(plane)
        assert "WARNING" not in chart.install({})
        to_dra = chart.upgrade({"node": {"settings": USE_DRA}}, check=False)
        assert (to_dra.returncode == 0 if request.param == NEWEST else
                "needs the API resource.k8s.io/v1" in to_dra.stderr)
        for metadata in {"name": "own", **THEIRS}, {"name": "other"}:
            plane.request("POST", "/api/v1/nodes", {"metadata": metadata, "status": THEIR_STATUS})
        plane.request("POST", "/api/v1/namespaces/rocport/pods", {"metadata": {"name": "agent"}, "spec": {
            "nodeName": "own", "serviceAccountName": "rocport-node", "containers": [{"name": "a", "image": "a"}]}})
        token = plane.kubectl("create", "token", "rocport-node", "--namespace=rocport", "--bound-object-kind=Pod",
                              "--bound-object-name=agent").stdout.strip()
        host.write("/run/agent.conf", plane.kubeconfig({"token": token}))
        wait_for(lambda: "only the node that it runs on" in refusal(plane, {"metadata": {}}, "other"), "the policy")
        yield plane


def as_agent(plane, *arguments, stdin=""):
    return plane.kubectl("--kubeconfig=/run/agent.conf", *arguments, "--dry-run=server", stdin=stdin, check=False)


def refusal(plane, patch, node="own"):
    return as_agent(plane, "patch", "node", node, "--type=merge", f"--patch={json.dumps(patch)}").stderr


def test_what_is_not_ours_cannot_be_added_changed_or_removed(plane):
    assert "a node's spec" in refusal(plane, {"spec": {"unschedulable": True}})
    for field, value in [
            ("labels", {"node-restriction.kubernetes.io/trusted": "true"}), ("labels", {"team": "b"}),
            ("labels", {"amd.com/gpu.reserved-for": None}), ("labels", {"amd.com/gpu.vrams": "1"}),
            ("labels", {"not.amd.com/gpu.vram": "1"}), ("labels", None),
            ("annotations", {"note": "d"}), ("annotations", {"rocport/other": ""}), ("annotations", None),
            ("ownerReferences", [OWNER]), ("finalizers", None), ("generateName", "a")]:
        said = refusal(plane, {"metadata": {field: value}})
        assert f"only its own {field}" in said or f"a node's {field}" in said, (field, value, said)


def test_of_a_status_only_its_own_condition_on_its_own_node_can_change(plane):
    def said(patch, node="own"):
        return as_agent(plane, "patch", "node", node, "--subresource=status", f"--patch={json.dumps(patch)}").stderr

    def conditions(*entries):
        return {"status": {"conditions": entries}}

    ours = {"type": "AmdGpuUnhealthy", "status": "True"}
    assert said(conditions(ours)) == ""
    assert "only the node that it runs on" in said(conditions(ours), "other")
    assert "only its own labels" in said({"metadata": {"labels": {"team": "b"}}})
    for patch in (conditions(ours, {"type": "Ready", "status": "False"}), conditions({"type": "New", "status": "True"}),
                  conditions({"type": "Ready", "$patch": "delete"})):
        assert "only its own condition" in said(patch), patch
    for status in {"capacity": {"amd.com/gpu": "9"}}, {"addresses": None}, {"volumesInUse": ["a"]}:
        assert "nothing of a node's status" in said({"status": status}), status


def test_it_may_post_events_only_from_its_own_node_and_on_no_other(plane):
    def said(kind, name, host):
        return as_agent(plane, "create", "--filename=-", "--validate=false", stdin=json.dumps({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": "a"}, "source": {"host": host},
            "involvedObject": {"kind": kind, "name": name, "namespace": "" if kind == "Node" else "default"}})).stderr

    wait_for(lambda: "only from the node" in said("Node", "other", "other"), "the events' policy")
    assert "its own node" in said("Node", "other", "own") and "only on pods" in said("Service", "own", "own")
    assert said("Pod", "a", "own") == ""


def test_every_kind_of_label_that_the_agent_knows_is_allowed(plane):
    source = (REPOSITORY / "agent/labels/labels.cpp").read_text()
    kinds = re.findall(r'"([a-z-]+)"', source[source.index("kCountedKinds ="):source.index("bool is_alphanumeric")])
    assert len(kinds) >= 14
    labels = {key: "1" for kind in kinds for key in (f"amd.com/gpu.{kind}", f"beta.amd.com/gpu.{kind}.a-b")}
    assert refusal(plane, {"metadata": {"labels": labels, "annotations": {"rocport/gpus": "{}"}}}) == ""


def test_the_agent_itself_can_do_its_work(plane):
    def metadata():
        return plane.request("GET", "/api/v1/nodes/own")["metadata"]

    plane.host.set_machine(partitioned())
    agent = Agent(plane.host, "--kubeconfig=/run/agent.conf", "--node-name=own")
    agent.wait_for_value(1, "agent_task_up", task="roster")
    wait_for(lambda: "amd.com/gpu.vram" in metadata()["labels"] and "rocport/usage" in metadata()["annotations"], "it")
    with taken_away(plane.host, 128):
        agent.hurry()
        wait_for(lambda: condition(plane, "own").get("reason") == "Vanished", "the condition")
        wait_for(lambda: described_events(plane, "node/own"), "the event")
    plane.host.set_machine(no_driver())
    wait_for(lambda: metadata()["labels"] == THEIRS["labels"], "our labels to go")
    assert agent.daemon.stop() == 0


def test_it_may_add_to_the_roster_only(plane):
    creating = "create", "configmap", "--namespace=rocport"
    wait_for(lambda: "may only add to the roster" in as_agent(plane, *creating, "coredns").stderr, "the second policy")
    assert as_agent(plane, *creating, "rocport-roster.2026-03.own").returncode == 0


def test_it_may_change_only_our_slices_of_its_own_node(plane):
    if plane.request("GET", "/version")["minor"] != NEWEST.split(".")[1]:
        assert "resource.k8s.io" not in plane.kubectl("get", "clusterrole", "rocport-node", "--output=json").stdout
        return

    def a_slice(name, driver="gpu.amd.com", **place):
        return {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": name},
                "spec": {"driver": driver, "pool": {"name": name, "generation": 1, "resourceSliceCount": 1}, **place}}

    def send(verb, body, *flags):
        return as_agent(plane, verb, "--filename=-", *flags, stdin=json.dumps(body)).stderr

    wait_for(lambda: "only the slices" in send("create", a_slice("a", nodeName="other")), "the slices' policy")
    for body, complaint in [(a_slice("ours", nodeName="own"), None),
                            (a_slice("elsewhere", nodeName="other"), "the node that it runs on"),
                            (a_slice("everywhere", allNodes=True), "the node that it runs on"),
                            (a_slice("theirs", "nic.example.com", nodeName="own"), "the slices of gpu.amd.com")]:
        answers = [send("create", body)]
        stored = plane.request("POST", "/apis/resource.k8s.io/v1/resourceslices", body)
        stored["spec"]["pool"]["generation"] = 2
        answers += [send("replace", stored), send("delete", stored)]
        assert all(complaint in each if complaint else each == "" for each in answers), answers
    unbound = plane.kubectl("delete", "resourceslice", "ours", "--as=system:serviceaccount:rocport:rocport-node",
                            check=False)
    assert "the node that it runs on" in unbound.stderr
