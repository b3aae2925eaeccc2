"""`rocport vfio` on a real kernel, with QEMU's emulated ATI display device behind its emulated IOMMU.

amdgpu does not drive that chip, so pci-stub, told its id, plays the host's driver.
"""

import json
import re

import pytest

from lab.guest import PATIENCE, Guest
from lab.host import BIN, REPOSITORY, Host, wait_for
from lab.pci_bus import RULE

ALONE, CROWDED, FOREIGN, TWINS = "0000:00:10.0", "0000:00:11.0", "0000:00:11.1", ["0000:00:12.0", "0000:00:12.1"]
GPU = "ati-vga,romfile=,multifunction=on,addr="
DEVICES = ["intel-iommu,intremap=on", GPU + "10.0", GPU + "11.0", "virtio-rng-pci,addr=11.1", GPU + "12.0",
           GPU + "12.1"]
# udev would offer the chip to these drivers, and loading amdgpu under emulation holds up each boot and shutdown.
KERNEL = ["intel_iommu=on", "iommu=pt", "modprobe.blacklist=aty128fb,amdgpu", "root=/dev/vda", "rw", "fastboot"]

# Takes the device as a hypervisor does, notes the ids in its configuration space, and keeps it.
HYPERVISOR = """
import fcntl, os, signal, struct, sys
SET_IOMMU, SET_CONTAINER, GET_DEVICE_FD, GET_REGION_INFO = (0x3B64 + number for number in (2, 4, 6, 8))
TYPE1_IOMMU, CONFIG_REGION = 3, 7
address = sys.argv[1]
number = os.path.basename(os.readlink(f"/sys/bus/pci/devices/{address}/iommu_group"))
container, group = (os.open(f"/dev/vfio/{name}", os.O_RDWR) for name in ("vfio", number))
fcntl.ioctl(group, SET_CONTAINER, struct.pack("i", container))
fcntl.ioctl(container, SET_IOMMU, TYPE1_IOMMU)
device = fcntl.ioctl(group, GET_DEVICE_FD, bytearray(address.encode() + bytes(1)))
region = fcntl.ioctl(device, GET_REGION_INFO, struct.pack("4I2Q", 32, 0, CONFIG_REGION, 0, 0, 0))
print("%04x:%04x" % struct.unpack("2H", os.pread(device, 4, struct.unpack("4I2Q", region)[5])), flush=True)
signal.pause()
"""


@pytest.fixture(scope="module")
def guest():
    with Host("guest") as host, Guest(host, qemu=[word for device in DEVICES for word in ("-device", device)],
                                      kernel=KERNEL) as guest:
        guest.write("/etc/modprobe.d/host-driver.conf", "options pci-stub ids=1002:5046\n")
        guest.write("/etc/modules-load.d/host-driver.conf", "pci-stub\n")
        guest.run("modprobe", "pci-stub")
        yield guest


def vfio(guest, *arguments, check=True):
    return guest.run("rocport", "vfio", *arguments, check=check)


def binding(guest, address):
    """(driver, override), as the kernel has them."""
    uevent = dict(line.split("=", 1) for line in guest.read(f"/sys/bus/pci/devices/{address}/uevent").splitlines())
    return uevent.get("DRIVER"), guest.read(f"/sys/bus/pci/devices/{address}/driver_override").strip()


ON_HOST = ("pci-stub", "(null)")
PASSED = ("vfio-pci", "vfio-pci")


def test_a_hypervisor_can_take_a_bound_gpu_and_the_host_gets_it_back_afterwards(guest):
    assert binding(guest, ALONE) == ON_HOST and guest.read("/sys/module/vfio_pci/initstate") is None
    vfio(guest, "bind", ALONE)
    assert binding(guest, ALONE) == PASSED
    absent = json.loads(guest.run("rocport", "list", "--json").stdout)["not_offered"]
    assert [gpu["pci_address"] for gpu in absent if gpu["passed_through"]] == [ALONE]

    guest.write("/run/hypervisor.py", HYPERVISOR)
    pid = guest.sh(f"python3 /run/hypervisor.py {ALONE} >/run/taken 2>&1 & echo $!").stdout.strip()
    assert wait_for(lambda: guest.read("/run/taken"), "the hypervisor", 300).strip() == "1002:5046"
    assert f"in use by python3 (pid {pid})" in vfio(guest, "unbind", ALONE, check=False).stderr
    guest.sh(f"kill {pid}; tail --pid={pid} -f /dev/null")
    vfio(guest, "unbind", ALONE)
    assert binding(guest, ALONE) == ON_HOST


def test_a_group_with_a_foreign_device_is_refused(guest):
    assert f"{FOREIGN} (virtio-pci" in vfio(guest, "bind", CROWDED, check=False).stderr
    assert binding(guest, CROWDED) == ON_HOST


def test_a_late_failure_rolls_both_gpus_of_a_group_back(guest):
    guest.sh("mkdir -p /etc/rocport; mount -t tmpfs -o ro none /etc/rocport")
    result = vfio(guest, "bind", "--persist", *TWINS, check=False)
    guest.run("umount", "/etc/rocport")
    assert "Read-only file system. Every function is back" in result.stderr
    assert [binding(guest, address) for address in TWINS] == [ON_HOST] * 2


def taken_by_the_host(guest):
    """The GPUs that the host's driver has had at any time since the boot."""
    return set(re.findall(r"pci-stub (\S+): claimed", guest.run("dmesg").stdout))


def enable_the_unit(guest):
    unit = (REPOSITORY / "deploy/systemd/rocport-vfio.service.in").read_text().replace("@bindir@", BIN)
    guest.write("/etc/systemd/system/rocport-vfio.service", unit)
    guest.run("systemctl", "enable", "--no-reload", "rocport-vfio.service")


def test_a_saved_gpu_is_bound_before_the_boots_modules_are_loaded_and_no_other_is(guest):
    """With only the list, as the first release left it."""
    enable_the_unit(guest)
    guest.write("/etc/rocport/vfio-gpus", f"{ALONE} 1002:5046\n")
    vfio(guest, "bind", *TWINS)
    guest.reboot()
    assert [binding(guest, address) for address in (ALONE, *TWINS)] == [PASSED, ON_HOST, ON_HOST]
    assert taken_by_the_host(guest) == {CROWDED, *TWINS}
    vfio(guest, "unbind", "all")
    assert binding(guest, ALONE) == ON_HOST and guest.read("/etc/rocport/vfio-gpus") is None


def rebuild_the_initramfs(guest):
    """By initramfs-tools, with no busybox, and in the test host for speed. It loads pci-stub under amdgpu's name."""
    host = guest.host
    host.write(RULE, guest.read(RULE))
    host.write("/etc/modprobe.d/host-driver.conf", "options amdgpu ids=1002:5046\n")
    host.write("/etc/initramfs-tools/modules", "amdgpu\n")
    # The usual options of its modprobe would honour our blacklist.
    host.write("/etc/initramfs-tools/conf.d/lab",
               "MODULES=list\nBUSYBOX=n\nRESUME=none\nFSTYPE=ext4\nCOMPRESS=gzip\nMODPROBE_OPTIONS=-q\n")
    host.write("/etc/initramfs-tools/scripts/local-bottom/lab", '#!/bin/sh\n[ "$1" = prereqs ] || '
               "mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 lab /root/lab\n", 0o755)
    host.run("sh", "-ec", """version=$(ls /usr/lib/modules); cd /usr/lib/modules/$version/kernel/drivers
                             cp pci/pci-stub.ko.xz gpu/drm/amd/amdgpu/amdgpu.ko.xz
                             mkinitramfs -o /tmp/initrd $version; unmkinitramfs /tmp/initrd /lab/initramfs""",
             timeout=PATIENCE)


def test_a_driver_that_the_initramfs_loads_never_gets_a_saved_gpu(guest):
    enable_the_unit(guest)
    assert "`update-initramfs -u -k all`" in vfio(guest, "bind", "--persist", ALONE).stderr
    rebuild_the_initramfs(guest)
    guest.run("rm", "/etc/modules-load.d/host-driver.conf")
    guest.reboot()
    assert taken_by_the_host(guest) == {CROWDED, *TWINS}
    assert binding(guest, ALONE) == PASSED
    vfio(guest, "unbind", ALONE)
    assert binding(guest, ALONE) == ON_HOST and guest.read(RULE) is None
