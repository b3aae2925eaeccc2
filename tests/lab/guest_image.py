"""What a guest boots from: a tree made into a disk, and an initial RAM disk that adds one test's files to it."""

import lzma
import os
import shutil
import subprocess
from pathlib import Path

from lab.host import BIN, BUILD, LIBRARIES, needed_libraries
from lab.machine import Machine
from lab.trees import cached

_HERE = Path(__file__).parent
_MODULES = "virtio_pci virtio_console virtio_blk virtio_net ext4 9p 9pnet_virtio overlay"
_SERVER_UNIT = """\
[Unit]
After=basic.target

[Service]
ExecStart=/usr/bin/python3 -IS /usr/local/lib/guest_server.py
KillMode=process
"""
# Emulation makes each of these cost seconds. Tests start the engine that they want.
_MASKED = """getty.target serial-getty@.service systemd-logind.service timers.target modprobe@.service ldconfig.service
systemd-firstboot.service systemd-hwdb-update.service systemd-journal-catalog-update.service systemd-sysusers.service
systemd-random-seed.service systemd-binfmt.service systemd-pstore.service proc-sys-fs-binfmt_misc.automount
dev-hugepages.mount sys-kernel-debug.mount sys-kernel-tracing.mount sys-kernel-config.mount
sys-fs-fuse-connections.mount netavark-dhcp-proxy.service netavark-dhcp-proxy.socket e2scrub_reap.service"""
_DISABLED = ("multi-user.target.wants/containerd.service", "multi-user.target.wants/docker.service")


def kernel(tree: Path) -> Path:
    return max(tree.glob("boot/vmlinuz-*"))


def disk(tree: Path) -> Path:
    """Guests keep their changes apart, so one disk serves all."""
    def make(folder: Path) -> None:
        folder.mkdir()
        subprocess.run(["mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", tree, folder / "disk", "6G"],
                       check=True, stdout=subprocess.DEVNULL)
        for link in _DISABLED:
            subprocess.run(["debugfs", "-w", "-R", f"rm /etc/systemd/system/{link}", folder / "disk"], check=True,
                           capture_output=True)

    return cached("disk", f"{tree.name} {_DISABLED}", make) / "disk"


def _modules(tree: Path) -> Path:
    """The drivers that reach the disk, unpacked and numbered in the order of loading."""
    def make(folder: Path) -> None:
        folder.mkdir()
        version = kernel(tree).name.removeprefix("vmlinuz-")
        plan = subprocess.check_output(["chroot", tree, "modprobe", "--all", "--show-depends", "--set-version", version,
                                        *_MODULES.split()], text=True)
        files = dict.fromkeys(line.split()[1] for line in plan.splitlines() if line.startswith("insmod"))
        for order, file in enumerate(files):
            content = (tree / file.lstrip("/")).read_bytes()
            (folder / f"{order:02}.ko").write_bytes(lzma.decompress(content) if file.endswith(".xz") else content)

    return cached("modules", f"{tree.name} {_MODULES}", make)


def _place(root: Path, inside: str) -> Path:
    path = root / inside.lstrip("/")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write_seed(seed: Path, tree: Path, machine: Machine | None, programs: bool) -> None:
    (seed / "lab").mkdir(parents=True)
    _place(seed, "/etc/hostname").write_text("guest\n")
    _place(seed, "/etc/hosts").write_text("127.0.0.1 localhost guest\n")
    _place(seed, "/etc/resolv.conf").write_text("")
    _place(seed, "/etc/machine-id").write_text(f"{os.urandom(16).hex()}\n")
    shutil.copy(_HERE / "guest_server.py", _place(seed, "/usr/local/lib/guest_server.py"))
    units = seed / "etc/systemd/system"
    _place(units, "lab.service").write_text(_SERVER_UNIT)
    _place(units, "multi-user.target.wants/lab.service").symlink_to("../lab.service")
    # Announcing the devices at boot means writing to sysfs, which the simulated machine covers.
    for unit in _MASKED.split() + (["systemd-udev-trigger.service"] if machine else []):
        (units / unit).symlink_to("/dev/null")
    for soname, real in needed_libraries().items():
        if not os.path.lexists(f"{tree}{LIBRARIES}/{soname}"):
            _place(seed, f"{LIBRARIES}/{soname}").symlink_to(f"/lab{real}")
    if programs:
        shutil.copytree(BUILD / "bin", _place(seed, BIN), symlinks=True)
    if machine:
        simulated = seed / "var/lib/lab"
        (simulated / "dev").mkdir(parents=True)
        machine.write_dev(simulated / "dev")
        machine.write_sysfs(simulated / "sys")
        # The kubelet must see the guest's own processors and memory.
        shutil.rmtree(simulated / "sys/devices/system")


def write_ram_disk(target: Path, tree: Path, machine: Machine | None, programs: bool) -> None:
    root = target.with_suffix(".d")
    for folder in "dev", "root":
        (root / folder).mkdir(parents=True)
    busybox = shutil.copy(tree / "bin/busybox", _place(root, "/bin/busybox"))
    shutil.copy(_HERE / "boot-guest.sh", root / "init")
    shutil.copytree(_modules(tree), root / "modules")
    _write_seed(root / "seed", tree, machine, programs)
    with target.open("wb") as archive:
        subprocess.run(["sh", "-c", 'find . | "$0" cpio -o -H newc', busybox], cwd=root, check=True, stdout=archive,
                       stderr=subprocess.DEVNULL)
    shutil.rmtree(root)
