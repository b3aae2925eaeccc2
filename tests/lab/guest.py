"""A guest: a Debian tree booted under QEMU, for what needs a kernel of its own."""

import base64
import json
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lab import guest_image
from lab.host import ENVIRONMENT, Daemon, Host, Result, checked
from lab.machine import Machine
from lab.trees import tree

# In seconds. An emulated processor on a busy machine is a hundred times slower than a real one.
PATIENCE = 900
# Kernel work that is costly to emulate, and that no test is about.
_ECONOMIES = ("mitigations=off init_on_alloc=0 hardened_usercopy=off randomize_kstack_offset=off norandmaps "
              "transparent_hugepage=never psi=0 preempt=none cryptomgr.notests audit=0 lsm=landlock,lockdown,yama")
_KERNEL_ARGUMENTS = (f"{_ECONOMIES} console=ttyS0 quiet panic=-1 no_timer_check tsc=reliable nowatchdog "
                     "rcupdate.rcu_cpu_stall_suppress=1 net.ifnames=0 "
                     f"systemd.show_status=error systemd.default_timeout_start_sec={PATIENCE} "
                     "SYSTEMD_DEVICE_VERIFY_SYSFS=0 systemd.setenv=SYSTEMD_DEVICE_VERIFY_SYSFS=0")


class Guest:
    """Sees its test host's /lab at /lab, read-only; a file there must not change once the guest has read it.

    `machine` is laid over /sys and /dev for every process; files written under /sys then change only the simulation.
    `programs` puts the build's in /usr/local/bin. Each of `ports` leads from the test host's loopback to the guest.
    `release` names a tree that has a kernel.
    """

    def __init__(self, host: Host, machine: Machine | None = None, programs: bool = True, ports: Sequence[int] = (),
                 qemu: Sequence[str] = (), kernel: Sequence[str] = (), release: str = "guest") -> None:
        self.host = host
        self.machine = machine
        root = tree(release)
        self._stage = Path(tempfile.mkdtemp(prefix="rocport-guest-"))
        guest_image.write_ram_disk(self._stage / "initrd", root, machine, programs)
        forwards = "".join(f",hostfwd=tcp:127.0.0.1:{port}-:{port}" for port in ports)
        self._socket, theirs = socket.socketpair()
        self._replies = self._socket.makefile()
        with theirs, (self._stage / "console").open("w") as console:
            # In the test host's pid namespace, so that it ends with it.
            entry = subprocess.Popen(
                ["nsenter", f"--target={host.pid}", "--net", "--pid", "qemu-system-x86_64", "-nodefaults",
                 "-machine", "q35,sata=off", "-accel", "tcg,thread=multi", "-cpu", "Westmere", "-smp", "2", "-m", "3G",
                 "-display", "none", "-serial", "stdio", *qemu,
                 "-kernel", str(guest_image.kernel(root)), "-initrd", str(self._stage / "initrd"),
                 "-append", " ".join([_KERNEL_ARGUMENTS, *kernel]),
                 "-drive", f"file={guest_image.disk(root)},format=raw,if=virtio,snapshot=on",
                 "-nic", f"user,model=virtio-net-pci,ipv6=off{forwards}", "-device", "virtio-rng-pci",
                 "-virtfs", f"local,path={host.path('/lab')},mount_tag=lab,security_model=none,readonly=on,"
                            "multidevs=remap",
                 "-chardev", f"socket,id=lab,fd={theirs.fileno()}", "-device", "virtio-serial-pci",
                 "-device", "virtserialport,chardev=lab"],
                pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL, stdout=console, stderr=console, text=True)
        self._qemu = Daemon(entry, self._stage / "console")
        try:
            self._await_boot()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Guest":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._qemu.stop(signal.SIGKILL)
        self._replies.close()
        self._socket.close()
        shutil.rmtree(self._stage)

    def run(self, *command: str, check: bool = True, stdin: str = "", env: Mapping[str, str] | None = None,
            timeout: float = PATIENCE) -> Result:
        status, out, err = self._ask("run", timeout + 60, command=command, stdin=stdin,
                                     env=ENVIRONMENT | dict(env or {}), timeout=timeout)
        result: Result = subprocess.CompletedProcess(command, status, out, err)
        return checked(result) if check else result

    def sh(self, script: str, check: bool = True) -> Result:
        return self.run("sh", "-ec", script, check=check)

    def read(self, path: str) -> str | None:
        """None for a missing file. It starts no process, so it suits waiting."""
        content: str | None = self._ask("read", PATIENCE, path=path)
        return content

    def write(self, path: str, content: str | bytes, mode: int = 0o644) -> None:
        encoded = base64.b64encode(content.encode() if isinstance(content, str) else content)
        self._ask("write", PATIENCE, path=path, content=encoded.decode(), mode=mode)

    def reboot(self) -> None:
        """Keeps the disk."""
        self._send("run", command=["systemctl", "reboot"], stdin="", env=ENVIRONMENT, timeout=PATIENCE)
        self._await_boot()

    def _await_boot(self) -> None:
        # Whether the command that reboots is still answered is a matter of chance.
        while self._receive(PATIENCE) != "ready":
            pass
        self.run("systemctl", "is-system-running", "--wait", check=False)

    def _ask(self, verb: str, patience: float, **arguments: Any) -> Any:
        self._send(verb, **arguments)
        return self._receive(patience)

    def _send(self, verb: str, **arguments: Any) -> None:
        self._socket.sendall(json.dumps({"verb": verb, **arguments}).encode() + b"\n")

    def _receive(self, patience: float) -> Any:
        self._socket.settimeout(patience)
        try:
            reply = json.loads(self._replies.readline())
        except (OSError, ValueError) as error:
            raise RuntimeError(f"the guest does not answer; its console:\n{self._qemu.log()[-8000:]}") from error
        if "error" in reply:
            raise RuntimeError(f"in the guest: {reply['error']}")
        return reply["value"]
