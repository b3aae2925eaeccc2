"""Simulated GPU machines: the sysfs tree and the device nodes that the amdgpu driver would make."""

import os
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

GIB = 1 << 30
DRM_MAJOR = 226
RENDER_GID = 106
VIDEO_GID = 44
TOPOLOGY = "devices/virtual/kfd/kfd/topology"


@dataclass
class Card:
    """One AMD GPU on the PCI bus."""

    address: str
    numa: int = 0
    partitions: int = 1
    vram: int = 16 * GIB
    gfx: int = 90010
    device_id: int = 0x740F
    unique_id: int = 0
    hive: int = 0
    driver: str = "amdgpu"
    has_kfd_node: bool = True
    # More files for its PCI folder, such as {"ras/umc_err_count": "ue: 1\nce: 0"}; None leaves one out.
    files: dict[str, str | None] = field(default_factory=dict)
    # If set, it has a render node for each whatever its mode, as a real one has, so a new mode moves no other's.
    dies: int = 0


@dataclass
class Device:
    """A whole GPU or a partition, with the numbers that the driver gave it."""

    card: Card
    partition: int
    kfd_node: int
    render_minor: int
    card_minor: int
    owner: str

    @property
    def gpu_id(self) -> int:
        return 10 * self.render_minor + self.card.partitions if self.card.dies else 1000 + self.kfd_node


@dataclass
class Machine:
    """Cards are in the driver's probe order, which gives minors and KFD nodes and need not be PCI order."""

    cards: list[Card]
    # Display devices of other vendors, as address: (vendor, driver). They probe first.
    others: dict[str, tuple[int, str]] = field(default_factory=dict)
    cpu_nodes: int = 2
    memory: int = 128 * GIB
    kfd_major: int = 242
    xcp_prefix: str = "amdgpu_xcp_"
    has_kfd: bool = True

    def devices(self) -> list[Device]:
        devices: list[Device] = []
        # A server's management chip has a card node and no render node.
        render_minor = 128 + sum(driver != "ast" for _, driver in self.others.values())
        first, platform_devices = 0, 0
        for card in (card for card in self.cards if card.driver == "amdgpu"):
            for partition in range(card.partitions):
                owner = f"{self.xcp_prefix}{platform_devices + partition - 1}" if partition else card.address
                kfd_node = self.cpu_nodes + sum(device.card.has_kfd_node for device in devices)
                devices.append(Device(card, partition, kfd_node, render_minor + first + partition,
                                      len(self.others) + first + partition, owner))
            first += card.dies or card.partitions
            platform_devices += (card.dies or card.partitions) - 1
        return devices

    def nodes(self) -> Iterator[tuple[str, int, int, int]]:
        """Each node as (path under /dev, major, minor, gid)."""
        if self.has_kfd:
            yield "kfd", self.kfd_major, 0, RENDER_GID
        renderers = [driver for _, driver in self.others.values() if driver != "ast"]
        ours = sum(card.dies or card.partitions for card in self.cards if card.driver == "amdgpu")
        for minor in range(128, 128 + len(renderers) + ours):
            yield f"dri/renderD{minor}", DRM_MAJOR, minor, RENDER_GID
        for minor in range(len(self.others) + ours):
            yield f"dri/card{minor}", DRM_MAJOR, minor, VIDEO_GID

    def write_dev(self, dev: Path) -> None:
        for name, major, minor, gid in self.nodes():
            (dev / name).parent.mkdir(exist_ok=True)
            os.mknod(dev / name, stat.S_IFCHR, os.makedev(major, minor))
            os.chown(dev / name, 0, gid)
            os.chmod(dev / name, 0o660)
            _link(dev / f"char/{major}:{minor}", dev / name)

    def write_sysfs(self, sys: Path) -> None:
        for address, (vendor, driver) in self.others.items():
            _write_pci(sys, address, vendor, 0x2000, driver, {})
        for card in self.cards:
            _write_pci(sys, card.address, 0x1002, card.device_id, card.driver, _pci_files(card))
        for device in self.devices():
            _write_drm(sys, device)
        _write(sys / "devices/system/node", {"online": f"0-{self.cpu_nodes - 1}"})
        for node in range(self.cpu_nodes):
            _write(sys / f"devices/system/node/node{node}/cpu{node}/cache/index0",
                   {"level": "1", "type": "Data", "size": "32K", "shared_cpu_list": str(node), "shared_cpu_map": "1"})
        if self.has_kfd:
            _write(sys / "module/amdgpu", {"initstate": "live", "version": "6.10.5", "srcversion": "0123456789ABCDEF"})
            self._write_topology(sys)

    def write_new_gpus(self, sys: Path, generation: int) -> None:
        """The topology after a change of mode, in place of nodes that have been removed."""
        for device in self.devices():
            if not (sys / f"class/drm/renderD{device.render_minor}").exists():
                _write_drm(sys, device)
        self._write_topology(sys, generation)

    def _write_topology(self, sys: Path, generation: int = 1) -> None:
        kfd = (sys / TOPOLOGY).parent
        _write(kfd, {"dev": f"{self.kfd_major}:0", "topology/generation_id": str(generation),
                     "topology/system_properties": _properties(platform_oem=0, platform_id=0, platform_rev=0)})
        (kfd / "proc").mkdir(exist_ok=True)
        _link(sys / "class/kfd/kfd", kfd)
        _link(sys / f"dev/char/{self.kfd_major}:0", kfd)
        for node in range(self.cpu_nodes):
            _write(sys / TOPOLOGY / f"nodes/{node}", _cpu_node(node, self.memory // self.cpu_nodes))
        for device in self.devices():
            if device.card.has_kfd_node:
                _write(sys / TOPOLOGY / f"nodes/{device.kfd_node}", _gpu_node(device))
        # The kernel makes these even where they stay empty, and rocm-smi insists on them.
        for folder in (sys / TOPOLOGY).glob("nodes/*"):
            for name in "io_links", "p2p_links", "caches":
                (folder / name).mkdir(exist_ok=True)


def reference() -> Machine:
    """Two GPUs on two NUMA nodes: renderD128 and renderD129, card1 and card2."""
    return Machine([Card("0000:3d:00.0", 0, unique_id=0x9A1B2C3D4E5F6071),
                    Card("0000:da:00.0", 1, unique_id=0x0123456789ABCDEF)], {"0000:02:00.0": (0x1A03, "ast")})


def partitioned(xcp_prefix: str = "amdgpu_xcp_") -> Machine:
    """Eight GPUs of one hive, each split in eight."""
    return Machine([Card(f"0000:{0x10 * (n + 1):02x}:00.0", n // 4, 8, 192 * GIB, 90402, 0x74A1, 0xF00 + n, 77)
                    for n in range(8)], xcp_prefix=xcp_prefix)


def no_driver() -> Machine:
    return Machine([], has_kfd=False)


def _write(folder: Path, files: Mapping[str, str | None]) -> None:
    for name, text in files.items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text + "\n")


def _link(link: Path, target: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(os.path.relpath(target, link.parent))


def _properties(**values: int) -> str:
    return "\n".join(f"{key} {value}" for key, value in values.items())


def _pci_folder(sys: Path, address: str) -> Path:
    return sys / f"devices/pci{address[:7]}/{address}"


def _write_pci(sys: Path, address: str, vendor: int, device: int, driver: str, files: Mapping[str, str | None]) -> None:
    folder = _pci_folder(sys, address)
    uevent = f"PCI_CLASS=38000\nPCI_ID={vendor:04X}:{device:04X}\nPCI_SLOT_NAME={address}"
    _write(folder, {"vendor": f"{vendor:#06x}", "device": f"{device:#06x}", "class": "0x038000", "revision": "0x00",
                    "uevent": f"DRIVER={driver}\n{uevent}" if driver else uevent, **files})
    _link(sys / "bus/pci/devices" / address, folder)
    _link(folder / "subsystem", sys / "bus/pci")
    if driver:
        _link(sys / "bus/pci/drivers" / driver / address, folder)
        _link(folder / "driver", sys / "bus/pci/drivers" / driver)
        _link(sys / "bus/pci/drivers" / driver / "module", sys / "module" / driver)


def _pci_files(card: Card) -> dict[str, str | None]:
    files: dict[str, str | None] = {"numa_node": str(card.numa), "power/runtime_status": "active"}
    if card.driver == "amdgpu":
        files |= {"product_name": "Simulated Instinct", "mem_info_vram_total": str(card.vram),
                  "mem_info_vram_used": "0", "mem_info_gtt_total": str(64 * GIB), "mem_info_gtt_used": "0",
                  "gpu_busy_percent": "0"}
    if card.driver == "amdgpu" and card.gfx == 90402:
        files |= {"current_compute_partition": {1: "SPX", 2: "DPX", 4: "QPX"}.get(card.partitions, "CPX"),
                  "available_compute_partition": "SPX, DPX, QPX, CPX", "available_memory_partition": "NPS1, NPS4",
                  "current_memory_partition": "NPS4" if card.partitions >= 4 else "NPS1"}
    return files | card.files


def _write_drm(sys: Path, device: Device) -> None:
    owner = sys / "devices/platform" / device.owner if device.partition else _pci_folder(sys, device.owner)
    for name, minor in (f"renderD{device.render_minor}", device.render_minor), (f"card{device.card_minor}",
                                                                                device.card_minor):
        node = owner / "drm" / name
        _write(node, {"dev": f"{DRM_MAJOR}:{minor}", "uevent": f"MAJOR={DRM_MAJOR}\nMINOR={minor}\nDEVNAME=dri/{name}"})
        node.joinpath("device").unlink(missing_ok=True)
        node.joinpath("device").symlink_to(f"../../../{device.owner}")
        _link(sys / "class/drm" / name, node)
        _link(sys / f"dev/char/{DRM_MAJOR}:{minor}", node)


def _bank(heap_type: int, size: int) -> str:
    return _properties(heap_type=heap_type, size_in_bytes=size, flags=0, width=64, mem_clk_max=1600)


def _cpu_node(node: int, memory: int) -> dict[str, str | None]:
    return {"gpu_id": "0", "name": "", "mem_banks/0/properties": _bank(0, memory),
            "properties": _properties(cpu_cores_count=1, simd_count=0, mem_banks_count=1, caches_count=0,
                                      io_links_count=0, p2p_links_count=0, cpu_core_id_base=node, simd_id_base=0,
                                      max_engine_clk_ccompute=3000)}


def _gpu_node(device: Device) -> dict[str, str | None]:
    card = device.card
    domain, bus, slot, function = (int(part, 16) for part in card.address.replace(".", ":").split(":"))
    return {
        "gpu_id": str(device.gpu_id), "name": "ip discovery",
        "mem_banks/0/properties": _bank(1, card.vram // card.partitions),
        "io_links/0/properties": _properties(type=2, node_from=device.kfd_node, node_to=max(card.numa, 0), weight=20,
                                             flags=1),
        "caches/0/properties": _properties(processor_id_low=1 << 31, level=1, size=16, cache_line_size=64, type=9),
        "properties": _properties(
            cpu_cores_count=0, simd_count=416 // card.partitions, mem_banks_count=1, caches_count=1, io_links_count=1,
            p2p_links_count=0, cpu_core_id_base=0, simd_id_base=1 << 31, max_waves_per_simd=8, lds_size_in_kb=64,
            gds_size_in_kb=0, num_gws=64, wave_front_size=64, array_count=8, simd_arrays_per_engine=1,
            cu_per_simd_array=14, simd_per_cu=4, max_slots_scratch_cu=32, gfx_target_version=card.gfx,
            vendor_id=0x1002, device_id=card.device_id, location_id=bus << 8 | slot << 3 | function | device.partition,
            domain=domain, drm_render_minor=device.render_minor, hive_id=card.hive, num_sdma_engines=2,
            num_sdma_xgmi_engines=0, num_sdma_queues_per_engine=8, num_cp_queues=24, max_engine_clk_fcompute=1700,
            local_mem_size=0, fw_version=150, capability=0x2C778280, debug_prop=0, sdma_fw_version=8,
            unique_id=card.unique_id, num_xcc=max(card.dies // card.partitions, 1),
            max_engine_clk_ccompute=3000)}
