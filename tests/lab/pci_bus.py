"""A simulated PCI bus for `rocport vfio`, in a test host."""

from collections.abc import Iterable

from lab.host import Daemon, Host, Result

GPU, AUDIO, OTHER = "0000:3d:00.0", "0000:3d:00.1", "0000:da:00.0"
ON_HOST = {GPU: ("amdgpu", ""), AUDIO: ("snd_hda_intel", ""), OTHER: ("amdgpu", "")}
PASSED = ON_HOST | {GPU: ("vfio-pci", "vfio-pci"), AUDIO: ("vfio-pci", "vfio-pci")}
SAVED = "/etc/rocport/vfio-gpus"
RULE = "/etc/modprobe.d/zz-rocport-vfio.conf"
DRACUT = "/etc/dracut.conf.d/rocport-vfio.conf"
PCI = "/sys/bus/pci"


class Bus:
    """Adds IOMMU groups and what tests/vfio/pci_bus.cpp needs to a test host."""

    def __init__(self, host: Host) -> None:
        self.host = host
        for name in "drivers_probe", "log":
            host.write(f"{PCI}/{name}", "")
        self.load("vfio-pci")
        for device in host.machine.devices():
            if device.partition == 0:
                self.attach(device.card.address, "amdgpu", group=2 + host.machine.cards.index(device.card))
                self.set(device.card.address, "kfd_node", str(device.kfd_node) if device.card.has_kfd_node else "")

    def load(self, driver: str) -> None:
        for verb in "bind", "unbind":
            self.host.write(f"{PCI}/drivers/{driver}/{verb}", "")

    def set(self, address: str, name: str, text: str = "") -> None:
        self.host.write(f"{PCI}/devices/{address}/{name}", text)

    def attach(self, address: str, driver: str, group: int) -> None:
        device = f"{PCI}/devices/{address}"
        self.set(address, "driver_override", "(null)\n")
        self.set(address, "native_driver", driver)
        self.host.sh(f"mkdir -p /sys/kernel/iommu_groups/{group}/devices; rm -f {device}/uevent {device}/driver;"
                     f"rm -f /sys/kernel/iommu_groups/*/devices/{address};"
                     f"ln -s {device} /sys/kernel/iommu_groups/{group}/devices/;"
                     f"ln -sfn /sys/kernel/iommu_groups/{group} {device}/iommu_group")
        if driver:
            self.load(driver)
            self.host.run("ln", "-s", f"{PCI}/drivers/{driver}", f"{device}/driver")

    def add(self, address: str, vendor: int, device_class: int, driver: str, group: int) -> None:
        for name, value in ("vendor", vendor), ("device", 0xAB28), ("class", device_class):
            self.set(address, name, hex(value))
        self.attach(address, driver, group)

    def vfio(self, *arguments: str) -> Result:
        return self.host.run("/lab/tests/pci-bus", "rocport", "vfio", *arguments, check=False)

    def done(self, *arguments: str) -> str:
        result = self.vfio(*arguments)
        assert result.returncode == 0, result
        return result.stdout

    def refusal(self, *arguments: str) -> str:
        before = self.state()
        result = self.vfio(*arguments)
        assert result.returncode == 1 and self.state() == before, result
        return result.stderr

    def state(self, addresses: Iterable[str] = tuple(ON_HOST)) -> dict[str, tuple[str, str]]:
        """{address: (driver, override)}"""
        folders = {address: self.host.path(f"{PCI}/devices/{address}") for address in addresses}
        return {address: ((folder / "driver").readlink().name if (folder / "driver").is_symlink() else "",
                          (folder / "driver_override").read_text().strip().replace("(null)", ""))
                for address, folder in folders.items() if folder.exists()}

    def hold_open(self, node: str) -> Daemon:
        """With no driver behind a node, only O_PATH opens it."""
        holder = self.host.spawn("perl", "-e", 'sysopen(F, $ARGV[0], 010000000) or die; $| = 1; print "open"; sleep',
                                 node)
        holder.wait_for_log("open")
        return holder


def reference_bus(host: Host) -> Bus:
    """The reference machine, whose first GPU gets an audio function."""
    bus = Bus(host)
    bus.add(AUDIO, 0x1002, 0x040300, "snd_hda_intel", group=2)
    return bus
