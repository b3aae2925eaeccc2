"""Generated machines with the quirks that captures of real ones show, for those who lack the captures.

Each comes as a capture does: a sys folder, and what is known of its GPUs. All numbers here are made up.
"""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lab.machine import GIB, TOPOLOGY, Card, Device, Machine

Known = dict[str, Any]
_MIB = 1 << 20
_PCIE, _XGMI = 2, 11


def _node(sys: Path, device: Device) -> Path:
    return sys / TOPOLOGY / f"nodes/{device.kfd_node}"


def _change(file: Path, **changes: int | None) -> None:
    """In a file of KFD properties; None removes a key."""
    lines = file.read_text().splitlines() if file.exists() else []
    values: dict[str, int | None] = {key: int(value) for key, value in map(str.split, lines)}
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{key} {value}\n" for key, value in (values | changes).items() if value is not None))


def _keep_only_kfd(sys: Path) -> None:
    for folder in [sys / "bus", sys / "class/drm", sys / "dev", sys / "module", *sys.glob("devices/p*")]:
        shutil.rmtree(folder)


def _unlink_pci(sys: Path, card: Card) -> None:
    """Its PCI folder becomes a plain one under bus/, with no link to a driver."""
    link = sys / "bus/pci/devices" / card.address
    real = link.resolve()
    link.unlink()
    shutil.copytree(real, link, ignore=shutil.ignore_patterns("driver", "subsystem", "drm"))
    for folder in real.parent, sys / "bus/pci/drivers", sys / "dev":
        shutil.rmtree(folder)
    for device in sys.glob("class/drm/*"):
        device.unlink()
        device.mkdir()
        (device / "device").symlink_to(f"../../../bus/pci/devices/{card.address}")


def _known(device: Device, gfx_target: str | None, **differences: object) -> Known:
    card = device.card
    return {"kfd_node": device.kfd_node, "gpu_id": device.gpu_id, "pci_address": card.address,
            "device_id": f"{card.device_id:#06x}", "render_minor": device.render_minor, "gfx_target": gfx_target,
            "vram_bytes": card.vram // card.partitions, "cu_count": 104 // card.partitions,
            "rocr_uuid": f"GPU-{card.unique_id:016x}" if card.unique_id else "GPU-XX",
            "closest_cpu_node": max(card.numa, 0), "partition_parent": card.address if card.partitions > 1 else None,
            "partition_index": device.partition if card.partitions > 1 else None, **differences}


def _two_hives(sys: Path) -> list[Known]:
    """Not probed in PCI order, with ids above 2^63, direct and indirect links, and no gpu_id, name or memory bank."""
    machine = Machine([Card(f"0000:{bus:02x}:00.0", n // 4, unique_id=2**63 + n, hive=2**64 - 1 - n // 4)
                       for n, bus in enumerate((0x71, 0x51, 0x11, 0x31, 0xF1, 0xD1, 0x91, 0xB1))])
    machine.write_sysfs(sys)
    for device in (devices := machine.devices()):
        node = _node(sys, device)
        direct = [(_XGMI, each.kfd_node, 15) for each in devices if each.card.hive == device.card.hive]
        direct.remove((_XGMI, device.kfd_node, 15))
        indirect = [(_PCIE, 1 - device.card.numa, 52)]
        indirect += [(_PCIE, each.kfd_node, 72) for each in devices if each.card.hive != device.card.hive]
        for folder, first, links in ("io_links", 1, direct), ("p2p_links", 0, indirect):
            for number, (kind, to, weight) in enumerate(links, first):
                _change(node / f"{folder}/{number}/properties", type=kind, node_from=device.kfd_node, node_to=to,
                        weight=weight)
        _change(node / "properties", io_links_count=1 + len(direct), p2p_links_count=len(indirect))
    for node in (sys / TOPOLOGY).glob("nodes/*"):
        shutil.rmtree(node / "mem_banks")
        (node / "gpu_id").unlink()
        (node / "name").unlink()
    (sys / TOPOLOGY / "generation_id").unlink()
    _keep_only_kfd(sys)
    return [_known(device, "gfx90a", gpu_id=None, vram_bytes=None) for device in devices]


def _partitions_in_two_domains(sys: Path) -> list[Known]:
    """Each card takes eight render minors and uses four. Its partitions share its id, and the last is smaller."""
    machine = Machine([Card(f"{n // 4:04x}:{0x20 * (1 + n % 4):02x}:00.0", n // 4, 4, 192 * GIB, 90402, 0x74A2,
                            0xC00 + n, 5) for n in range(8)])
    machine.write_sysfs(sys)
    known = []
    for index, device in enumerate(machine.devices()):
        minor, size = 128 + index // 4 * 8 + device.partition, 48 * GIB - 16 * _MIB * (device.partition == 3)
        _change(_node(sys, device) / "properties", drm_render_minor=minor)
        _change(_node(sys, device) / "mem_banks/0/properties", size_in_bytes=size)
        known.append(_known(device, "gfx942", render_minor=minor, vram_bytes=size))
    _keep_only_kfd(sys)
    return known


def _old_kernel(sys: Path) -> list[Known]:
    """It lacks several keys, fills local_mem_size in, and names no chip."""
    machine = Machine([Card("0000:21:00.0", device_id=0x6860, unique_id=2**63 + 9)], cpu_nodes=1)
    machine.write_sysfs(sys)
    (device,) = machine.devices()
    _change(_node(sys, device) / "properties", gfx_target_version=None, domain=None, hive_id=None, num_xcc=None,
            p2p_links_count=None, local_mem_size=device.card.vram)
    (_node(sys, device) / "name").write_text("\n")
    _keep_only_kfd(sys)
    return [_known(device, None)]


def _hwmon(**files: object) -> dict[str, str | None]:
    return {f"hwmon/hwmon6/{name}": str(value) for name, value in files.items()}


def _apu(gfx: int, target: str, carve_out: int, files: Mapping[str, str | None]) -> Callable[[Path], list[Known]]:
    """Its memory bank is the GTT limit, not the carve-out. It has no unique id and no NUMA node."""
    def write(sys: Path) -> list[Known]:
        gtt = 15 * GIB + 319 * _MIB
        card = Card("0000:65:00.0", -1, vram=gtt, gfx=gfx, device_id=0x15BF, files={
            "mem_info_vram_total": str(carve_out), "mem_info_gtt_total": str(gtt), "product_name": None,
            **_hwmon(in0_label="vddgfx", in0_input=0, in1_label="vddnb", in1_input=610, power1_average=3100000,
                     power1_input=3900000, temp1_label="edge", temp1_input=27000), **files})
        machine = Machine([card], cpu_nodes=1, memory=2 * gtt)
        machine.write_sysfs(sys)
        (device,) = machine.devices()
        # RDNA has two SIMDs in a compute unit. Newer kernels add keys.
        _change(_node(sys, device) / "properties", simd_count=24, simd_per_cu=2, capability2=0)
        _unlink_pci(sys, card)
        return [_known(device, target, cu_count=12, pci_numa_node=-1)]

    return write


def _without_kfd(files: Mapping[str, str | None]) -> Callable[[Path], list[Known]]:
    def write(sys: Path) -> list[Known]:
        card = Card("0000:0b:00.0", -1, device_id=0x73BF, files={"class": "0x030000", "product_name": "", **files})
        Machine([card], has_kfd=False).write_sysfs(sys)
        _unlink_pci(sys, card)
        return [{"kfd_node": None, "pci_address": card.address}]

    return write


_CLOCKS = _hwmon(freq1_label="sclk", freq1_input=450000000, freq2_label="mclk", freq2_input=1100000000)
_MACHINES = {
    "mi210-x8": _two_hives,
    "mi308x-x8-cpx": _partitions_in_two_domains,
    "vega10-old-kernel": _old_kernel,
    # An empty unique_id file, and the class of a VGA controller.
    "phoenix-apu": _apu(110003, "gfx1103", 4 * GIB, {"unique_id": "", "class": "0x030000"}),
    "strixpoint-apu": _apu(110500, "gfx1150", 512 * _MIB, {}),
    # No `device` file, a fan at rest, and a file that must not be polled.
    "rx6900xt": _without_kfd({"device": None, "pcie_bw": "0 0 256", "current_link_width": "16", **_CLOCKS,
                              **_hwmon(fan1_input=0, temp1_label="edge", temp1_input=51000, temp2_label="junction",
                                       temp2_input=58000, temp3_label="mem", temp3_input=53000)}),
    # Little but `vendor`, `uevent` and the sensors.
    "rx9070": _without_kfd({**dict.fromkeys(("device", "class", "revision", "numa_node", "power/runtime_status",
                                             "product_name", "mem_info_vram_total", "mem_info_vram_used",
                                             "mem_info_gtt_total", "mem_info_gtt_used")),
                            "current_link_speed": "32.0 GT/s PCIe", **_hwmon(fan1_input=1900, power1_average=4800000)}),
    # Too old for KFD or a load figure. Its power sensor has a label and no value.
    "r7-240": _without_kfd({"gpu_busy_percent": None, **_CLOCKS, **_hwmon(power1_label="PPT")}),
}


def write_all(folder: Path) -> dict[str, tuple[Path, Known]]:
    """As {name: (its sys folder, what is known)}."""
    found = {}
    for name, write in _MACHINES.items():
        sys = folder / name / "sys"
        gpus = write(sys)
        found[name] = sys, {"gpus": gpus, "has_kfd": (sys / TOPOLOGY).exists()}
    return found
