"""A GPU that leaves amdgpu locks KFD for all the others: how `rocport vfio` avoids that, now and at boot."""

import errno
import shutil

import pytest

from lab.machine import Card, Machine
from lab.pci_bus import AUDIO, DRACUT, GPU, ON_HOST, OTHER, PASSED, PCI, RULE, SAVED, Bus, reference_bus

LOCK = f"{PCI}/kfd-lock"
LOCKED = "the driver has locked /dev/kfd"
KFD_PROCESSES = "/sys/devices/virtual/kfd/kfd/proc"
RESERVED = ("", "vfio-pci")


@pytest.fixture
def bus(host):
    return reference_bus(host)


def told(bus, *arguments):
    result = bus.vfio(*arguments)
    assert result.returncode == 0, result
    return result.stderr


def files_in_etc(host):
    return host.sh("find /etc -type f -exec sha256sum {} + | sort").stdout


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_one_gpu_of_two_is_not_taken_from_amdgpu(bus, flags):
    said = bus.refusal("bind", *flags, GPU)
    assert f"stop ROCm on {OTHER}" in said and "--persist" in said and "--force" in said
    assert bus.host.read(f"{PCI}/log") == ""


@pytest.mark.parametrize("minor", [128, 129])
def test_a_gpu_that_lacks_only_its_render_node_still_counts(bus, minor):
    bus.host.path(f"/dev/dri/renderD{minor}").unlink()
    assert f"stop ROCm on {OTHER}" in bus.refusal("bind", GPU)


@pytest.mark.parametrize("without_node", [GPU, OTHER])
def test_a_gpu_outside_kfd_neither_does_harm_nor_suffers_it(new_host, without_node):
    cards = [Card(address, has_kfd_node=address != without_node) for address in (GPU, OTHER)]
    bus = Bus(new_host(machine=Machine(cards)))
    assert LOCKED not in told(bus, "bind", GPU)
    assert bus.state([GPU]) == {GPU: PASSED[GPU]}


def test_force_binds_at_once_and_explains_the_lock(bus):
    assert f"would stop ROCm on {OTHER}" in told(bus, "bind", "--force", "--dry-run", GPU)
    said = told(bus, "bind", "--force", GPU)
    assert bus.state() == PASSED and LOCKED in said and "modprobe -r amdgpu" in said


def test_the_lock_is_explained_once_a_gpu_has_come_back(bus):
    assert LOCKED not in told(bus, "bind", "all")
    assert LOCKED in told(bus, "unbind", GPU)


def test_a_rollback_does_not_hide_the_lock(bus):
    bus.set(GPU, "fail-bind-vfio-pci")
    assert f"Every function is back on its driver, but {LOCKED}" in bus.refusal("bind", "--force", GPU)


@pytest.mark.parametrize("error, locked", [
    (errno.EINVAL, True), (errno.EAGAIN, True), (errno.EPERM, False), (errno.ENXIO, False)])
def test_only_the_locks_own_error_is_called_a_lock(bus, error, locked):
    bus.host.write(LOCK, str(error))
    assert (LOCKED in told(bus, "unbind", GPU)) == locked


def test_a_lock_that_passes_is_not_reported(bus):
    bus.host.write(LOCK, str(errno.EINVAL))
    bus.host.write(f"{LOCK}-passes", "")
    assert LOCKED not in told(bus, "unbind", GPU) and bus.host.read(LOCK) is None


def test_a_process_of_kfd_keeps_even_the_last_gpus_but_one_that_has_ended_does_not(bus):
    bus.host.run("mkdir", f"{KFD_PROCESSES}/1", f"{KFD_PROCESSES}/4000000")
    for flags in [], ["--persist"]:
        assert "freeze the GPU work of cat (pid 1), until" in bus.refusal("bind", *flags, "all")
    bus.done("bind", "--force", "--dry-run", "all")
    bus.host.run("rmdir", f"{KFD_PROCESSES}/1")
    bus.done("bind", "all")


def test_persist_alone_waits_for_the_next_boot_and_unbind_takes_it_back_exactly(bus):
    bus.host.run("mkdir", "/etc/dracut.conf.d")
    before = files_in_etc(bus.host)
    bus.hold_open("/dev/dri/renderD128")
    assert "at the next boot (dry run)" in told(bus, "bind", "--persist", "--dry-run", GPU)
    assert files_in_etc(bus.host) == before
    result = bus.vfio("bind", "--persist", GPU)
    assert result.returncode == 0 and "<hostdev" in result.stdout
    assert f"{GPU}: amdgpu -> vfio-pci at the next boot" in result.stderr and "rebuild the initramfs" in result.stderr
    assert bus.state() == ON_HOST and bus.host.read(f"{PCI}/log") == "" and f"{GPU} 1002:740f" in bus.host.read(SAVED)
    assert bus.host.run("bash", "-c", f". {DRACUT}; echo $install_optional_items").stdout.split() == [RULE]
    with_one = files_in_etc(bus.host)
    assert "initramfs" not in told(bus, "bind", "--persist", GPU)
    bus.done("bind", "--persist", OTHER)
    assert "rebuild the initramfs" in told(bus, "unbind", OTHER)
    assert files_in_etc(bus.host) == with_one
    bus.host.write("/usr/local/sbin/dracut", "", 0o755)
    assert "`dracut --force --regenerate-all`" in told(bus, "unbind", GPU)
    assert files_in_etc(bus.host) == before


def test_persist_alone_still_refuses_a_gpu_that_cannot_be_isolated(bus):
    bus.attach(OTHER, "amdgpu", group=2)
    assert "shares an IOMMU group" in bus.refusal("bind", "--persist", GPU)
    assert bus.host.read(RULE) is None


def load_amdgpu_in_a_bare_root(bus, *options):
    """The real modprobe runs the rule where /bin has only dash. Returns the call with which the rule loads amdgpu."""
    host = bus.host
    host.sh("mkdir -p /run/bare/bin /run/bare/sys /run/bare/usr/lib /run/bare/etc/modprobe.d; cd /run/bare;"
            "cp /usr/bin/dash bin/sh; cp /usr/bin/kmod modprobe; cp -a /lib /lib64 .; cp -a /usr/lib64 usr;"
            f"cp {RULE} etc/modprobe.d; mount --bind /usr/lib usr/lib; mount --bind /sys sys;"
            "mount -t tmpfs none sys/module")
    host.write("/run/bare/sbin/modprobe", '#!/bin/sh\necho "$@"\n', 0o755)
    return host.run("chroot", "/run/bare", "/modprobe", "amdgpu", *options).stdout.split()


def test_the_rule_reserves_the_saved_gpu_and_restore_completes_the_card(bus):
    bus.done("bind", "--persist", GPU)
    bus.attach(GPU, "", group=2)
    assert load_amdgpu_in_a_bare_root(bus, "noretry=1") == ["--ignore-install", "amdgpu", "noretry=1"]
    assert bus.state() == ON_HOST | {GPU: RESERVED}
    bus.done("restore")
    assert bus.state() == PASSED and bus.host.read(LOCK) is None


@pytest.mark.parametrize("change", ["echo 0x74a1 >device", "echo 0x8086 >vendor", "rm iommu_group", "rm -r $(pwd -P)"])
def test_the_rule_passes_over_an_address_that_has_changed_and_goes_on(bus, change):
    for address in GPU, OTHER:
        bus.done("bind", "--persist", address)
    bus.host.sh(f"cd {PCI}/devices/{GPU}; {change}")
    assert load_amdgpu_in_a_bare_root(bus) == ["--ignore-install", "amdgpu"]
    assert [address for address, (_, override) in bus.state().items() if override] == [OTHER]


def test_a_rule_that_modprobe_would_not_run_is_reported(bus):
    assert "will not run" not in told(bus, "bind", "--persist", GPU)
    bus.host.write("/etc/modprobe.d/mine.conf", "install amdgpu /usr/local/sbin/load-my-gpus\n")
    assert f"modprobe will not run {RULE}" in told(bus, "bind", "--persist", GPU)


def test_restore_leaves_a_gpu_that_amdgpu_took_first_and_says_how_to_come_earlier(bus):
    bus.host.write(SAVED, f"{GPU} 1002:740f\n")
    assert f"Run `rocport vfio bind --persist {GPU}`, rebuild the initramfs" in bus.refusal("restore")
    assert f"Out of date: {RULE}" in bus.done("status")
    bus.done("bind", "--persist", GPU)
    assert f"{RULE} has not acted yet: rebuild the initramfs" in bus.refusal("restore")
    assert "Out of date" not in bus.done("status") and bus.host.read(f"{PCI}/log") == ""


def test_restore_takes_gpus_from_amdgpu_only_if_the_host_keeps_none(bus):
    bus.host.write(SAVED, f"{GPU} 1002:740f\n{OTHER} 1002:740f\n")
    holder = bus.hold_open("/dev/dri/renderD129")
    assert f"{GPU} stays on amdgpu" in bus.refusal("restore")
    holder.stop()
    bus.done("restore")
    assert set(bus.state().values()) == {PASSED[AUDIO]}


def test_restore_spares_a_gpu_that_amdgpu_has_not_come_to_yet(bus):
    bus.host.write(SAVED, f"{GPU} 1002:740f\n")
    bus.attach(OTHER, "", group=3)
    shutil.rmtree(bus.host.path("/sys/devices/virtual/kfd/kfd/topology/nodes/3"))
    assert f"{GPU} stays on amdgpu" in bus.refusal("restore")


def test_restore_lets_pci_stub_take_a_neighbour_first(bus):
    neighbour = "0000:3c:00.0"
    bus.add(neighbour, 0x8086, 0x020000, "", group=2)
    bus.attach(GPU, "", group=2)
    bus.load("pci-stub")
    bus.host.write(SAVED, f"{GPU} 1002:740f\n")
    bus.host.write("/usr/local/sbin/modprobe", '#!/bin/sh\ncase "$*" in *pci-stub*) '
                   f"ln -s {PCI}/drivers/pci-stub {PCI}/devices/{neighbour}/driver; esac\n", 0o755)
    bus.done("restore")
    assert bus.state() == PASSED
