"""Claims on a real kubelet and scheduler, with the alpha feature gates of Kubernetes 1.34 turned on."""

import pytest

from lab import dra
from lab.api_proxy import ApiProxy
from lab.bundles import SETTINGS
from lab.control_plane import ControlPlane, kubernetes_host
from lab.dra import API, DRIVER, Claim, request
from lab.faults import set_errors
from lab.gpu_node import GPU, WHOLE, gpu_of
from lab.host import wait_for
from lab.images import opens
from lab.native_node import NativeNode
from lab.pods import Pod, container, delete_all

FIRST, SECOND = WHOLE


@pytest.fixture(scope="module")
def node():
    with kubernetes_host() as host:
        plane = ControlPlane(host, dra.ALPHA_API, dra.ALPHA_GATES + ",ResourceHealthStatus=true")
        plane.start_scheduler(None, dra.ALPHA_GATES)
        plane.start_controllers("resource-claim-controller")
        with NativeNode(plane) as node:
            node.configure_kubelet("DRAExtendedResource", "ResourceHealthStatus")
            dra.serve_claims(node)
            yield node


@pytest.fixture(autouse=True)
def all_gpus_on_offer(node):
    dra.wait_for_devices(node.plane, node.name, list(WHOLE))
    yield
    delete_all(node.plane)
    node.plane.request("DELETE", f"{API}/namespaces/default/resourceclaims")


def test_a_pod_that_asks_for_amd_com_gpu_gets_a_claim(node):
    pod = Pod(node.plane, "unchanged", container({GPU: 1})).running()
    assert gpu_of(pod) == FIRST and pod.status()["extendedResourceClaimStatus"]
    assert GPU not in node.object()["status"]["capacity"]


def test_admin_access_reaches_a_gpu_that_is_taken_and_takes_none(node):
    node.plane.request("PATCH", "/api/v1/namespaces/default",
                       {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}})
    assert gpu_of(Claim(node.plane, "before").pod().running()) == FIRST
    monitor = Claim(node.plane, "monitor", requests=[request(adminAccess=True, allocationMode="All")]).pod().running()
    assert monitor.access() == opens(*WHOLE.values())
    assert gpu_of(Claim(node.plane, "after").pod().running()) == SECOND


def test_a_fault_shows_in_the_pods_status_and_keeps_new_claims_off_unless_they_tolerate_it(node):
    def wait_for_health(pod, health):
        pod.wait_until(lambda status: [
            each["health"] for resource in status["containerStatuses"][0].get("allocatedResourcesStatus", [])
            for each in resource.get("resources", [])] == [health], f"to show {health}")

    # The kubelet of 1.34 shows health only if the pod calls the claim by its own name.
    running = Claim(node.plane, "gpu").pod("running").running()
    wait_for_health(running, "Healthy")
    cards = "0000:3d:00.0", "0000:da:00.0"
    for card in cards:
        set_errors(node.host, card, 1)
    wait_for_health(running, "Unhealthy")
    wait_for(lambda: all("taints" in each for each in dra.devices(node.plane, node.name).values()), "the taints")
    assert "cannot allocate all claims" in Claim(node.plane, "new").pod().refusal()
    tolerant = request(tolerations=[{"key": f"{DRIVER}/unhealthy", "operator": "Exists"}])
    fallback = {"name": "gpu", "firstAvailable": [{"name": "sound", "deviceClassName": DRIVER},
                                                  {"name": "any", **tolerant["exactly"]}]}
    for name, asked in ("tolerant", tolerant), ("fallback", fallback):
        pod = Claim(node.plane, name, requests=[asked]).pod().running()
        assert (gpu_of(running), gpu_of(pod)) == (FIRST, SECOND)
        pod.delete()
    for card in cards:
        set_errors(node.host, card, 0)
    wait_for_health(running, "Healthy")


@pytest.mark.parametrize("pool, asked, variable", [
    ('share = "memory"', {"capacity": {"requests": {"memory": "6500Mi"}}}, "ROCPORT_GPU_MEM_SHARE_GIB=7"),
    ('share = "time"\nreplicas = 2', {}, "ROCPORT_GPU_REPLICAS=2")], ids=["memory", "time"])
def test_shares_run_where_the_server_says_that_it_is_1_35(node, pool, asked, variable):
    """The scheduler is still that of 1.34, which is right only for one shared device at a time."""
    api = ApiProxy(node.plane, node.host)
    try:
        api.claim_version(35)
        node.system.write("/etc/rocport/kubeconfig", api.kubeconfig)
        node.system.write("/etc/default/rocport-dra", "OPTIONS=--pulse=1\n")
        node.system.write(SETTINGS, f'{dra.USE_DRA}[[pool]]\ngpus = "{SECOND}"\n{pool}\n')
        node.system.run("systemctl", "restart", "rocport-dra")
        sharing = pool.split('"')[1]
        wait_for(lambda: [each["attributes"]["sharing"]["string"]
                          for each in dra.devices(node.plane, node.name).values()] == ["none", sharing],
                 "the shared device")

        def pod(name):
            requests = [request(where="GPU.sharing != 'none'", **asked)]
            return Claim(node.plane, f"{sharing}-{name}", requests=requests).pod()

        for each in pod("one"), pod("two"):
            assert gpu_of(each.running()) == SECOND and variable in each.run("env").split()
        assert "cannot allocate all claims" in pod("three").refusal()
        delete_all(node.plane)
    finally:
        api.close()
