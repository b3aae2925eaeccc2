"""rocport-plugin while GPUs fail, recover, come and go."""

import re
import shutil
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import machine
from lab.host import wait_for
from lab.kubelet import Refused
from lab.machine import TOPOLOGY, Card, Machine
from lab.plugin_node import FIRST, FIRST_NAME, SECOND, SECOND_NAME, SPEC, instincts


def test_uncorrectable_errors_come_and_go_each_told_once_with_a_reason(node):
    plugin = node.start()
    node.set_attribute(FIRST, "ras/umc_err_count", "ue: 0\nce: 900")
    node.set_attribute(SECOND, "ras/umc_err_count", "ue: 2\nce: 0\nde: 0")
    plugin.wait_for_healthy([FIRST])
    with pytest.raises(Refused, match="unhealthy: ras/umc_err_count counts 2"):
        plugin.allocate(SECOND)
    node.set_attribute(SECOND, "ras/umc_err_count", "ue: 0\nce: 0\nde: 0")
    plugin.wait_for_healthy([FIRST, SECOND])
    assert [each[SECOND].health for each in plugin.lists] == ["Healthy", "Unhealthy", "Healthy"]
    assert re.findall(f"{SECOND_NAME} is (unhealthy|healthy again).*umc", node.daemon.log()) == [
        "unhealthy", "unhealthy", "healthy again"]  # The second is the refusal.


def test_calls_are_answered_while_the_list_changes(node):
    plugin = node.start()

    def allocate_until(healthy):
        def settled():
            assert plugin.allocate(FIRST).cdi_names == [f"amd.com/gpu={FIRST_NAME}"]
            return plugin.healthy() == healthy

        wait_for(settled, f"the list {healthy}")

    with ThreadPoolExecutor() as pool:
        for errors, healthy in (2, [FIRST]), (0, [FIRST, SECOND]):
            callers = pool.map(allocate_until, [healthy] * 4)
            node.set_attribute(SECOND, "ras/umc_err_count", f"ue: {errors}\nce: 0")
            list(callers)


def test_errors_counted_before_the_start_are_in_the_first_list_of_every_partition(new_node):
    node = new_node(instincts(4, 4))
    node.set_attribute("0000:10:00.0", "ras/aca_gfx", "ue: 1\nce: 0")
    plugin = node.start()
    plugin.devices()
    assert [each.health for each in plugin.lists[0].values()] == ["Unhealthy"] * 4 + ["Healthy"] * 4


def test_missing_and_unreadable_data_is_no_fault(new_node):
    files = {"power/runtime_status": None, "gpu_busy_percent": None}
    node = new_node(Machine([Card(FIRST, files=files),
                             Card(SECOND, files={"ras/umc_err_count": "Query currently inaccessible"})]))
    assert node.start().healthy() == [FIRST, SECOND]


@pytest.mark.parametrize("path, reason", [("/dev/dri/renderD129", "renderD129 does not exist"),
                                          (f"/sys/{TOPOLOGY}/nodes/3", "no KFD node")])
def test_only_the_gpu_that_vanishes_turns_unhealthy_even_after_a_restart_and_it_comes_back(node, path, reason):
    plugin = node.start()
    aside = node.host.path(path).rename(node.host.path(path).parents[1] / "aside")
    plugin.wait_for_healthy([FIRST])
    assert plugin.devices()[SECOND].health == "Unhealthy"
    assert re.search(f"{SECOND_NAME} is unhealthy: it has vanished.*{reason}", node.daemon.log())
    node.daemon.stop()
    plugin = node.start()
    assert {id: each.health for id, each in plugin.devices().items()} == {FIRST: "Healthy", SECOND: "Unhealthy"}
    aside.rename(node.host.path(path))
    plugin.wait_for_healthy([FIRST, SECOND])
    assert set(plugin.allocate(SECOND).cdi_names) <= node.cdi_names()


def test_it_opens_no_gpu_and_reads_nothing_that_wakes_a_sleeping_one(new_node):
    errors = {"ras/umc_err_count": "ue: 0\nce: 0"}
    node = new_node(Machine([Card(FIRST, files=errors),
                             Card(SECOND, files=errors | {"power/runtime_status": "suspended"})]))
    node.start_kubelet()
    node.host.spawn("strace", "-f", "-e", "trace=open,openat,openat2", "-o", "/tmp/trace", "rocport-plugin")
    assert node.kubelet.plugin().allocate(FIRST, SECOND).cdi_names
    opened = re.findall(r'"(.+?)"', node.host.path("/tmp/trace").read_text())
    assert [path for path in opened if re.search("kfd$|renderD|card[0-9]", path)] == []
    assert {path.split("/")[5] for path in opened if re.search("busy|ras/|hwmon|metrics", path)} == {FIRST}


def test_a_gpu_whose_reads_fail_or_hang_is_unhealthy_until_it_answers(new_node):
    node = new_node(instincts(1, 1, 1))
    refused = "/sys/devices/pci0000:11/0000:11:00.0/gpu_busy_percent"
    hanging = "/sys/devices/pci0000:12/0000:12:00.0/ras"
    node.host.path(hanging).mkdir()
    node.start_kubelet()
    # No file of a simulated machine fails as the driver's do, so strace stands in between.
    tracer = node.host.spawn("strace", "-f", "-o/dev/null", "-P", refused, "--inject=read:error=EBUSY", "-P", hanging,
                             "--inject=getdents64:delay_enter=600s", "rocport-plugin", "-pulse=1")
    plugin = node.kubelet.plugin()
    plugin.wait_for_healthy(["0000:10:00.0"])
    assert {each.health for each in plugin.lists[0].values()} == {"Healthy"}
    assert tracer.log().count("is unhealthy: it does not answer") == 2
    node.host.path(refused).unlink()
    plugin.wait_for_healthy(["0000:10:00.0", "0000:11:00.0"])


def test_a_gpu_that_may_sleep_is_not_kept_awake(new_node):
    node = new_node(Machine([Card(FIRST, files={"power/control": "on"}),
                             Card(SECOND, files={"power/control": "auto"})]))
    trace = node.host.write("/tmp/trace", "")
    node.host.spawn("strace", "-f", "-e", "trace=openat", "-o", "/tmp/trace", "rocport-plugin", "-pulse=1")
    wait_for(lambda: trace.read_text().count(f"{FIRST}/gpu_busy_percent") >= 3, "three health checks")
    assert trace.read_text().count(f"{SECOND}/gpu_busy_percent") == 1


def test_it_waits_for_the_driver_and_writes_the_spec_unaided(new_node):
    node = new_node(machine.no_driver())
    node.start_kubelet()
    node.start_plugin("-pulse=3600").wait_for_log("waiting for a GPU: the amdgpu driver is not loaded")
    assert node.kubelet.registrations == []
    node.host.set_machine(machine.reference())
    node.kubelet.plugin().wait_for_healthy([FIRST, SECOND])
    assert f"amd.com/gpu={SECOND_NAME}" in node.cdi_names()


def announce_drm_event(host):
    """What udevd sends to its listeners, on the test host's own network namespace."""
    properties = b"ACTION=change\0DEVPATH=/class/drm/renderD128\0SUBSYSTEM=drm\0SEQNUM=1\0"
    # The listener's filter goes by this MurmurHash2 of "drm".
    header = b"libudev\0" + struct.pack(">I", 0xFEEDCAFE) + struct.pack("3I", 40, 40, len(properties)) + struct.pack(
        ">4I", 0x16664179, 0, 0, 0)
    uevents, udev_group = 15, 2
    with host.network(), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, uevents) as udevd:
        udevd.sendto(header + properties, (0, udev_group))


def test_a_udev_event_is_followed_without_waiting_for_a_pulse(node):
    node.host.write("/run/udev/control", "")
    node.start_kubelet()
    node.start_plugin("-pulse=3600")
    plugin = node.kubelet.plugin()
    assert plugin.devices()[FIRST].numa_nodes == [0]
    node.set_attribute(FIRST, "numa_node", "1")
    announce_drm_event(node.host)
    wait_for(lambda: plugin.devices()[FIRST].numa_nodes == [1], "the new NUMA node")


def test_repartitioning_replaces_the_devices(new_node):
    node = new_node(instincts(8))
    plugin = node.start()
    assert len(plugin.healthy()) == 8
    node.host.set_machine(instincts(2))
    wait_for(lambda: list(plugin.devices()) == plugin.healthy() == ["0000:10:00.0", "amdgpu_xcp_0"], "two halves")
    node.host.set_machine(instincts(1))
    wait_for(lambda: list(plugin.devices()) == plugin.healthy() == ["0000:10:00.0"], "one whole GPU")
    assert plugin.allocate("0000:10:00.0").cdi_names == ["amd.com/gpu=pci-0000-10-00.0"]
    assert "amd.com/gpu=pci-0000-10-00.0" in node.cdi_names()


def test_nothing_is_offered_without_a_spec_and_a_lost_spec_returns(node):
    node.host.path(SPEC).mkdir(parents=True)
    node.start_kubelet()
    node.start_plugin("-pulse=1").wait_for_log("offering nothing without a CDI spec")
    assert node.kubelet.registrations == []
    node.host.path(SPEC).rmdir()
    assert node.kubelet.plugin().healthy() == [FIRST, SECOND]
    text = node.host.path(SPEC).read_text()
    assert text == node.host.run("rocport", "cdi", "generate", "--output", "-").stdout
    shutil.rmtree(node.host.path("/run/cdi"))
    wait_for(node.host.path(SPEC).exists, "the spec to return")
