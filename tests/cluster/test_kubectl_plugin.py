"""kubectl rocport, through the real kubectl and API server."""

import contextlib
import json
import time

import pytest

from lab.control_plane import ControlPlane, kubernetes_host
from lab.dra import API, Claim
from lab.node_health import overview, rocport
from lab.sharing import ANNOTATION, NODES, PODS, RESOURCE, Gpu, node_object, pod_object

GPU = "amd.com/gpu"


@pytest.fixture(scope="module")
def plane():
    with kubernetes_host() as host:
        plane = ControlPlane(host)
        nodes = [node_object("a", Gpu(16, {"web": 3, "warm": 2, "ended": 4}), Gpu(64, {"train": 64}, pool="whole")),
                 node_object("b", Gpu(24, model="W7900"), Gpu(64, pool="whole"), Gpu(64, pool="whole", healthy=False)),
                 node_object("cordoned", Gpu(64, pool="whole")), node_object("no-agent", Gpu(8)),
                 {"metadata": {"name": "no-gpu"}}]
        nodes[1]["metadata"]["labels"] = {"zone": "north"}
        nodes[2]["spec"] = {"unschedulable": True}
        del nodes[3]["metadata"]["annotations"][ANNOTATION]
        for node in nodes[:3]:
            node["status"]["allocatable"][GPU] = "1"
        for node in nodes:
            plane.request("POST", NODES, node)
        for pod in (pod_object("web", 3, node="a"), pod_object("warm", 2, init=[8], node="a"),
                    pod_object("new", 5, node="b"), pod_object("pending", 9)):
            plane.request("POST", PODS, pod)
        yield plane


@contextlib.contextmanager
def reporting(plane, name, gpus, allocatable=None, status=None, **report):
    """A node whose GPUs are g0, g1, ... `report` adds to its annotation."""
    gpus = [{"name": f"g{number}", "model": "MI210", "pool": "whole", "total_gib": 16, "healthy": True, "holders": []}
            | gpu for number, gpu in enumerate(gpus)]
    text = json.dumps({"version": 1, "gpus": gpus, "time": int(time.time()), "heartbeat_seconds": 600} | report)
    plane.request("POST", NODES, {"metadata": {"name": name, "annotations": {ANNOTATION: text}},
                                  "status": {"allocatable": allocatable, **(status or {})}})
    try:
        yield
    finally:
        plane.request("DELETE", f"{NODES}/{name}")


def held_by(pod, gib=16):
    return {"holders": [{"pod": f"default/{pod}", "container": "c0", "gib": gib}]}


def add_pod(plane, name, node, *containers, init=()):
    """Each container is its limits; in one of `init`, "restart" is its policy."""
    def entries(prefix, each_limits):
        return [{"name": f"{prefix}{number}", "image": "none", "restartPolicy": limits.get("restart"),
                 "resources": {"limits": {key: str(value) for key, value in limits.items() if key != "restart"}}}
                for number, limits in enumerate(each_limits)]

    plane.request("POST", PODS, {"metadata": {"name": name}, "spec": {
        "nodeName": node, "containers": entries("c", containers), "initContainers": entries("i", init)}})


def seen(plane, name):
    """The statuses of a node's GPUs, how many whole ones are free, and the node."""
    found = overview(plane, name)
    [node] = found["nodes"]
    return [gpu["status"] for gpu in node["gpus"]], found["cluster"]["whole_free"], node


def test_the_table_shows_each_gpu_the_sum_the_free_ones_and_the_pods(plane):
    result = rocport(plane, "-d")
    assert [" ".join(line.split()) for line in result.stdout.splitlines()] == [
        "NODE GPU MODEL POOL ALLOCATED TOTAL STATUS",
        "a pci-0000-00-00.0 MI210 shared 11 GiB 16 GiB healthy",
        "a pci-0000-01-00.0 MI210 whole 64 GiB 64 GiB healthy",
        "b pci-0000-00-00.0 W7900 shared 0 GiB 24 GiB healthy",
        "b pci-0000-01-00.0 MI210 whole 0 GiB 64 GiB healthy",
        "b pci-0000-02-00.0 MI210 whole 0 GiB 64 GiB unhealthy",
        "b - - shared 5 GiB - unconfirmed",
        "cordoned pci-0000-00-00.0 MI210 whole 0 GiB 64 GiB cordoned",
        "",
        "Allocated: 1 of 4 whole GPUs, 16 of 40 GiB shared",
        "",
        "MODEL FREE WHOLE GPUS FREE SHARED LARGEST SHARE",
        "MI210 1 of 4 5 of 16 GiB 5 GiB",
        "W7900 0 of 0 19 of 24 GiB 19 GiB",
        "",
        "NODE GPU POD ALLOCATED",
        "a pci-0000-00-00.0 default/warm 8 GiB",
        "a pci-0000-00-00.0 default/web 3 GiB",
        "a pci-0000-01-00.0 default/train whole",
        "b - default/new 5 GiB"]
    assert "no-agent" in result.stderr and "no-gpu" not in result.stderr
    assert "default/" not in rocport(plane).stdout


def test_json_has_the_same_figures(plane):
    found = overview(plane)
    assert found["cluster"] == {"whole_total": 4, "whole_allocated": 1, "whole_free": 1, "shared_total_gib": 40,
                                "shared_allocated_gib": 16, "shared_free_gib": 24, "largest_share_gib": 19}
    assert found["models"]["MI210"]["shared_free_gib"] == 5
    assert found["nodes"][0]["gpus"][0] == {
        "name": "pci-0000-00-00.0", "model": "MI210", "pool": "shared", "healthy": True, "status": "healthy",
        "allocated_gib": 11, "total_gib": 16,
        "pods": [{"namespace": "default", "name": "warm", "gib": 8}, {"namespace": "default", "name": "web", "gib": 3}]}
    assert found["nodes"][1]["unconfirmed"] == [{"namespace": "default", "name": "new", "gib": 5}]


@pytest.mark.parametrize("arguments, names", [(["b", "node/a", "a"], ["a", "b"]), (["no-gpu"], []),
                                              (["-l", "zone in (north, south)"], ["b"])])
def test_nodes_are_chosen_by_name_or_label(plane, arguments, names):
    assert [node["name"] for node in json.loads(rocport(plane, "-ojson", *arguments).stdout)["nodes"]] == names


def test_a_user_who_may_read_only_nodes_gets_their_reports(plane):
    plane.kubectl("create", "clusterrole", "nodes", "--verb=list", "--resource=nodes")
    plane.kubectl("create", "clusterrolebinding", "nodes", "--clusterrole=nodes", "--user=viewer")
    plane.host.write("/run/viewer.conf", plane.kubeconfig(plane.certificate_user("viewer", "none")))
    result = rocport(plane, "--kubeconfig", "/run/viewer.conf")
    assert "9 of 40 GiB shared" in result.stdout
    assert "as the nodes report them" in result.stderr


@pytest.mark.parametrize("arguments, status, message", [
    (["--context=absent"], 1, "absent"), (["--as=nobody"], 1, "Forbidden"), (["absent"], 1, "not found"),
    (["a", "-l", "x"], 2, "not both"), (["-o", "wide"], 2, "wide")])
def test_failures_come_with_kubectls_own_words(plane, arguments, status, message):
    result = rocport(plane, *arguments, check=False)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


def test_slices_claims_and_holders_from_before_a_pool_changed(plane):
    def gpu(number, pool, *holders, **more):
        return {"name": f"g{number}", "model": "MI210", "pool": pool, "total_gib": 16, "healthy": True, **more,
                "holders": [{"pod": f"default/{pod}", "container": "c0", "gib": 16} | rest for pod, rest in holders]}

    gpus = [gpu(0, "sliced", ("a", {"slice_of": 4}), ("b", {"slice_of": 4}), replicas=4),
            gpu(1, "sliced", ("was-whole", {}), replicas=4), gpu(2, "shared", ("was-sliced", {"slice_of": 2})),
            gpu(3, "shared", ("c", {"gib": 3, "claim": "common", "other_pods": ["d"]})),
            gpu(4, "whole", ("was-share", {"gib": 2}))]
    plane.request("POST", NODES, {"metadata": {"name": "mixed", "annotations": {
        ANNOTATION: json.dumps({"version": 1, "gpus": gpus})}}, "status": {"capacity": {GPU: "8", RESOURCE: "32"}}})
    try:
        plane.request("POST", PODS, pod_object("was-share", 2, node="mixed"))
        table, text = (rocport(plane, "mixed", flag).stdout for flag in ("-d", "-ojson"))
    finally:
        plane.kubectl("delete", "node", "mixed")
    assert [" ".join(line.split()) for line in table.splitlines() if line] == [
        "NODE GPU MODEL POOL ALLOCATED TOTAL STATUS",
        "mixed g0 MI210 sliced 2 slices 4 slices healthy", "mixed g1 MI210 sliced 4 slices 4 slices healthy",
        "mixed g2 MI210 shared 16 GiB 16 GiB healthy", "mixed g3 MI210 shared 3 GiB 16 GiB healthy",
        "mixed g4 MI210 whole 16 GiB 16 GiB healthy",
        "Allocated: 1 of 1 whole GPUs, 19 of 32 GiB shared, 6 of 8 time slices",
        "MODEL FREE WHOLE GPUS FREE SHARED LARGEST SHARE FREE SLICES", "MI210 0 of 1 13 of 32 GiB 13 GiB 2 of 8",
        "NODE GPU POD ALLOCATED CLAIM",
        "mixed g0 default/a 1/4 of the time -", "mixed g0 default/b 1/4 of the time -",
        "mixed g1 default/was-whole whole -", "mixed g2 default/was-sliced 1/2 of the time -",
        "mixed g3 default/c 3 GiB common", "mixed g3 default/d 3 GiB common", "mixed g4 default/was-share 2 GiB -"]
    assert json.loads(text)["cluster"]["slices_free"] == 2
    sliced, _, _, claimed, _ = json.loads(text)["nodes"][0]["gpus"]
    assert (sliced["allocated_slices"], sliced["total_slices"], sliced["pods"][0]["slice_of"]) == (2, 4, 4)
    assert claimed["pods"][1] == {"namespace": "default", "name": "d", "gib": 3, "claims": ["common"]}


def test_each_gpu_that_no_pod_can_get_has_its_reason_and_the_report_its_age(plane):
    broken = {"healthy": False, "fault": "uncorrectable_errors", "reason": "3 errors\x1b[2J"}
    gpus = [broken, broken, {"healthy": False, "offered": False, "reason": "kept back"}, {"reason": "plugin down"}, {}]
    with reporting(plane, "ill", gpus, {GPU: "1"}, time=int(time.time()) - 185):
        lines = [" ".join(line.split()) for line in rocport(plane, "ill").stdout.splitlines()]
        _, free, node = seen(plane, "ill")
    assert [line.split()[-2:] for line in lines[:6]] == [["STATUS", "AGE"]] + [
        [status, "3m"] for status in ("unhealthy", "unhealthy", "not-offered", "unavailable", "healthy")]
    assert lines[7:11] == ["NODE GPU REASON", "ill g0 and 1 more 3 errors\\x1b[2J", "ill g2 kept back",
                           "ill g3 plugin down"]
    assert (node["gpus"][0]["fault"], node["gpus"][2]["healthy"]) == (broken["fault"], True)
    assert (free, node["stale"]) == (1, False) and node["age_seconds"] >= 185


def test_nothing_is_free_on_a_node_that_is_not_ready_or_has_nothing_allocatable(plane):
    with reporting(plane, "lost", [{}], {GPU: "1"}, {"conditions": [{"type": "Ready", "status": "Unknown"}]}):
        assert seen(plane, "lost")[:2] == (["not-ready"], 0)
    with reporting(plane, "no-plugin", [{}, {"pool": "shared"}], {GPU: "0", RESOURCE: "0"}, time=None):
        statuses, free, node = seen(plane, "no-plugin")
    assert (statuses, free, node["age_seconds"]) == (["unavailable"] * 2, 0, None)
    assert "rocport-plugin" in node["gpus"][0]["reason"]


def test_free_is_no_more_than_the_scheduler_has_left(plane):
    gpus = [{"healthy": False} | held_by("on-broken"), {}, {}, {}, {}, {}, {},
            {"pool": "shared", "healthy": False} | held_by("on-broken-share", 10), {"pool": "shared"}]
    with reporting(plane, "short", gpus, {GPU: "6", RESOURCE: "16"}):
        add_pod(plane, "on-broken", "short", {GPU: 1})
        add_pod(plane, "on-broken-share", "short", {RESOURCE: 10})
        add_pod(plane, "not-admitted", "short", {GPU: 1}, init=[{GPU: 1, "restart": "Always"}, {GPU: 2}])
        found = overview(plane, "short")
    assert found["cluster"].items() >= {"whole_free": 2, "shared_free_gib": 6, "largest_share_gib": 6}.items()
    assert "would grant 2 of the 6 unused GPUs" in found["nodes"][0]["notes"][0]


def test_a_report_with_no_heartbeat_is_flagged_and_yields_to_the_pods(plane):
    with reporting(plane, "silent", [held_by("long-gone"), {"reason": "outdated"}, {}], {GPU: "3"}, time=1000):
        add_pod(plane, "came-later", "silent", {GPU: 1})
        statuses, free, node = seen(plane, "silent")
    assert (statuses, free, node["stale"], node["gpus"][0]["pods"]) == (["stale"] * 3, 2, True, [])
    assert node["reported"] == "1970-01-01T00:16:40Z" and "rocport-agent has not reported" in node["notes"][0]


def test_with_dra_the_slices_and_the_claims_decide(plane):
    plane.request("POST", f"{API}/resourceslices", {"metadata": {"name": "claims"}, "spec": {
        "driver": "gpu.amd.com", "nodeName": "claims", "devices": [{"name": name} for name in ("g0", "g1", "g2")],
        "pool": {"name": "claims", "generation": 1, "resourceSliceCount": 1}}})
    Claim(plane, "early").allocate([{"request": "gpu", "driver": "gpu.amd.com", "pool": "claims", "device": "g1"}],
                                   pods={"5b0c6a1e-0000-4000-8000-000000000000": "starting"})
    try:
        for report in {"dra": True}, {"time": None}:
            # This Kubernetes has no shares, so the driver offers the third whole.
            with reporting(plane, "claims", [{}, {}, {"pool": "shared"}, {}], **report):
                statuses, free, node = seen(plane, "claims")
            assert (statuses, free) == (["healthy"] * 3 + ["unavailable"], 2)
            assert [(pod["name"], pod["claims"]) for pod in node["gpus"][1]["pods"]] == [("starting", ["early"])]
    finally:
        plane.request("DELETE", f"{API}/resourceslices/claims")


def test_a_node_with_dra_and_no_agent_is_missed(plane):
    plane.request("POST", NODES, {"metadata": {"name": "with-dra"}})
    plane.request("POST", "/apis/resource.k8s.io/v1/resourceslices", {"metadata": {"name": "gpus"}, "spec": {
        "driver": "gpu.amd.com", "nodeName": "with-dra", "devices": [{"name": "pci-0000-3d-00-0"}],
        "pool": {"name": "with-dra", "generation": 1, "resourceSliceCount": 1}}})
    try:
        assert "with-dra" in rocport(plane).stderr
        missing = json.loads(rocport(plane, "usage", "--format=json", check=False).stdout)["missing"]
    finally:
        plane.kubectl("delete", "node", "with-dra")
    assert {each["node"]: each["kind"] for each in missing}.get("with-dra") == "silent"


def test_a_missing_kubectl_is_named(plane):
    result = plane.host.run("kubectl-rocport", check=False)
    assert result.returncode == 1 and "cannot run kubectl from PATH" in result.stderr
