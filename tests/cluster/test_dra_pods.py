"""Claims on real kubelets, with the feature gates that Kubernetes 1.34 has by default.

node-1 has rocport-dra as a service with the kubelet's credential, and node-2 has the device plugin.
"""

import pytest

from lab import dra, hip
from lab.bundles import SETTINGS
from lab.control_plane import ControlPlane, kubernetes_host
from lab.dra import API, DRIVER, Claim, parameters, request
from lab.dra_rig import CLAIMS
from lab.gpu_node import GPU, four_gpus, serve_gpus
from lab.host import REPOSITORY, wait_for
from lab.images import only_gpu, opens
from lab.native_node import NativeNode
from lab.pods import NOBODY, Pod, container, delete_all
from lab.units import journal

# By render minor. The first and the third are one hive, and the others are in none.
GPUS = {f"pci-0000-{bus}-00.0": 128 + n for n, bus in enumerate(("3d", "da", "db", "dc"))}
FIRST, SECOND, THIRD, FOURTH = GPUS
# Variables are off, so that a claim's parameters are seen to count without them.
NO_VARIABLES = "accept_variables = false\n"


@pytest.fixture(scope="module")
def plane():
    with kubernetes_host() as host:
        plane = ControlPlane(host)
        plane.start_scheduler()
        plane.start_controllers("resource-claim-controller")
        yield plane


@pytest.fixture(scope="module")
def node(plane):
    machine = four_gpus()
    machine.cards[0].hive = machine.cards[2].hive = 0xF00DFACE12345678
    with NativeNode(plane, machine=machine, binds={hip.ROCM: hip.rocm_tree(hip.TREES[0])}) as node:
        dra.serve_claims(node, NO_VARIABLES)
        yield node


@pytest.fixture(autouse=True)
def all_gpus_on_offer(node):
    dra.wait_for_devices(node.plane, node.name, list(GPUS))
    yield
    delete_all(node.plane)
    node.plane.request("DELETE", f"{API}/namespaces/default/resourceclaims")
    assert not list(node.host.path(CLAIMS).iterdir())


def named(gpu, **fields):
    return [request(where=f"GPU.name == '{gpu}'", **fields)]


def restart_container(node, pod):
    count = pod.status()["containerStatuses"][0]["restartCount"]
    node.system.run("ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=KILL", pod.container_id())
    pod.wait_until(lambda status: (now := status["containerStatuses"][0])["restartCount"] > count and
                   "running" in now["state"], "to restart")


def test_a_pod_of_nobody_on_a_slim_image_claims_a_hive_and_hip_lists_exactly_that(node):
    image = node.import_image(hip.hip_image(node.host, hip.rocm_tree(hip.TREES[0])))
    template = (REPOSITORY / "docs/how-to/use-dra.md").read_text().partition("```yaml\n")[2].partition("---")[0]
    node.plane.kubectl("apply", "-f-", stdin=template)
    # A container's own /sys would not show the simulated GPUs.
    main = container(image=image, resources={"claims": [{"name": "gpus"}]},
                     volumeMounts=[{"name": "sys", "mountPath": "/sys", "readOnly": True}])
    pod = Pod(node.plane, "hive", main, volumes=[{"name": "sys", "hostPath": {"path": "/sys"}}],
              resourceClaims=[{"name": "gpus", "resourceClaimTemplateName": "linked-pair"}]).running()
    assert pod.run("id", "--user") == f"{NOBODY}\n"
    assert pod.run("env", "LD_PRELOAD=/stand-in.so", "hip-program", "list").split() == [
        "2", "0000:3d:00.0", "0000:db:00.0"]
    # The two that are left are in no hive, which does not make them one.
    rest = Claim(node.plane, "rest", requests=[request(count=2)],
                 constraints=[{"matchAttribute": f"{DRIVER}/xgmiHive"}])
    assert "cannot allocate all claims" in rest.pod().refusal()


def test_a_dra_node_and_a_device_plugin_node_serve_one_cluster(node):
    with NativeNode(node.plane, 2) as other:
        serve_gpus(other, settings="")
        other.wait_for_allocatable(GPU, 2)
        # As AMD's examples are written: a template, with their attributes, capacities and kind of parameters.
        node.plane.request("POST", f"{API}/namespaces/default/resourceclaimtemplates", {
            "metadata": {"name": "amd"}, "spec": {"spec": {"devices": {
                "requests": [request(where="GPU.type == 'amdgpu' && GPU.deviceID == '0x740f' && GPU.numaNode == 1 && "
                                           "GPU.productName == 'Simulated_Instinct' && "
                                           "GPU.driverVersion.isGreaterThan(semver('6.0.0')) && "
                                           f"device.capacity['{DRIVER}'].memory.compareTo(quantity('16Gi')) >= 0")],
                "config": [parameters({"apiVersion": "gpu.resource.amd.com/v1alpha1", "kind": "GpuConfig"})]}}}})
        claimed = Pod(node.plane, "claimed", container(resources={"claims": [{"name": "gpu"}]}),
                      resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "amd"}])
        counted = Pod(node.plane, "counted", container({GPU: 2}))
        assert (claimed.running().node_name(), claimed.access()) == (node.name, opens(GPUS[SECOND]))
        assert (counted.running().node_name(), counted.access()) == (other.name, opens(128, 129))
        assert GPU not in node.object()["status"]["capacity"] and not dra.slices(node.plane, other.name)
        delete_all(node.plane)
    node.plane.request("DELETE", f"/api/v1/nodes/{other.name}")


def test_parameters_choose_the_rocm_and_the_group_and_wrong_ones_show_in_an_event(node):
    def pod_with(name, values):
        return Claim(node.plane, name, config=[parameters(values)]).pod(main={"securityContext": {"runAsUser": 0}})

    chosen, wrong = pod_with("chosen", {"rocm": "none", "group": 4242}), pod_with("wrong", {"rocm": "latest"})
    assert chosen.running().run("stat", "-c", "%g %a", "/dev/kfd") == "4242 660\n"
    report = chosen.run("cat", "/dev/rocport/report")
    assert "ROCm: none, as the container asks" in report and "ignored" not in report, report
    wait_for(lambda: "rocm is 'latest'" in node.plane.kubectl("describe", "pod", wrong.name).stdout, "the event")


def test_pods_outlast_a_kubelet_restart_a_killed_driver_and_a_lost_run(node):
    claim = Claim(node.plane, "kept", requests=named(THIRD), config=[parameters({"group": NOBODY})])
    kept = claim.pod(restartPolicy="Always").running()
    before, = dra.slices(node.plane, node.name)
    node.system.run("systemctl", "restart", "kubelet")
    wait_for(lambda: [each for each in dra.slices(node.plane, node.name)
                      if each["metadata"]["uid"] != before["metadata"]["uid"]], "a new slice")

    node.system.sh("""systemctl stop rocport-agent; rm -r /run/cdi/* /run/rocport/* /run/rocport-node/*
                       systemctl kill --signal=KILL rocport-dra; systemctl restart rocport-dra
                       systemctl start rocport-agent""")
    restart_container(node, kept)
    assert kept.access() == opens(GPUS[THIRD])
    others = Claim(node.plane, "others", requests=[request(count=3)]).pod().running()
    assert others.access() == opens(*(GPUS[name] for name in (FIRST, SECOND, FOURTH)))


def test_after_a_forced_delete_the_next_claim_waits_for_the_old_container(node):
    # It outlasts SIGTERM, and so the whole of its grace.
    stubborn = {"command": ["sh", "-c", "trap '' TERM; sleep 3600"]}
    old = Claim(node.plane, "old", requests=named(FIRST)).pod(
        main=stubborn, terminationGracePeriodSeconds=3600).running()
    old_container = old.container_id()
    # Forced at once, it would be killed two seconds later. The kubelet does not cut short a stop that it has begun.
    old.delete()
    wait_for(lambda: "Stopping container" in node.plane.kubectl("describe", "pod", "old").stdout, "the stop to begin")
    node.plane.request("DELETE", "/api/v1/namespaces/default/pods/old?gracePeriodSeconds=0")
    new = Claim(node.plane, "new", requests=named(FIRST)).pod()
    wait_for(lambda: "still held by the claim default/old" in node.plane.kubectl("describe", "pod", "new").stdout,
             "the refusal")
    assert new.status()["phase"] == "Pending"
    node.system.run("ctr", "--namespace=k8s.io", "tasks", "kill", "--all", "--signal=KILL", old_container)
    wait_for(lambda: "unprepared the claim default/old" in journal(node.system, "rocport-dra"), "the old claim to end")
    assert new.running().access() == opens(GPUS[FIRST])


def test_a_record_that_the_kubelet_has_forgotten_does_not_keep_a_gpu(node):
    pod = Claim(node.plane, "forgotten", requests=named(FIRST)).pod().running()
    record, = node.host.path(CLAIMS).iterdir()
    text = record.read_text()
    pod.delete()
    delete_all(node.plane)
    record.write_text(text)
    assert Claim(node.plane, "next", requests=named(FIRST)).pod().running().access() == opens(GPUS[FIRST])


def test_from_dra_to_the_device_plugin_and_back_no_gpu_is_given_twice_and_every_pod_ends(node):
    def choose(api):
        node.system.write(SETTINGS + ".new", api + NO_VARIABLES)
        node.system.run("mv", SETTINGS + ".new", SETTINGS)

    claimed = Claim(node.plane, "claimed", requests=named(FIRST)).pod().running()
    choose("")
    dra.wait_for_devices(node.plane, node.name, [])
    node.wait_for_allocatable(GPU, 3)
    counted = Pod(node.plane, "counted", container({GPU: 1})).running()
    taken = only_gpu(GPUS, counted.access())
    assert taken != FIRST and claimed.access() == opens(GPUS[FIRST])
    claimed.delete()
    node.wait_for_allocatable(GPU, 4)

    choose(dra.USE_DRA)
    dra.wait_for_devices(node.plane, node.name, [name for name in GPUS if name != taken])
    assert counted.access() == opens(GPUS[taken])
    counted.delete()
    dra.wait_for_devices(node.plane, node.name, list(GPUS))
    node.wait_for_allocatable(GPU, 0)
