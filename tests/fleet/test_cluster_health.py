"""A GPU's faults and a node's outages on a real kubelet, as events, the condition, metrics and kubectl show them."""

import contextlib

import pytest

from lab import dra
from lab.agent import PORT, Metrics, http_get
from lab.control_plane import ControlPlane, kubernetes_host
from lab.faults import set_errors
from lab.gpu_node import GPU, WHOLE, four_gpus, gpu_of, serve_gpus
from lab.host import wait_for
from lab.machine import Card, Machine
from lab.native_node import NativeNode
from lab.node_health import condition, described_events, health_events, overview, rocport
from lab.pods import Pod, container, delete_all
from lab.sharing import RESOURCE as SHARE
from lab.units import journal

POOLS = ('[[pool]]\ngpus = "0000:db:00.0"\nshare = "memory"\n'
         '[[pool]]\ngpus = "0000:dc:00.0"\nshare = "time"\nreplicas = 2\n')


@contextlib.contextmanager
def errors_on(node, *addresses):
    for address in addresses:
        set_errors(node.host, address, 3)
    yield
    for address in addresses:
        set_errors(node.host, address, 0)


@contextlib.contextmanager
def stopped(node, unit):
    node.system.run("systemctl", "stop", unit)
    yield
    node.system.run("systemctl", "start", unit)


def allocatable(node):
    return tuple(each.value for each in Metrics(http_get(node.system, PORT, "/metrics")).select("gpu_allocatable"))


def wait_for_allocatable(node, *values):
    wait_for(lambda: allocatable(node) == values, f"the GPUs' allocatable to be {values}")


def wait_for_statuses(node, *statuses):
    def check():
        found = overview(node.plane)
        return tuple(gpu["status"] for each in found["nodes"] for gpu in each["gpus"]) == statuses and found

    return wait_for(check, f"the statuses {statuses}")


def wait_for_events(node, names, *reasons):
    for name in names:
        wait_for(lambda: tuple(health_events(node.plane, name)) == reasons, f"{reasons} on {name}")


class TestWithThePlugin:
    @pytest.fixture(scope="class")
    def node(self):
        with kubernetes_host() as host, NativeNode(ControlPlane(host), machine=four_gpus()) as node:
            node.plane.start_scheduler()
            serve_gpus(node, POOLS)
            yield node

    def test_errors_under_running_pods_are_told_once_and_so_is_their_end(self, node):
        plane = node.plane
        node.wait_for_allocatable(GPU, 4)
        pods = [Pod(plane, name, container({resource: 3})).running()
                for name, resource in (("three", GPU), ("share", SHARE))]
        names = node.name, *(pod.name for pod in pods)
        with errors_on(node, "0000:db:00.0", "0000:dc:00.0"):
            wait_for_events(node, names[1:], "GpuUnhealthy")
            for target in "pod/three", "pod/share", f"node/{node.name}":
                assert "3 uncorrectable errors" in described_events(plane, target)[0]
            wait_for_allocatable(node, 1, 1, 0, 0)
            wait_for_statuses(node, "healthy", "healthy", "unhealthy", "unhealthy")
            assert "3 uncorrectable errors" in rocport(plane).stdout
            before = wait_for(lambda: "dc-00" in (found := condition(plane, node.name))["message"] and found, "both")
            assert (before["status"], before["reason"]) == ("True", "UncorrectableErrors")
            node.system.run("systemctl", "restart", "kubelet", "rocport-agent")
            wait_for_statuses(node, "healthy", "healthy", "unhealthy", "unhealthy")
            assert condition(plane, node.name) == before and node.ready()
        wait_for_events(node, names[1:], "GpuUnhealthy", "GpuHealthy")
        wait_for_events(node, names[:1], *["GpuUnhealthy"] * 2, *["GpuHealthy"] * 2)
        wait_for(lambda: condition(plane, node.name)["status"] == "False", "the condition to end")
        delete_all(plane)

    def test_with_the_plugin_down_nothing_is_free(self, node):
        wait_for_allocatable(node, 1, 1, 1, 1)
        with stopped(node, "rocport-plugin"):
            wait_for_allocatable(node, 0, 0, 0, 0)
            sums = wait_for_statuses(node, *["unavailable"] * 4)["cluster"]
            assert sums["whole_free"] == sums["shared_free_gib"] == sums["slices_free"] == 0
            wait_for(lambda: "rocport-plugin is down" in rocport(node.plane).stdout, "the reason")
        assert wait_for_statuses(node, *["healthy"] * 4)["cluster"]["whole_free"] == 2

    def test_an_agent_that_is_stopped_or_hangs_is_flagged(self, node):
        with stopped(node, "rocport-agent"):
            assert "has been stopped" in wait_for_statuses(node, *["stale"] * 4)["nodes"][0]["notes"][0]
            node.system.sh("sed -i 's/$/ --heartbeat=1/' /etc/default/rocport-agent")
        wait_for_statuses(node, *["healthy"] * 4)
        node.system.run("systemctl", "kill", "--signal=STOP", "rocport-agent")
        assert "has not reported" in wait_for_statuses(node, *["stale"] * 4)["nodes"][0]["notes"][0]
        node.system.run("systemctl", "kill", "--signal=CONT", "rocport-agent")
        wait_for_statuses(node, *["healthy"] * 4)


class TestWithWholeGpus:
    @pytest.fixture(scope="class")
    def node(self):
        machine = Machine([Card(address, gfx=90402, device_id=0x74A1, files=self.mode("SPX"))
                           for address in ("0000:3d:00.0", "0000:da:00.0")])
        with kubernetes_host() as host, NativeNode(ControlPlane(host), machine=machine) as node:
            node.plane.start_scheduler()
            serve_gpus(node, "")
            yield node

    @staticmethod
    def mode(compute):
        return {"current_compute_partition": compute, "current_memory_partition": "NPS1"}

    def test_a_pod_on_a_failed_gpu_keeps_the_next_one_off_the_healthy_one_as_kubectl_says(self, node):
        pod = Pod(node.plane, "first", container({GPU: 1})).running()
        at = list(WHOLE).index(gpu_of(pod))
        with errors_on(node, node.host.machine.cards[at].address):
            node.wait_for_allocatable(GPU, 1)
            found = wait_for_statuses(node, *("unhealthy" if n == at else "healthy" for n in range(2)))
            assert found["cluster"]["whole_free"] == 0 and "would grant 0 of the 1" in found["nodes"][0]["notes"][0]
            assert f"Insufficient {GPU}" in Pod(node.plane, "second", container({GPU: 1})).refusal()
        delete_all(node.plane)

    def test_cards_that_differ_in_mode_are_free_only_as_far_as_the_kubelet_offers_them(self, node):
        wait_for_statuses(node, "healthy", "healthy")
        node.host.write("/sys/bus/pci/devices/0000:da:00.0/current_memory_partition", "NPS2\n")
        wait_for(lambda: "differ in mode (spx_nps1, spx_nps2)" in rocport(node.plane).stdout, "the reason")
        wait_for(lambda: overview(node.plane)["cluster"]["whole_free"] == node.allocatable(GPU) < 2, "the same count")
        assert sum(allocatable(node)) == node.allocatable(GPU)


class TestWithDra:
    @pytest.fixture(scope="class")
    def node(self):
        with kubernetes_host() as host, NativeNode(ControlPlane(host)) as node:
            node.plane.start_scheduler()
            dra.serve_claims(node)
            node.plane.start_controllers("resource-claim-controller")
            yield node

    def test_both_pods_of_a_claim_hear_of_errors(self, node):
        wait_for_allocatable(node, 1, 1)
        wait_for(lambda: "listed the ResourceSlices" in journal(node.system, "rocport-agent"), "the slices to be read")
        claim = dra.Claim(node.plane, "common", requests=[dra.request(where="GPU.name == 'pci-0000-3d-00.0'")])
        names = [claim.pod(name).running().name for name in ("one", "two")]
        assert wait_for_statuses(node, "healthy", "healthy")["cluster"]["whole_free"] == 1
        with errors_on(node, "0000:3d:00.0"):
            wait_for_events(node, names, "GpuUnhealthy")
            assert all("3 uncorrectable errors" in described_events(node.plane, f"pod/{name}")[0] for name in names)
            wait_for_allocatable(node, 0, 1)
        wait_for_events(node, names, "GpuUnhealthy", "GpuHealthy")

    def test_with_the_driver_down_nothing_is_free(self, node):
        wait_for_allocatable(node, 1, 1)
        with stopped(node, "rocport-dra"):
            wait_for_allocatable(node, 0, 0)
            assert wait_for_statuses(node, "unavailable", "unavailable")["cluster"]["whole_free"] == 0
        wait_for_allocatable(node, 1, 1)
