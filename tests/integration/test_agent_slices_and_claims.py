"""Time slices and ResourceClaims in the real agent's labels, metrics, node report and bills."""

import json
from contextlib import closing

import pytest

from lab.api_stub import ApiStub
from lab.books import bill, query, start_agent
from lab.bundles import SETTINGS
from lab.holders import Holders
from lab.host import wait_for
from lab.machine import GIB
from lab.pod_resources import Grant, PodResources, hold_memory, record_claim, share, start_process, time_slices

FIRST, SECOND = "pci-0000-3d-00.0", "pci-0000-da-00.0"


def pool(gpus, kind, more=""):
    return f'[[pool]]\ngpus = "{gpus}"\nshare = "{kind}"\n{more}\n'


@pytest.fixture
def api(host):
    with closing(ApiStub(host)) as stub:
        stub.put("nodes", {"metadata": {"name": "node"}})
        yield stub


def agent_with(host, api):
    return start_agent(host, f"--kubeconfig={api.kubeconfig}", "--node-name=node")


def sharing_labels(api):
    labels = api.objects["nodes"]["node"]["metadata"].get("labels", {})
    return {key.removeprefix("amd.com/gpu."): value for key, value in labels.items()
            if key.startswith(("amd.com/gpu.sharing", "amd.com/gpu.replicas"))}


def reported(api, index):
    text = api.objects["nodes"]["node"]["metadata"].get("annotations", {}).get("rocport/gpus")
    return json.loads(text)["gpus"][index] if text else {}


def wait_for_billing(agent, pod):
    wait_for(lambda: any(each.value for each in agent.scrape().select("container_gpu_held_seconds_total", pod=pod)),
             f"{pod} to be billed")


def held_ms(host, pod):
    return query(host, f"SELECT sum(end_ms - start_ms) FROM holdings WHERE pod = '{pod}'")[0][0]


def billed_ms(host):
    lines = json.loads(host.run("rocport", "usage", "--format=json", "--by=pod").stdout)["lines"]
    return {line["pod"]: float(line["gpu_seconds"]) * 1000 for line in lines}


def test_slices_show_everywhere_and_stay_what_they_were_when_the_pool_changes(host, api):
    host.write(SETTINGS, pool("all", "time", "replicas = 4"))
    with PodResources(host, [time_slices("both", [FIRST, SECOND], 0, 4), time_slices("one", [FIRST], 1, 4)]):
        agent = agent_with(host, api)
        metrics = agent.wait_for_value(2, "gpu_slices_booked", gpu=FIRST)
        assert metrics.value("gpu_info", gpu=FIRST, pool="sliced") == 1
        assert metrics.value("gpu_slices_offered", gpu=FIRST) == 4
        assert metrics.value("gpu_memory_booked_bytes", gpu=FIRST) == 8 * GIB
        assert metrics.value("container_gpu_booked_ratio", pod="one") == 0.25
        assert metrics.value("container_gpu_info", pod="one", portion="time") == 1
        assert metrics.value("gpu_busy_ratio", pod="both") is None
        wait_for(lambda: sharing_labels(api) == {"sharing": "time", "replicas": "4"}, "the labels")
        wait_for(lambda: reported(api, 1).get("holders"), "the report")
        assert (reported(api, 1)["pool"], reported(api, 1)["replicas"]) == ("sliced", 4)
        assert reported(api, 1)["holders"] == [{"pod": "default/both", "container": "main", "gib": 16, "slice_of": 4}]
        assert "sliced:4" in host.run("rocport", "list").stdout
        listed = json.loads(host.run("rocport", "list", "--json").stdout)["gpus"][0]
        assert (listed["share"], listed["replicas"]) == ("time", 4)
        wait_for_billing(agent, "one")

        agent.daemon.stop()
        host.write(SETTINGS, pool("0", "time", "replicas = 8") + pool("1", "memory"))
        agent = agent_with(host, api)
        metrics = agent.wait_for_value(8, "gpu_slices_booked", gpu=FIRST)
        assert metrics.value("container_gpu_booked_ratio", pod="one") == 0.25
        assert metrics.value("gpu_memory_booked_bytes", gpu=SECOND) == 16 * GIB
        wait_for(lambda: sharing_labels(api) == {"sharing.time": "1", "sharing.memory": "1", "replicas.8": "1"},
                 "the new labels")
        wait_for(lambda: (reported(api, 1)["pool"], reported(api, 1)["free_gib"]) == ("shared", 0), "the new report")
        host.write(SETTINGS, "")
        agent.hurry()
        wait_for(lambda: not sharing_labels(api), "the labels to go")
        agent.daemon.stop()
    assert billed_ms(host) == {pod: pytest.approx(held_ms(host, pod) / 4, abs=0.51) for pod in ("both", "one")}
    assert query(host, "SELECT count(DISTINCT key) FROM holdings") == [(3,)]


def test_a_share_on_a_gpu_that_is_now_sliced_leaves_no_slice_free(host):
    host.write(SETTINGS, pool("all", "time", "replicas = 4"))
    with PodResources(host, [share("old", FIRST, range(2))]):
        metrics = start_agent(host).wait_for_value(4, "gpu_slices_booked", gpu=FIRST)
    assert metrics.value("container_gpu_memory_booked_bytes", pod="old") == 2 * GIB


def test_a_claim_is_billed_once_and_admin_access_never_with_no_api_server(host):
    first, later = (Grant(name, [], claims={"common": [FIRST, FIRST]}) for name in ("z-first", "later"))
    admin = Grant("admin", [], claims={"watch": [FIRST]})
    record_claim(host, "common", first, {"gpu": FIRST})
    record_claim(host, "watch", admin, {"gpu": FIRST, "admin_access": True})
    containers = Holders(host)
    for grant in first, admin:
        containers.start(grant.pod, pod_uid=grant.uid)
    with PodResources(host, [first, admin]) as kubelet:
        agent = start_agent(host)
        wait_for_billing(agent, "z-first")
        kubelet.set([first, later, admin])
        containers.start("later", pod_uid=later.uid)
        metrics = agent.wait_for_value(1, "container_gpu_info", pod="later", claim="common", portion="whole")
        assert metrics.value("container_gpu_info", pod="admin", portion="admin") == 1
        assert metrics.value("container_gpu_memory_booked_bytes", pod="admin") is None
        agent.wait_for_value(2, "gpu_containers", gpu=FIRST)

        agent.daemon.stop()
        containers.kill("z-first")
        kubelet.set([later, admin])
        agent = start_agent(host)
        wait_for_billing(agent, "later")
        agent.daemon.stop()
    ((one, _, end), (two, start, _)) = query(host, """
        SELECT pod, min(steady_end_ms - end_ms + start_ms), max(steady_end_ms) FROM holdings GROUP BY key ORDER BY 2""")
    assert (one, two, start) == ("z-first", "later", end)


def test_a_listing_that_the_kubelets_retries_have_swollen_past_4_mib_shows_the_claim_once(host):
    grant = Grant("retried", [], claims={"common": [FIRST] * 200_000})
    record_claim(host, "common", grant, {"gpu": FIRST})
    with PodResources(host, [grant]):
        # Only the listing names the container.
        metrics = start_agent(host).wait_for_value(1, "container_gpu_booked_ratio", pod="retried", container="main")
        assert metrics.value("gpu_containers", gpu=FIRST) == 1


def claiming_pod(grant, claim, init=False, phase="Running"):
    containers = [{"name": grant.container, "image": "torch", "resources": {"claims": [{"name": "gpu"}]}}]
    return {"metadata": {"name": grant.pod, "namespace": grant.namespace, "uid": grant.uid, "labels": {"team": "ml"}},
            "spec": {"nodeName": "node", "resourceClaims": [{"name": "gpu", "resourceClaimName": claim}],
                     "initContainers": containers * init, "containers": [{"name": "idle"}] if init else containers},
            "status": {"phase": phase}}


def test_pods_have_a_claims_shares_between_them_and_an_init_container_keeps_its_claim(host, api):
    host.write(SETTINGS, pool("1", "memory"))
    first, later = (Grant(name, [], claims={"common": [SECOND, SECOND]}) for name in ("first", "later"))
    warm = Grant("warm", [], container="init")
    record_claim(host, "common", first, {"gpu": SECOND, "gib": 1}, {"gpu": SECOND, "gib": 3})
    record_claim(host, "early", warm, {"gpu": FIRST})
    for pod in claiming_pod(first, "common"), claiming_pod(later, "common"), claiming_pod(warm, "early", init=True):
        api.put("pods", pod)
    for grant, gib in (first, 2), (later, 3):
        hold_memory(host, start_process(host, grant), host.machine.devices()[1], gib * GIB)
    with PodResources(host, [first, later, Grant("warm", [], container="idle")]):
        agent = agent_with(host, api)
        metrics = agent.wait_for_value(1, "container_gpu_share_exceeded", pod="later")
        assert metrics.value("container_gpu_share_exceeded", pod="first") == 0
        assert metrics.value("container_gpu_memory_used_bytes", pod="first") == 2 * GIB
        assert metrics.value("container_gpu_memory_booked_bytes", pod="later") == 4 * GIB
        assert metrics.value("gpu_memory_booked_bytes", gpu=SECOND) == 4 * GIB
        assert metrics.value("container_gpu_info", pod="warm", container="init", claim="early") == 1
        wait_for(lambda: reported(api, 1).get("free_gib") == 12, "the report")
        assert [(each["pod"], each["other_pods"]) for each in reported(api, 1)["holders"]] == [
            ("default/first", ["later"])] * 2
        wait_for_billing(agent, "first")
        api.put("pods", claiming_pod(first, "common", phase="Succeeded"))
        wait_for_billing(agent, "later")
        assert not agent.scrape().select("container_gpu_info", pod="first")
        agent.daemon.stop()
    assert billed_ms(host) == {pod: pytest.approx(held_ms(host, pod) * part, abs=0.51)
                               for pod, part in (("first", 1 / 8), ("later", 1 / 8), ("warm", 1))}
    assert bill(host, "--by=container,label:team")["init"].items() >= {"label:team": "ml", "image": "torch"}.items()


def test_a_claim_with_no_record_is_told_and_never_looks_like_a_small_share(host):
    host.write(SETTINGS, pool("1", "memory"))
    lost = Grant("lost", [], claims={"unknown": [SECOND]})
    hold_memory(host, start_process(host, lost), host.machine.devices()[1], 9 * GIB)
    with PodResources(host, [lost]):
        agent = start_agent(host)
        metrics = agent.wait_for_value(1, "container_gpu_info", pod="lost", portion="unknown")
        assert metrics.value("container_gpu_memory_booked_bytes", pod="lost") == 16 * GIB
        assert metrics.value("container_gpu_memory_used_bytes", pod="lost") == 9 * GIB
        assert not metrics.select("container_gpu_share_exceeded")
        assert agent.daemon.log().count("the size of claim unknown of pod default/lost is unknown") == 1
        record_claim(host, "unknown", lost, {"gpu": SECOND, "gib": 12})
        agent.wait_for_value(12 * GIB, "container_gpu_memory_booked_bytes", pod="lost")
