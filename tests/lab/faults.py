"""A test host's system log, and mounts and files that hang."""

import contextlib
import ctypes
import os
import socket
from collections.abc import Iterable, Iterator
from pathlib import Path

import pytest

from lab.host import Daemon, Host, wait_for


class SystemLog:
    def __init__(self, receiver: socket.socket) -> None:
        self._receiver = receiver

    def __call__(self) -> str:
        """The lines that have come since the last call."""
        lines = []
        with contextlib.suppress(BlockingIOError):
            while True:
                lines.append(self._receiver.recv(65536).decode())
        return "\n".join(lines)


@contextlib.contextmanager
def system_log(host: Host) -> Iterator[SystemLog]:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(str(host.path("/dev/log")))
        receiver.setblocking(False)
        yield SystemLog(receiver)


def set_errors(host: Host, address: str, count: int) -> None:
    """Uncorrectable errors, which the daemons then have from a command's reading instead of half a minute later."""
    host.write(f"/sys/bus/pci/devices/{address}/ras/umc_err_count", f"ue: {count}\nce: 0\n")
    host.run("rocport", "health")


def hang(host: Host, folder: str) -> Daemon:
    """Mounts a FUSE file system whose server never answers, as a lost NFS server does not. It ends with the host."""
    host.sh(f"mkdir -p {folder}; [ -e /dev/fuse ] || mknod /dev/fuse c 10 229")
    server = host.spawn("sh", "-ec", "exec 3<>/dev/fuse; mount --internal-only --no-canonicalize -t fuse "
                        f"-o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other hung {folder}; exec sleep 3600")
    wait_for(lambda: f" {folder} " in host.path("/proc/1/mountinfo").read_text(), "the mount")
    return server


@contextlib.contextmanager
def opens_hang(files: Iterable[Path]) -> Iterator[None]:
    """Every open of these files waits, in the kernel, until the block ends."""
    libc = ctypes.CDLL(None, use_errno=True)
    close_on_exec, class_content, mark_add, open_permission = 1, 4, 1, 0x10000
    group = libc.fanotify_init(close_on_exec | class_content, os.O_RDONLY)
    if group < 0:
        pytest.skip("this kernel has no fanotify permission events")
    try:
        for file in files:
            assert libc.fanotify_mark(group, mark_add, ctypes.c_uint64(open_permission), -1, bytes(file)) == 0
        yield
    finally:
        os.close(group)
