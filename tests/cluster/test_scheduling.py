"""The extender between the real kube-scheduler and the real API server, with the rights and configuration we ship."""

import json
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from lab.certificates import Authority
from lab.control_plane import ControlPlane, kubernetes_host
from lab.host import wait_for
from lab.sharing import (ANNOTATION, DEPLOY, NODES, PODS, RESOURCE, Extender, Gpu, node_object, pod_object, report,
                         scheduler_configuration)

KUBECONFIG = "/run/extender.conf"


@pytest.fixture(scope="module")
def control_plane():
    with kubernetes_host() as host:
        plane = ControlPlane(host)
        plane.kubectl("apply", "-f", "-", stdin=(DEPLOY / "rbac.yaml").read_text())
        host.write(KUBECONFIG, plane.kubeconfig(plane.certificate_user("rocport-scheduler", "none")))
        yield plane


@pytest.fixture
def plane(control_plane):
    yield control_plane
    for path in PODS, NODES:
        control_plane.request("DELETE", path)


class Scheduling:
    """kube-scheduler and the extender."""

    def __init__(self, plane):
        self.plane = plane
        self.start_extender()
        self.scheduler = plane.start_scheduler(scheduler_configuration())

    def start_extender(self):
        self.extender = Extender(self.plane.host, f"--kubeconfig={KUBECONFIG}").wait_until_listed()

    def add_node(self, name, *gpus):
        self.plane.request("POST", NODES, node_object(name, *gpus))
        for gpu in gpus:
            for pod, gib in gpu.holders.items():
                self.plane.request("POST", PODS, pod_object(pod, gib, node=name))
        wait_for(lambda: "reports no" not in str(self.extender.refusal(pod_object("p", 1), name)), "the node")
        return Kubelet(self.plane, name, gpus)

    def stop(self):
        self.scheduler.stop()
        assert self.extender.daemon.stop() == 0


@pytest.fixture
def scheduling(plane):
    running = Scheduling(plane)
    yield running
    running.stop()


class Kubelet:
    """Admits pods of one container by best fit, in a shuffled order, and publishes the node's report."""

    def __init__(self, plane, name, gpus):
        self.plane, self.name, self.gpus = plane, name, gpus
        self.order = random.Random(7)

    def admitted(self):
        return [pod for gpu in self.gpus for pod in gpu.holders]

    def sync(self):
        pods = self.plane.request("GET", f"{PODS}?fieldSelector=spec.nodeName={self.name}")["items"]
        waiting = [pod for pod in pods if pod["metadata"]["name"] not in self.admitted()]
        for pod in self.order.sample(waiting, len(waiting)):
            fitting = [gpu for gpu in self.gpus if gpu.free() >= share_of(pod)]
            assert fitting, f"{pod['metadata']['name']} fails admission on {self.gpus}"
            min(fitting, key=Gpu.free).holders[pod["metadata"]["name"]] = share_of(pod)
        if waiting:
            self.publish()

    def publish(self):
        self.plane.request("PATCH", f"{NODES}/{self.name}",
                           {"metadata": {"annotations": {ANNOTATION: report(self.gpus)}}})


def share_of(pod):
    return int(pod["spec"]["containers"][0]["resources"]["limits"][RESOURCE])


def node_of(plane, name):
    return plane.request("GET", f"{PODS}/{name}")["spec"].get("nodeName")


def why_pending(pod):
    return "".join(each.get("message", "") for each in pod["status"].get("conditions", []))


def wait_for_reason(plane, name, reason):
    wait_for(lambda: reason in why_pending(plane.request("GET", f"{PODS}/{name}")), reason)
    assert not node_of(plane, name)


def create_at_once(plane, shares):
    with ThreadPoolExecutor(len(shares)) as pool:
        list(pool.map(lambda each: plane.request("POST", PODS, pod_object(f"p{each[0]}", each[1])), enumerate(shares)))


def run_until_full(plane, kubelets):
    """Until each pod is admitted, or was turned away and fits on no GPU. Returns the latter."""
    pending = []

    def full():
        for kubelet in kubelets:
            kubelet.sync()
        admitted = [name for kubelet in kubelets for name in kubelet.admitted()]
        pending[:] = [pod for pod in plane.request("GET", PODS)["items"] if pod["metadata"]["name"] not in admitted]
        largest = max(gpu.free() for kubelet in kubelets for gpu in kubelet.gpus)
        return all(not pod["spec"].get("nodeName") and why_pending(pod) and share_of(pod) > largest for pod in pending)

    wait_for(full, "the GPUs to fill", 120)
    return pending


def test_pods_fill_one_gpu_of_the_cluster_before_a_second_is_touched(plane, scheduling):
    kubelets = [scheduling.add_node(name, Gpu(16), Gpu(16)) for name in "abc"]
    for count in range(1, 7):
        plane.request("POST", PODS, pod_object(f"p{count}", 3))
        assert run_until_full(plane, kubelets) == []
        touched = sorted(len(gpu.holders) for kubelet in kubelets for gpu in kubelet.gpus if gpu.holders)
        assert touched == ([count] if count <= 5 else [1, 5])


@pytest.mark.parametrize("room", ["pod deleted", "pod finished", "report changed"])
def test_a_pod_waits_with_a_reason_and_starts_when_room_appears(plane, scheduling, room):
    kubelet = scheduling.add_node("a", Gpu(16, {"left": 12}), Gpu(16, {"right": 12}), Gpu(16, healthy=False))
    wait_for(lambda: scheduling.extender.refusal(pod_object("p", 8), "a") == "no single GPU has 8 GiB free", "pods")
    plane.request("POST", PODS, pod_object("p", 8))
    wait_for_reason(plane, "p", "1 no single GPU has 8 GiB free")
    if room == "pod deleted":
        plane.request("DELETE", f"{PODS}/left")
    elif room == "pod finished":
        plane.request("PATCH", f"{PODS}/left/status", {"status": {"phase": "Succeeded"}})
    else:
        kubelet.gpus[2].healthy = True
        kubelet.publish()
    # Left to itself, the scheduler would look at the pod again after five minutes.
    assert wait_for(lambda: node_of(plane, "p"), "the pod to be bound", 30) == "a"


def test_exactly_ten_of_twenty_concurrent_pods_are_placed(plane, scheduling):
    kubelet = scheduling.add_node("a", Gpu(16), Gpu(16))
    create_at_once(plane, [3] * 20)
    assert len(run_until_full(plane, [kubelet])) == 10
    assert [len(gpu.holders) for gpu in kubelet.gpus] == [5, 5]


def test_pods_that_fit_in_some_orders_only_wait_for_the_kubelet_across_a_restart(plane, scheduling):
    kubelet = scheduling.add_node("a", Gpu(6), Gpu(4))
    for name, share in ("four", 4), ("three", 3):
        plane.request("POST", PODS, pod_object(name, share))
        wait_for(lambda: node_of(plane, name), name)
    scheduling.extender.daemon.stop(signal.SIGKILL)
    scheduling.start_extender()
    plane.request("POST", PODS, pod_object("last", 3))
    wait_for_reason(plane, "last", "not confirmed yet")
    kubelet.gpus[0].holders["three"], kubelet.gpus[1].holders["four"] = 3, 4
    kubelet.publish()
    assert run_until_full(plane, [kubelet]) == []


def test_mixed_sizes_never_fail_admission_with_the_extender_killed_midway(plane, scheduling):
    kubelets = [scheduling.add_node("a", Gpu(16), Gpu(8), Gpu(6)), scheduling.add_node("b", Gpu(24), Gpu(4))]
    sizes = random.Random(11).choices([1, 2, 3, 4, 5, 7, 9], k=30)
    with ThreadPoolExecutor() as pool:
        creating = pool.submit(create_at_once, plane, sizes)
        scheduling.extender.daemon.wait_for_log("bound pod")
        scheduling.extender.daemon.stop(signal.SIGKILL)
        creating.result()
    scheduling.start_extender()
    assert 0 < len(run_until_full(plane, kubelets)) < len(sizes)


def test_an_init_containers_share_stays_booked_though_no_report_shows_it(plane, scheduling):
    kubelet = scheduling.add_node("a", Gpu(16), Gpu(4))
    plane.request("POST", PODS, pod_object("first", 2, init=[12]))
    wait_for(lambda: node_of(plane, "first"), "the first pod")
    kubelet.gpus[0].holders["first"] = 2
    kubelet.publish()
    plane.request("POST", PODS, pod_object("second", 5))
    wait_for_reason(plane, "second", "no single GPU has 5 GiB free")


def test_the_one_node_with_room_is_found_at_once_among_hundreds(plane, scheduling):
    for number in range(250):
        plane.request("POST", NODES, node_object(f"split-{number}", Gpu(4), Gpu(4)))
    scheduling.add_node("roomy", Gpu(64))

    def verdict(name):
        pod = plane.request("GET", f"{PODS}/{name}")
        return pod["spec"].get("nodeName") or why_pending(pod)

    # Until this one is placed, the scheduler may not have heard of every node.
    plane.request("POST", PODS, pod_object("first", 9))
    wait_for(lambda: node_of(plane, "first"), "the first pod")
    # Each search would begin where the last one stopped.
    for name in "abc":
        plane.request("POST", PODS, pod_object(name, 8))
        assert wait_for(lambda: verdict(name), "a verdict") == "roomy"


def test_a_pod_that_is_replaced_between_filter_and_binding_is_not_bound_and_holds_no_room(plane, scheduling):
    scheduling.scheduler.stop()
    scheduling.add_node("a", Gpu(16))
    first = plane.request("POST", PODS, pod_object("p", 1))
    assert scheduling.extender.refusal(first, "a") is None
    plane.request("DELETE", f"{PODS}/p")
    plane.request("POST", PODS, pod_object("p", 17))
    assert "with 409" in scheduling.extender.bind(first, "a")
    assert not node_of(plane, "p")
    assert scheduling.extender.refusal(pod_object("other", 16), "a") is None


def test_other_pods_are_scheduled_while_the_extender_is_down(plane, scheduling):
    scheduling.add_node("a", Gpu(16))
    scheduling.extender.daemon.stop()
    plane.request("POST", PODS, pod_object("share", 1))
    plane.request("POST", PODS, pod_object("plain"))
    wait_for(lambda: node_of(plane, "plain"), "the plain pod")
    wait_for_reason(plane, "share", "connection refused")


def test_as_in_a_pod_with_its_service_account_and_tls_from_the_scheduler(plane):
    host, account = plane.host, "/run/secrets/kubernetes.io/serviceaccount"
    host.write(f"{account}/token", plane.service_account_user("kube-system", "rocport-scheduler")["token"])
    host.write(f"{account}/ca.crt", host.path(plane.authority.certificate).read_bytes())
    authority = Authority(host, "/run/extender-pki")
    certificate, key = authority.issue("extender")
    extender = Extender(host, "--listen=:0", f"--tls-cert={certificate}", f"--tls-key={key}",
                        f"--client-ca={authority.certificate}",
                        env={"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "6443"})
    certificate, key = authority.issue("kube-scheduler")
    plane.request("POST", NODES, node_object("a", Gpu(16)))
    scheduler = plane.start_scheduler(scheduler_configuration(
        urlPrefix=f"https://127.0.0.1:{extender.port}", enableHTTPS=True,
        tlsConfig={"caFile": authority.certificate, "certFile": certificate, "keyFile": key}))
    try:
        plane.request("POST", PODS, pod_object("p", 3))
        extender.daemon.wait_for_log("bound pod")
        assert node_of(plane, "p") == "a"
    finally:
        scheduler.stop()
        extender.daemon.stop()


def test_an_api_server_of_another_authority_is_not_trusted(plane):
    config = json.loads(plane.kubeconfig({"token": "secret"}))
    config["clusters"][0]["cluster"] = {"server": "https://127.0.0.1:6443",
                                        "certificate-authority": Authority(plane.host, "/run/other").certificate}
    plane.host.write("/run/other.conf", json.dumps(config))
    extender = Extender(plane.host, "--listen=127.0.0.1:0", "--kubeconfig=/run/other.conf")
    extender.daemon.wait_for_log("certificate")
    assert extender.daemon.stop() == 0


RIGHTS = [(rule["resources"][0], verb) for item in yaml.safe_load_all((DEPLOY / "rbac.yaml").read_text())
          for rule in item.get("rules", []) for verb in rule["verbs"]]


@pytest.mark.parametrize("withheld", RIGHTS, ids="-".join)
def test_each_right_of_the_role_is_needed(plane, withheld):
    name, group = "-".join(withheld).replace("/", "-"), "/apis/rbac.authorization.k8s.io/v1"
    plane.request("POST", f"{group}/clusterroles", {"metadata": {"name": name}, "rules": [
        {"apiGroups": [""], "resources": [right[0]], "verbs": [right[1]]} for right in RIGHTS if right != withheld]})
    plane.request("POST", f"{group}/clusterrolebindings", {
        "metadata": {"name": name}, "roleRef": {"kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "User", "name": name}]})
    plane.host.write(f"/run/{name}.conf", plane.kubeconfig(plane.certificate_user(name, "none")))
    plane.request("POST", NODES, node_object("a", Gpu(16)))
    pod = plane.request("POST", PODS, pod_object("p", 3))
    extender = Extender(plane.host, "--listen=127.0.0.1:0", f"--kubeconfig=/run/{name}.conf")
    refusal = f'cannot {withheld[1]} resource "{withheld[0]}"'
    wait_for(lambda: refusal in str(extender.bind(pod, "a")) + extender.daemon.log(), refusal)
    assert extender.daemon.stop() == 0
