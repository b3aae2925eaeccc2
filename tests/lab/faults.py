"""A test host's system log, and mounts that hang."""

import contextlib
import socket
from collections.abc import Iterator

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


def hang(host: Host, folder: str) -> Daemon:
    """Mounts a FUSE file system whose server never answers, as a lost NFS server does not. It ends with the host."""
    host.sh(f"mkdir -p {folder}; [ -e /dev/fuse ] || mknod /dev/fuse c 10 229")
    server = host.spawn("sh", "-ec", "exec 3<>/dev/fuse; mount --internal-only --no-canonicalize -t fuse "
                        f"-o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other hung {folder}; exec sleep 3600")
    wait_for(lambda: f" {folder} " in host.path("/proc/1/mountinfo").read_text(), "the mount")
    return server
