"""Pods keep their GPUs, and get new ones, while systemd reloads and the node's services restart."""

import pytest

from lab.certificates import PLANE_ADDRESS
from lab.gpu_node import GPU, THROUGH_SHIM, WHOLE, assert_one_gpu_each, gpu_of, kubelet_request, restart_plugin
from lab.host import wait_for
from lab.images import opens
from lab.pods import container
from lab.units import journal


@pytest.fixture
def device_specs(node):
    restart_plugin(node, "--handover=device-specs")
    yield
    restart_plugin(node, "")


def assert_access_survives_a_reload(node, *pods):
    """systemd then writes each container's device rules again."""
    before = [pod.access() for pod in pods]
    node.host.run("systemctl", "daemon-reload")
    assert [pod.access() for pod in pods] == before


def test_access_by_cdi_survives_a_reload(node, new_pod):
    pods = new_pod("runc", container({GPU: 1})), new_pod("shim", container({GPU: 1}), **THROUGH_SHIM)
    assert_one_gpu_each(*(pod.running() for pod in pods))
    assert_access_survives_a_reload(node, *pods)


@pytest.mark.usefixtures("device_specs")
def test_the_shim_adopts_device_specs_for_good(node, new_pod):
    plain = new_pod("runc", container({GPU: 1}))
    adopted = new_pod("shim", container({GPU: 1}), **THROUGH_SHIM).running()
    request = kubelet_request(node, adopted)
    assert "CDI_devices" not in request
    assert {device["host_path"] for device in request["devices"]} == set(opens(WHOLE[gpu_of(adopted)]))
    assert set(plain.running().access().values()) == {"EACCES"}
    assert_access_survives_a_reload(node, adopted)


def test_a_pod_keeps_its_gpu_when_the_plugin_is_killed_and_the_kubelet_restarts(node, new_pod):
    pod = new_pod("steady", container({GPU: 1})).running()
    gpu, identity = gpu_of(pod), pod.container_id()

    # Until the kubelet has noticed, systemd must not bring the plugin back.
    node.host.sh("systemctl kill --signal=KILL rocport-plugin; systemctl stop rocport-plugin")
    node.wait_for_allocatable(GPU, 0)
    assert gpu_of(pod) == gpu
    node.host.run("systemctl", "start", "rocport-plugin")
    node.wait_for_allocatable(GPU, 2)

    plugin = node.host.run("systemctl", "show", "--property=MainPID", "rocport-plugin").stdout
    node.host.run("systemctl", "stop", "kubelet")
    node.plane.request("PATCH", f"/api/v1/nodes/{node.name}/status", {"status": {"allocatable": {GPU: "0"}}})
    node.host.run("systemctl", "start", "kubelet")
    node.wait_for_allocatable(GPU, 2)
    assert node.host.run("systemctl", "show", "--property=MainPID", "rocport-plugin").stdout == plugin

    assert_one_gpu_each(pod, new_pod("newcomer", container({GPU: 1})).running())
    assert (gpu_of(pod), pod.container_id()) == (gpu, identity)


def test_the_plugin_registers_with_a_late_kubelet_that_has_no_api_server(node, new_pod):
    def registrations():
        return journal(node.host, "rocport-plugin").count(f"{GPU}: registered")

    node.host.sh("systemctl stop kubelet rocport-plugin; rm /var/lib/kubelet/device-plugins/kubelet.sock")
    before = registrations()
    node.host.run("ip", "rule", "add", "to", PLANE_ADDRESS, "unreachable")
    try:
        node.host.sh("systemctl start rocport-plugin; systemctl start kubelet")
        wait_for(lambda: registrations() == before + 1, "the plugin to register")
    finally:
        node.host.run("ip", "rule", "delete", "to", PLANE_ADDRESS, "unreachable")
    # With no GPU: until it has heard of one pod, the kubelet keeps the bookings of pods that are long gone.
    new_pod("contact", container()).running()
