"""rocport-agent against the real API server: its Node's labels, annotation and condition, and events."""

import contextlib
import json

import pytest

from lab.agent import Agent
from lab.api_proxy import ApiProxy
from lab.bundles import SETTINGS
from lab.control_plane import PORT, ControlPlane, kubernetes_host
from lab.host import wait_for
from lab.machine import GIB, Card, Machine, no_driver, partitioned, reference
from lab.node_health import condition, described_events, health_events, overview, taken_away
from lab.pod_resources import Grant, PodResources, hold_memory, share, start_process, time_slices

FIRST, SECOND = "pci-0000-3d-00.0", "pci-0000-da-00.0"
FOREIGN = {"amd.com/gpu.reserved-for": "research", "amd.com/gpu": "true", "team": "a"}


@pytest.fixture(scope="module")
def cluster():
    with kubernetes_host() as host:
        host.write(SETTINGS, '[[pool]]\ngpus = "0000:da:00.0"\nshare = "memory"\n')
        cluster = ControlPlane(host)
        cluster.kubectl("create", "serviceaccount", "agent")
        for resource, verbs in ("nodes", "get,patch"), ("events", "create"):
            cluster.kubectl("create", "clusterrole", f"agent-{resource}", f"--resource={resource}", f"--verb={verbs}")
            cluster.kubectl("create", "clusterrolebinding", f"agent-{resource}", f"--clusterrole=agent-{resource}",
                            "--serviceaccount=default:agent")
        yield cluster


@pytest.fixture
def start(cluster):
    """Starts an agent that ends with the test; with `node`, under that kubelet's own credentials."""
    agents = []

    def start(*flags, node=None, **more):
        if node:
            user = cluster.certificate_user(f"system:node:{node}", "system:nodes")
            cluster.host.write("/etc/node.conf", cluster.kubeconfig(user))
            flags += ("--kubeconfig", "/etc/node.conf", "--node-name", node)
        agents.append(Agent(cluster.host, *flags, **more))
        return agents[-1]

    cluster.host.sh("rm -rf /run/rocport /run/rocport-node /var/lib/rocport")
    cluster.host.set_machine(reference())
    yield start
    assert [agent.daemon.stop() for agent in agents] == [0] * len(agents)


def add_node(cluster, name, labels=None):
    return cluster.request("POST", "/api/v1/nodes", {"metadata": {"name": name, "labels": labels}})


def bound(cluster, node, grant):
    """Makes the grant's pod."""
    grant.uid = cluster.request("POST", "/api/v1/namespaces/default/pods", {
        "metadata": {"name": grant.pod},
        "spec": {"nodeName": node, "containers": [{"name": "main", "image": "a"}]}})["metadata"]["uid"]
    return grant


def metadata(cluster, name):
    return {"labels": {}, "annotations": {}} | cluster.request("GET", f"/api/v1/nodes/{name}")["metadata"]


def wait_for_label(cluster, node, key):
    return wait_for(lambda: key in (labels := metadata(cluster, node)["labels"]) and labels, f"{key} on {node}")


def test_labels_follow_the_hardware_and_other_keys_stay(cluster, start):
    add_node(cluster, "one", FOREIGN | {"amd.com/gpu.vram": "4G", "beta.amd.com/gpu.vram.4G": "1"})
    neighbour = add_node(cluster, "neighbour", {"amd.com/gpu.vram": "4G"})
    start(node="one")
    labels = wait_for_label(cluster, "one", "beta.amd.com/gpu.vram.16G")
    assert labels["amd.com/gpu.vram"] == "16G" and "beta.amd.com/gpu.vram.4G" not in labels

    odd = ["(TM) Ünïcode / name\nwith lines.", "Long " * 30 + "A", "Long " * 30 + "B"]
    cluster.host.set_machine(Machine([Card(f"0000:{n}0:00.0", files={"product_name": name})
                                      for n, name in enumerate(odd, 1)]))
    labels = wait_for(lambda: (labels := metadata(cluster, "one")["labels"]).get("beta.amd.com/gpu.vram.16G") == "3"
                      and labels, "the new labels")
    assert [labels[key] for key in labels if key.startswith("amd.com/gpu.product-name")] == ["1"] * 3

    cluster.host.set_machine(no_driver())
    wait_for(lambda: metadata(cluster, "one")["labels"] == FOREIGN, "our labels to go")
    assert metadata(cluster, "neighbour")["resourceVersion"] == neighbour["metadata"]["resourceVersion"]


def test_a_service_account_with_the_least_rights_waits_for_its_node(cluster, start):
    account = "/run/secrets/kubernetes.io/serviceaccount"
    cluster.host.write(f"{account}/token", cluster.service_account_user("default", "agent")["token"])
    cluster.host.write(f"{account}/ca.crt", cluster.host.path(cluster.authority.certificate).read_bytes())
    agent = start(env={"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(PORT),
                       "DS_NODE_NAME": "late"})
    agent.daemon.wait_for_log("the cluster has no node late")
    add_node(cluster, "late")
    wait_for_label(cluster, "late", "amd.com/gpu.gfx-target")
    agent.wait_for_value(1, "agent_task_up", task="node")

    # It has the rights of the last release, which set no condition.
    agent.daemon.wait_for_log("allow the agent to patch nodes/status")
    with taken_away(cluster.host, 128):
        agent.hurry()
        wait_for(lambda: health_events(cluster, "late") == ["GpuUnhealthy"], "the event")
    assert agent.daemon.log().count("doing without the node's condition") == 1 and not condition(cluster, "late")
    assert agent.scrape().value("agent_task_up", task="condition") == 1


def test_with_no_flag_it_finds_a_token_kubeconfig_and_its_name(cluster, start):
    add_node(cluster, "lab")
    start()
    file = cluster.host.write("/etc/rocport/kubeconfig",
                              cluster.kubeconfig(cluster.service_account_user("default", "agent")))
    wait_for_label(cluster, "lab", "amd.com/gpu.gfx-target")
    file.unlink()


def test_the_annotation_follows_admissions_and_releases(cluster, start):
    def wait_for_free(*wanted):
        def check():
            gpus = json.loads(metadata(cluster, "busy")["annotations"].get("rocport/gpus", '{"gpus": []}'))["gpus"]
            return tuple(gpu["free_gib"] for gpu in gpus) == wanted and gpus

        return wait_for(check, f"{wanted} GiB free")

    add_node(cluster, "busy")
    with PodResources(cluster.host) as kubelet:
        start(node="busy")
        wait_for_free(16, 16)
        kubelet.set([Grant("train", ["0000:3d:00.0"]), share("a", SECOND, range(3)), share("b", SECOND, range(3, 7))])
        whole, shared = wait_for_free(0, 9)
        assert (whole["name"], whole["pool"], shared["name"], shared["pool"]) == (FIRST, "whole", SECOND, "shared")
        assert [(holder["pod"], holder["gib"]) for holder in shared["holders"]] == [("default/a", 3), ("default/b", 4)]
        cluster.request("PATCH", "/api/v1/nodes/busy", {"metadata": {"labels": {"amd.com/gpu.family": None}}})
        kubelet.set([share("b", SECOND, range(3, 7))])
        wait_for_free(16, 12)
        wait_for_label(cluster, "busy", "amd.com/gpu.family")
        version = metadata(cluster, "busy")["resourceVersion"]
        kubelet.wait_for_calls(3)
        assert metadata(cluster, "busy")["resourceVersion"] == version


def test_an_overrun_is_one_event_on_its_pod(cluster, start):
    add_node(cluster, "shared")
    greedy = bound(cluster, "shared", share("greedy", SECOND, range(1)))
    exact = share("exact", SECOND, range(1, 4))
    device = cluster.host.machine.devices()[1]
    hold_memory(cluster.host, start_process(cluster.host, exact), device, 3 * GIB)
    with PodResources(cluster.host, [greedy, exact]) as kubelet:
        agent = start(node="shared")
        hold_memory(cluster.host, start_process(cluster.host, greedy), device, 5 * GIB)
        agent.wait_for_value(5 * GIB, "container_gpu_memory_used_bytes", pod="greedy")
        agent.wait_for_value(1, "agent_task_up", task="events")
        kubelet.wait_for_calls(3)
    [event] = cluster.request("GET", "/api/v1/events?fieldSelector=reason=GpuMemoryOverrun")["items"]
    assert event["type"] == "Warning"
    assert f"uses 5.00 GiB of {SECOND} but booked 1 GiB" in cluster.kubectl("describe", "pod", "greedy").stdout


def test_a_fault_and_its_end_show_on_the_node_and_on_each_pod_of_that_gpu(cluster, start):
    theirs = [{"type": kind, "status": "True", "reason": "Theirs"} for kind in ("Ready", "KernelDeadlock")]
    cluster.request("POST", "/api/v1/nodes", {"metadata": {"name": "ill"}, "status": {"conditions": theirs}})
    before = cluster.request("GET", "/api/v1/nodes/ill")["status"]["conditions"]
    affected = [Grant("whole", ["0000:da:00.0"]), share("share", SECOND, range(2)),
                time_slices("slice", [SECOND], 0, 2), Grant("claim", [], claims={"gpu": [SECOND]})]
    grants = [bound(cluster, "ill", grant) for grant in (*affected, Grant("other", ["0000:3d:00.0"]))]
    with PodResources(cluster.host, grants):
        agent = start(node="ill")
        assert wait_for(lambda: condition(cluster, "ill"), "the condition")["status"] == "False"
        with taken_away(cluster.host, 129):
            agent.hurry()
            for name in "ill", *(grant.pod for grant in affected):
                wait_for(lambda: health_events(cluster, name) == ["GpuUnhealthy"], f"the event on {name}")
            wait_for(lambda: condition(cluster, "ill")["status"] == "True", "the condition")
            found = condition(cluster, "ill")
            assert found["reason"] == "Vanished" and found["message"].startswith(f"GPU {SECOND} is unhealthy: ")
        agent.hurry()
        wait_for(lambda: health_events(cluster, "whole") == ["GpuUnhealthy", "GpuHealthy"], "the recovery")
        wait_for(lambda: condition(cluster, "ill")["status"] == "False", "the condition to end")
    for target in "node/ill", "pod/whole", "pod/claim":
        assert described_events(cluster, target)[0] == f"Warning GpuUnhealthy {found['message']}"
    assert described_events(cluster, "node/ill")[1:] == [f"Normal GpuHealthy GPU {SECOND} is healthy again"]
    assert health_events(cluster, "other") == []
    after = cluster.request("GET", "/api/v1/nodes/ill")["status"]["conditions"]
    assert [each for each in after if each["reason"] == "Theirs"] == before


def test_64_partitions_make_an_event_for_each_card_and_a_restart_makes_none(cluster, start):
    machine = partitioned()
    for card in machine.cards:
        card.files["ras/umc_err_count"] = "ue: 2\nce: 0"
    cluster.host.set_machine(machine)
    add_node(cluster, "split")
    first = start(node="split")
    wait_for(lambda: cluster.host.read("/var/lib/rocport/health-events.json"), "the events to be posted")
    before = wait_for(lambda: condition(cluster, "split"), "the condition")
    assert before["reason"] == "UncorrectableErrors" and "all 8 partitions of GPU pci-0000-10-00.0" in before["message"]
    first.daemon.stop()
    before |= dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), "2020-01-01T00:00:00Z")
    cluster.request("PATCH", "/api/v1/nodes/split/status", {"status": {"conditions": [before]}})
    # Events go out in order, so this pod's comes after any repeat.
    with PodResources(cluster.host, [bound(cluster, "split", Grant("newcomer", ["0000:80:00.0"]))]):
        second = start(node="split")
        wait_for(lambda: health_events(cluster, "newcomer"), "the new pod's event")
        second.wait_for_value(1, "agent_task_up", task="condition")
    assert health_events(cluster, "split") == ["GpuUnhealthy"] * 8 and condition(cluster, "split") == before

    cluster.host.set_machine(no_driver())
    second.daemon.stop()
    cluster.host.sh("rm -r /run/rocport-node")
    start(node="split")
    wait_for(lambda: not condition(cluster, "split"), "a node with no GPU to lose the condition")


def test_what_happens_during_an_outage_is_posted_after_it_and_once(cluster, start):
    def lose_first_answer(method, path, body):
        if path.endswith("/events") and not lost:
            lost.append(body)
            raise ConnectionError
        return body

    add_node(cluster, "cut-off")
    lost = []
    grant = bound(cluster, "cut-off", Grant("patient", ["0000:3d:00.0"]))
    with contextlib.closing(ApiProxy(cluster, cluster.host)) as api, PodResources(cluster.host) as kubelet:
        api.down, api.rewrite_answer = True, lose_first_answer
        # With no checkpoint the agent has to ask for the pod's UID.
        kubelet.list_only([grant])
        cluster.host.write("/etc/proxy.conf", api.kubeconfig)
        agent = start("--kubeconfig=/etc/proxy.conf", "--node-name=cut-off")
        with taken_away(cluster.host, 128):
            agent.hurry()
            agent.wait_for_value(0, "agent_task_up", task="events")
        agent.hurry()
        agent.wait_for_value(1, "gpu_healthy", gpu=FIRST)
        api.down = False
        agent.wait_for_value(1, "agent_task_up", task="events")
        for name in "cut-off", "patient":
            wait_for(lambda: health_events(cluster, name) == ["GpuUnhealthy", "GpuHealthy"], f"the events on {name}")
        assert lost and len(described_events(cluster, "pod/patient")) == 2
        agent.daemon.stop()


def test_the_report_tells_what_the_kubelet_lacks_and_whether_its_agent_lives(cluster, start):
    def report():
        return json.loads(metadata(cluster, "beating")["annotations"].get("rocport/gpus", "{}"))

    cluster.request("POST", "/api/v1/nodes", {"metadata": {"name": "beating"}, "status": {
        "capacity": {"amd.com/gpu": "1", "amd.com/gpu-mem": "16"}}})
    with PodResources(cluster.host) as kubelet:
        kubelet.allocatable = [f"{SECOND}_gib3"]
        agent = start("--heartbeat=1", node="beating")
        metrics = agent.wait_for_value(0, "gpu_allocatable", gpu=FIRST, pci_address="0000:3d:00.0")
        assert metrics.value("gpu_allocatable", gpu=SECOND) == 1
        first = wait_for(report, "the report")
        wait_for(lambda: report()["time"] > first["time"], "a heartbeat")
        [node] = overview(cluster, "beating")["nodes"]
        assert [(gpu["status"], gpu.get("reason")) for gpu in node["gpus"]] == [
            ("unavailable", "rocport-plugin is down, or stands by"), ("healthy", None)]
        agent.daemon.stop()
    [node] = overview(cluster, "beating")["nodes"]
    assert node["stale"] and node["notes"][0].startswith("rocport-agent has been stopped")
