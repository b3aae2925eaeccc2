"""`rocport vfio` on a simulated PCI bus, which can fail in ways that a real one will not on demand."""

import json
import re
import signal
from xml.etree import ElementTree

import pytest

from lab import images
from lab.engines import Docker
from lab.host import wait_for
from lab.machine import Card, Machine, partitioned
from lab.pci_bus import AUDIO, GPU, ON_HOST, OTHER, PASSED, PCI, RULE, SAVED, Bus, reference_bus


@pytest.fixture
def bus(host):
    return reference_bus(host)


def cdi_names(host):
    return [device["name"] for device in json.loads(host.path("/run/cdi/rocport.json").read_text())["devices"]]


@pytest.mark.parametrize("name", [GPU, "3D:00.0", "pci-0000-3d-00.0", "0", "GPU-9a1b2c3d4e5f6071"])
def test_a_gpu_moves_with_its_audio_function_and_back(bus, name):
    bus.done("bind", "--force", name)
    assert bus.state() == PASSED
    bus.done("unbind", GPU)
    assert bus.state() == ON_HOST
    steps = bus.host.path(f"{PCI}/log").read_text().split()
    assert steps[1::3] == [AUDIO] * 2 + [GPU] * 4 + [AUDIO] * 2
    assert not bus.host.path(SAVED).exists()


def test_a_dry_run_and_a_second_run_change_nothing(bus):
    log = bus.host.path(f"{PCI}/log")
    planned = bus.done("bind", "--force", "--dry-run", "--persist", GPU)
    bus.done("unbind", "all")
    assert bus.state() == ON_HOST and log.read_text() == "" and not bus.host.path(SAVED).exists()
    assert bus.done("bind", "--force", GPU) == planned
    log.write_text("")
    bus.done("bind", "--force", GPU)
    assert bus.state() == PASSED and log.read_text() == ""


def test_a_bound_gpu_leaves_the_containers_and_returns(bus):
    bus.host.run("rocport", "cdi", "generate")
    before = cdi_names(bus.host)
    bus.done("bind", "--force", GPU)
    assert cdi_names(bus.host) == ["0", "pci-0000-da-00.0", "GPU-0123456789abcdef", "all"]
    absent, = json.loads(bus.host.run("rocport", "list", "--json").stdout)["not_offered"]
    assert absent["pci_address"] == GPU and absent["passed_through"]
    bus.done("bind", "all")
    assert not bus.host.path("/run/cdi/rocport.json").exists()
    bus.done("unbind", GPU, OTHER)
    assert cdi_names(bus.host) == before


def test_the_printed_settings_name_every_function(bus):
    bus.set(GPU, "sriov_totalvfs", "8\n")
    text = bus.done("bind", "--force", GPU)
    nova = [(key, json.loads(value)) for key, value in re.findall(r"(\w+) = (.*)", text)]
    assert nova == [
        ("device_spec", {"vendor_id": "1002", "product_id": "740f", "address": GPU}),
        ("device_spec", {"vendor_id": "1002", "product_id": "ab28", "address": AUDIO}),
        ("alias", {"name": "amd-740f", "vendor_id": "1002", "product_id": "740f", "device_type": "type-PF"}),
        ("alias", {"name": "amd-ab28", "vendor_id": "1002", "product_id": "ab28", "device_type": "type-PCI"})]
    assert "--property pci_passthrough:alias=amd-740f:1,amd-ab28:1\n" in text
    devices = ElementTree.fromstring(f"<devices>{text[text.index('<hostdev'):]}</devices>")
    assert [each.attrib for each in devices.findall("hostdev[@managed='no']/source/address")] == [
        {"domain": "0x0000", "bus": "0x3d", "slot": "0x00", "function": function} for function in ("0x0", "0x1")]
    assert bus.done("status").endswith(text)


def test_status_shows_drivers_groups_and_obstacles(bus):
    bus.done("bind", "--force", "--persist", GPU)
    bus.host.run("rm", f"{PCI}/devices/{OTHER}/iommu_group")
    passed, other = json.loads(bus.done("status", "--json"))["gpus"]
    assert passed == {"pci_address": GPU, "passed_through": True, "persistent": True, "obstacle": None, "functions": [
        {"pci_address": GPU, "pci_id": "1002:740f", "driver": "vfio-pci", "iommu_group": "2"},
        {"pci_address": AUDIO, "pci_id": "1002:ab28", "driver": "vfio-pci", "iommu_group": "2"}]}
    assert not other["passed_through"] and "no IOMMU group" in other["obstacle"]
    assert f"Not isolated: {OTHER}" in bus.done("status")
    assert "intel_iommu=on" in bus.refusal("bind", "--force", OTHER)


@pytest.mark.parametrize("device_class, driver, allowed", [
    (0x010802, "nvme", False), (0x020000, "", False), (0x060100, "lpc_ich", False),
    (0x060400, "pcieport", True), (0x060000, "", True), (0x020000, "vfio-pci", True)])
def test_only_harmless_devices_may_share_the_group(bus, device_class, driver, allowed):
    neighbour = "0000:3c:00.0"
    bus.add(neighbour, 0x8086, device_class, driver, group=2)
    if allowed:
        bus.done("bind", "--force", GPU)
    else:
        assert neighbour in bus.refusal("bind", "--force", GPU)
    assert bus.state([neighbour]) == {neighbour: (driver, "")}


def test_gpus_of_one_group_move_only_together(bus):
    bus.attach(OTHER, "amdgpu", group=2)
    assert OTHER in bus.refusal("bind", "--force", GPU)
    bus.done("bind", f"{GPU},{OTHER}")
    assert {driver for driver, _ in bus.state().values()} == {"vfio-pci"}


def test_the_hosts_own_functions_in_an_apus_slot_stay(bus):
    usb = "0000:3d:00.3"
    bus.add(usb, 0x1022, 0x0C0330, "xhci_hcd", group=9)
    bus.done("bind", "--force", GPU)
    assert bus.state() == PASSED and bus.state([usb]) == {usb: ("xhci_hcd", "")}


def test_a_gpu_with_virtual_functions_stays_and_they_move_singly(new_host):
    functions = ["0000:3d:02.0", "0000:3d:02.1"]
    bus = Bus(new_host(machine=Machine([Card(GPU, files={"sriov_numvfs": "2"}), *map(Card, functions)])))
    bus.host.run("ln", "-s", f"../{GPU}", f"{PCI}/devices/{functions[0]}/physfn")
    assert "has virtual functions" in bus.refusal("bind", "--force", GPU)
    assert "type-VF" in bus.done("bind", "--force", functions[0])
    assert [driver for driver, _ in bus.state(functions).values()] == ["vfio-pci", "amdgpu"]


@pytest.mark.parametrize("arguments, said", [
    (["bind", "0000:02:00.0"], "not an AMD GPU"), (["bind", AUDIO], "not an AMD GPU"), (["bind", "0", "9"], "no GPU"),
    (["bind", "any:1"], "no particular GPU"), (["bind", "../x"], "not a GPU selector"),
    (["unbind", ""], "no particular GPU"), (["unbind", "0"], "name its PCI address")])
def test_a_wrong_name_moves_nothing(bus, arguments, said):
    assert said in bus.refusal(*arguments)


def test_only_root_may_bind(host):
    assert "only root" in host.run("runuser", "-u", "nobody", "rocport", "vfio", "bind", "0", check=False).stderr


def test_a_split_gpu_moves_only_whole_and_with_every_partition_idle(new_host):
    bus = Bus(new_host(machine=partitioned()))
    assert "name 0000:10:00.0" in bus.refusal("bind", "--force", "3")
    holder = bus.hold_open("/dev/dri/renderD131")
    assert "in use by perl" in bus.refusal("bind", "--force", "0-7")
    holder.stop()
    bus.done("bind", "--force", "--dry-run", "0-7")


@pytest.mark.parametrize("node", ["/dev/dri/renderD128", "/dev/dri/card1", "/dev/pcm"])
def test_an_open_node_of_any_function_keeps_the_gpu(bus, node):
    bus.host.sh(f"mknod /dev/pcm c 116 9; mkdir -p {PCI}/devices/{AUDIO}/sound/pcm;"
                f"ln -s {PCI}/devices/{AUDIO}/sound/pcm /sys/dev/char/116:9")
    holder = bus.hold_open(node)
    assert f"{GPU} is in use by perl (pid " in bus.refusal("bind", "all")
    bus.done("bind", "--force", OTHER)
    holder.stop()
    bus.done("bind", "--force", GPU)


def test_memory_held_through_kfd_keeps_the_gpu(bus):
    bus.host.write(f"/sys/devices/virtual/kfd/kfd/proc/1/vram_{bus.host.machine.devices()[0].gpu_id}", "4096\n")
    assert "(pid 1)" in bus.refusal("bind", "--force", GPU)
    bus.done("bind", "--force", OTHER)


def test_a_container_keeps_its_gpu_even_before_it_opens_it(bus):
    docker = Docker(bus.host)
    container = docker.start(["--runtime=rocport", "--env=AMD_VISIBLE_DEVICES=0"], images.busybox(bus.host))
    assert f"container {container[:6]}" in bus.refusal("bind", "--force", GPU)
    docker("rm", "--force", container)
    wait_for(lambda: bus.vfio("bind", "--force", GPU).returncode == 0, "the GPU to be free")


def test_a_running_virtual_machine_keeps_its_gpu(bus):
    bus.done("bind", "--force", "--persist", GPU)
    bus.host.sh("mknod /dev/group c 240 0; mkdir -p /sys/devices/virtual/vfio/2;"
                "ln -s /sys/devices/virtual/vfio/2 /sys/dev/char/240:0")
    bus.hold_open("/dev/group")
    assert "in use by perl" in bus.refusal("unbind", GPU)
    assert bus.host.path(SAVED).exists()


@pytest.mark.parametrize("address, driver", [(AUDIO, "snd_hda_intel"), (GPU, "amdgpu"), (OTHER, "amdgpu")])
@pytest.mark.parametrize("step", ["unbind-{}", "bind-vfio-pci"])
def test_a_failure_at_any_step_rolls_everything_back(bus, address, driver, step):
    bus.set(address, "fail-" + step.format(driver))
    assert "Every function is back" in bus.refusal("bind", "--persist", "all")
    assert bus.host.read(SAVED) is None and bus.host.read(RULE) is None


@pytest.mark.parametrize("folder", ["/etc/rocport", "/etc/modprobe.d", "/etc/dracut.conf.d"])
@pytest.mark.parametrize("force", [[], ["--force"]])
def test_a_list_that_cannot_be_saved_rolls_back(bus, folder, force):
    bus.host.sh(f"mkdir -p {folder}; mount -t tmpfs -o ro none {folder}")
    assert "Read-only file system" in bus.refusal("bind", *force, "--persist", GPU)
    assert bus.host.read(SAVED) is None and bus.host.read(RULE) is None


def test_a_function_that_cannot_be_put_back_is_named_and_the_others_return(bus):
    bus.set(GPU, "fail-bind-vfio-pci")
    bus.set(GPU, "fail-bind-amdgpu")
    result = bus.vfio("bind", "--force", GPU)
    assert result.returncode == 1 and f"{GPU} could not be put back" in result.stderr
    assert bus.state() == ON_HOST | {GPU: ("", "")}


def test_an_interrupt_never_leaves_half_a_card(bus):
    bus.set(AUDIO, "interrupt")
    assert bus.vfio("bind", "--force", GPU).returncode == -signal.SIGINT
    assert bus.state() == PASSED


def test_a_kernel_without_vfio_keeps_its_gpu(bus):
    bus.host.run("rm", "-r", f"{PCI}/drivers/vfio-pci")
    bus.host.write("/usr/local/sbin/modprobe", '#!/bin/sh\necho "no module $1" >&2; exit 1\n', 0o755)
    assert "cannot load vfio-pci (no module vfio-pci)" in bus.refusal("bind", "--force", GPU)


def test_unbind_says_when_the_host_does_not_get_the_gpu(bus):
    bus.done("bind", "--force", "--persist", GPU)
    bus.set(AUDIO, "native_driver", "vfio-pci")
    assert "vfio-pci.ids" in bus.refusal("unbind", GPU)
    bus.set(AUDIO, "native_driver", "snd_hda_intel")
    bus.set(GPU, "fail-bind-amdgpu")
    result = bus.vfio("unbind", GPU)
    assert result.returncode == 1 and "needs a reboot" in result.stderr
    assert not bus.host.path(SAVED).exists()


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_saved_gpus_are_bound_again_until_they_are_unbound(bus, line_end):
    bus.done("bind", "--force", "--persist", GPU)
    saved = bus.host.path(SAVED).read_text()
    bus.done("unbind", GPU)
    assert not bus.host.path(SAVED).exists()
    bus.done("restore")
    assert bus.state() == ON_HOST
    bus.host.write(SAVED, "\ufeff" + saved.upper().replace("\n", line_end))
    bus.attach(GPU, "", group=2)
    bus.done("restore")
    assert bus.state() == PASSED


def test_restore_takes_no_other_device_than_the_saved_one(bus):
    bus.host.write(SAVED, f"0000:01:00.0 1002:740f\n{GPU}\t1002:740f  # for the build machine\n{OTHER} 1002:74a1")
    bus.attach(GPU, "", group=2)
    result = bus.vfio("restore")
    assert result.returncode == 1 and all(f"{each} is no longer" in result.stderr for each in ("01:00.0", OTHER))
    assert bus.state() == PASSED
    assert "not on the bus: 0000:01:00.0" in bus.done("status")
    bus.done("unbind", "0000:01:00.0")
    bus.done("unbind", OTHER)
    bus.done("restore")
    bus.host.write(SAVED, f"\n{GPU}\n")
    assert f"{SAVED}, line 2" in bus.refusal("restore")
