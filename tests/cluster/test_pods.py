"""Whole GPUs for pods, with the real kubelet, scheduler, containerd and systemd."""

import json

import pytest

from lab import rocm
from lab.agent import PORT as AGENT_PORT, Metrics, http_get
from lab.faults import set_errors
from lab.gpu_node import GPU, THROUGH_SHIM, WHOLE, assert_one_gpu_each, gpu_of, kubelet_request
from lab.host import wait_for
from lab.images import IMAGE_RENDER_GID, OPENS, Seen, parse_probe, results
from lab.pod_resources import hold_memory
from lab.pods import NOBODY, container


def test_two_pods_get_different_gpus_by_cdi_name_and_a_third_waits(node, new_pod):
    pods = [new_pod(name, container({GPU: 1})) for name in ("first", "second")]
    assert_one_gpu_each(*(pod.running() for pod in pods))
    for pod in pods:
        assert set(parse_probe(pod.run("probe")).values()) == {Seen(OPENS, NOBODY, IMAGE_RENDER_GID, 0o660)}
        request = kubelet_request(node, pod)
        assert request["CDI_devices"] == [{"name": f"{GPU}={gpu_of(pod)}"}]
        assert "devices" not in request
    assert node.host.sh("stat -c '%u:%g %a' /dev/kfd /dev/dri/renderD* | sort -u").stdout == "0:106 660\n"

    third = new_pod("third", container({GPU: 1}))
    assert f"Insufficient {GPU}" in third.refusal()
    freed = gpu_of(pods[0])
    pods[0].delete()
    assert gpu_of(third.running()) == freed


@pytest.fixture
def host_rocm(node):
    rocm.install(node.host)
    yield
    node.host.sh("rm -r /opt/rocm*")


@pytest.mark.usefixtures("host_rocm")
def test_the_hosts_rocminfo_lists_each_pods_own_gpu(node, new_pod):
    # A container's own /sys would not show the simulated GPUs.
    slim = container({GPU: 1}, image=node.import_image(rocm.slim_image(node.host)),
                     volumeMounts=[{"name": "sys", "mountPath": "/sys"}])
    pods = [new_pod(name, slim, volumes=[{"name": "sys", "hostPath": {"path": "/sys"}}]) for name in ("one", "two")]
    listed = [rocm.listed_gpus(pod.running().run(*rocm.ROCMINFO)) for pod in pods]
    assert sorted(listed) == sorted([f"GPU-{card.unique_id:016x}"] for card in node.host.machine.cards[:2])


@pytest.mark.parametrize("runtime", [{}, THROUGH_SHIM], ids=["runc", "shim"])
def test_variables_and_annotations_add_nothing_to_a_limit(new_pod, runtime):
    variables = [{"name": name, "value": "all"} for name in ("AMD_VISIBLE_DEVICES", "DOCKER_RESOURCE_AMD_GPU")]
    pod = new_pod("asker", container({GPU: 1}, env=variables), container(name="unlimited", env=variables),
                  annotations={"cdi.k8s.io/rocport": f"{GPU}=all", "rocport.gpus": "all"}, **runtime).running()
    assert gpu_of(pod) in WHOLE
    assert pod.access("unlimited") == {}


def test_the_device_cgroup_refuses_the_other_gpus(new_pod):
    minors = range(128, 132)
    making = [word for minor in minors for word in ("--make", f"/dev/{minor}", "226", str(minor))]
    pod = new_pod("root", container({GPU: 1}, securityContext={"runAsUser": 0})).running()
    own = WHOLE[gpu_of(pod)]
    assert results(pod.run("probe", *making, *(f"/dev/{minor}" for minor in minors))) == {
        f"/dev/{minor}": OPENS if minor == own else "EPERM" for minor in minors}


def test_an_unhealthy_gpu_is_withheld_until_it_recovers(node, new_pod):
    set_errors(node.host, "0000:3d:00.0", 1)
    try:
        node.wait_for_allocatable(GPU, 1)
        assert gpu_of(new_pod("first", container({GPU: 1})).running()) == "pci-0000-da-00.0"
        second = new_pod("second", container({GPU: 1}))
        assert f"Insufficient {GPU}" in second.refusal()
    finally:
        set_errors(node.host, "0000:3d:00.0", 0)
    assert gpu_of(second.running()) == "pci-0000-3d-00.0"


def test_a_pod_waits_for_a_gpu_that_the_host_occupies_rather_than_fail(node, new_pod):
    pod = new_pod("first", container({GPU: 1})).running()
    devices = node.host.machine.devices()[:2]
    try:
        for device in devices:
            hold_memory(node.host, 1, device, 1 << 30)
        # The pod's own stays, or the scheduler would count it twice.
        node.wait_for_allocatable(GPU, 1)
        second = new_pod("second", container({GPU: 1}))
        assert f"Insufficient {GPU}" in second.refusal()
    finally:
        for device in devices:
            hold_memory(node.host, 1, device, 0)
    assert_one_gpu_each(pod, second.running())


def test_the_agent_labels_the_node_with_the_kubelets_credentials(node):
    def labels():
        return node.object()["metadata"]["labels"]

    wait_for(lambda: f"{GPU}.device-id" in labels(), "the labels")
    assert labels().items() >= {f"{GPU}.device-id": "740f", f"{GPU}.vram": "16G"}.items()


def test_a_pod_is_named_in_the_metrics_and_in_the_usage_report(node, new_pod):
    pod = new_pod("billed", container({GPU: 1})).running()
    gpu = gpu_of(pod)

    def booked():
        metrics = Metrics(http_get(node.host, AGENT_PORT, "/metrics"))
        return metrics.value("container_gpu_memory_booked_bytes", namespace="default", pod="billed", container="main",
                             gpu=gpu)

    def usage():
        report = json.loads(node.host.run("rocport", "usage", "--format=json").stdout)
        return [line for line in report["lines"] if line["pod"] == "billed" and float(line["gpu_seconds"]) > 0]

    assert wait_for(booked, "the pod's series") == 16 << 30
    pod.delete()
    wait_for(lambda: booked() is None, "the series to end")
    (line,) = wait_for(usage, "the pod's usage")
    assert (line["namespace"], line["container"], line["holdings"]) == ("default", "main", 1)
