"""A test host: a Debian tree in namespaces of its own, with a simulated GPU machine's /sys and /dev."""

import contextlib
import ctypes
import functools
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from lab import machine as machines
from lab.cgroups import Fence
from lab.trees import tree

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ROCPORT_BUILD", REPOSITORY / "build")).resolve()
BIN = "/usr/local/bin"
LIBRARIES = f"/usr/lib/{os.uname().machine}-linux-gnu"
ENVIRONMENT = {"PATH": f"{BIN}:/usr/sbin:/usr/bin", "HOME": "/root", "SYSTEMD_DEVICE_VERIFY_SYSFS": "0"}

Result = subprocess.CompletedProcess[str]
T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = 60) -> T:
    """The first true value of `condition`."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause := min(pause * 1.5, 0.2))
    return value


def checked(result: Result) -> Result:
    if result.returncode != 0:
        raise RuntimeError(f"{' '.join(result.args)} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


@functools.cache
def needed_libraries() -> dict[str, Path]:
    """What our programs link against on this machine, by soname."""
    programs = [path for path in [*BUILD.glob("bin/*"), *BUILD.glob("tests/*")] if path.is_file()]
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {name: Path(path).resolve() for name, path in re.findall(r"(\S+) => (/\S+)", listing)}


def _child_of(process: "subprocess.Popen[str]") -> int | None:
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return int(children[0]) if children else None


class Daemon:
    """A background process in a test host. `pid` is its id on this machine."""

    def __init__(self, entry: "subprocess.Popen[str]", log: Path) -> None:
        self._entry = entry
        self._log = log
        # nsenter forks, and passes on no signal.
        self.pid = wait_for(lambda: entry.pid if entry.poll() is not None else _child_of(entry), "the process to start")

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def wait_for_log(self, text: str, timeout: float = 60) -> None:
        wait_for(lambda: not self.running() or text in self.log(), f"{text!r} in {self._entry.args!r}", timeout)
        if text not in self.log():
            raise RuntimeError(f"ended before it logged {text!r}:\n{self.log()}")

    def running(self) -> bool:
        return self._entry.poll() is None

    def wait(self, timeout: float = 60) -> int:
        return self._entry.wait(timeout)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        """The exit status, negative for a signal."""
        if self.running():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, how)
        return self.wait()


class Host:
    """Our programs are in /usr/local/bin and the build's test programs in /lab/tests.

    `binds` adds read-only folders of this machine, as {target: source}. Closing the host ends all that runs in it.
    """

    _INIT = "none"

    def __init__(self, release: str = "debian13", cgroup: int = 2, machine: machines.Machine | None = None,
                 binds: Mapping[str, Path] | None = None) -> None:
        self.release = release
        self.cgroup = cgroup
        self._daemons: list[Daemon] = []
        root = tree(release)
        (BUILD / "tests").mkdir(exist_ok=True)
        mounts = {BIN: BUILD / "bin", "/lab/tests": BUILD / "tests", "/lab/usr": Path("/usr"), **(binds or {})}
        self._fence = Fence(cgroup)
        self._stage = Path(tempfile.mkdtemp(prefix="rocport-lab-"))
        self._init = subprocess.Popen(
            self._fence.joining(["unshare", "--mount", "--pid", "--net", "--ipc", "--uts", "--cgroup", "--kill-child",
                                 f"{REPOSITORY}/tests/lab/boot-host.sh", str(self._stage), str(root), str(cgroup),
                                 self._INIT,
                                 *(str(each) for target, source in mounts.items() for each in (source, target))]),
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT, start_new_session=True)
        try:
            if self._init.stdout is None or self._init.stdout.readline() != "ready\n":
                raise RuntimeError("the test host did not start; it needs root, overlayfs and namespaces")
            self.pid = wait_for(lambda: _child_of(self._init), "the test host")
            self._fence.vacate_root()
            self._lend_libraries()
            self.set_machine(machine or machines.reference())
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Host":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._init.communicate(timeout=60)
        for daemon in self._daemons:
            daemon.wait()
        self._fence.remove()
        shutil.rmtree(self._stage)

    def path(self, inside: str) -> Path:
        """A file of the test host, as seen from here. An absolute link on the way would lead out of it."""
        return Path(f"/proc/{self.pid}/root") / inside.lstrip("/")

    def read(self, inside: str) -> str | None:
        """None for a missing file."""
        try:
            return self.path(inside).read_text(errors="replace")
        except FileNotFoundError:
            return None

    def write(self, inside: str, content: str | bytes, mode: int = 0o644) -> Path:
        path = self.path(inside)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(mode)
        return path

    def command(self, *command: str) -> list[str]:
        """The command line that runs `command` in the test host."""
        return self._fence.joining(["nsenter", f"--target={self.pid}", "--mount", "--pid", "--net", "--ipc", "--uts",
                                    "--cgroup", "--", *command])

    def run(self, *command: str, check: bool = True, stdin: str = "", env: Mapping[str, str] | None = None,
            timeout: float = 120) -> Result:
        # Files rather than pipes, which a detached container would hold open.
        capture = functools.partial(tempfile.TemporaryFile, "w+", errors="replace")
        with capture() as out, capture() as err:
            status = subprocess.run(self.command(*command), input=stdin, stdout=out, stderr=err, text=True,
                                    env=ENVIRONMENT | dict(env or {}), timeout=timeout).returncode
            out.seek(0)
            err.seek(0)
            result = subprocess.CompletedProcess(command, status, out.read(), err.read())
        return checked(result) if check else result

    def sh(self, script: str, check: bool = True) -> Result:
        return self.run("sh", "-ec", script, check=check)

    def spawn(self, *command: str, env: Mapping[str, str] | None = None) -> Daemon:
        log = self._stage / f"{len(self._daemons)}.log"
        with log.open("w") as output:
            entry = subprocess.Popen(self.command(*command), stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                                     text=True, env=ENVIRONMENT | dict(env or {}))
        self._daemons.append(Daemon(entry, log))
        return self._daemons[-1]

    @contextlib.contextmanager
    def network(self) -> Iterator[None]:
        """Sockets that this thread makes meanwhile are on the test host's loopback."""
        def enter(descriptor: int) -> None:
            if ctypes.CDLL(None, use_errno=True).setns(descriptor, 0) != 0:
                raise OSError(ctypes.get_errno(), "setns")

        with open("/proc/thread-self/ns/net") as ours, open(f"/proc/{self.pid}/ns/net") as theirs:
            enter(theirs.fileno())
            try:
                yield
            finally:
                enter(ours.fileno())

    def set_machine(self, machine: machines.Machine) -> None:
        """Replaces the GPUs, as a driver reload would. No udev event is sent."""
        self.machine = machine
        for folder in "sys/devices", "sys/bus", "sys/class", "sys/dev", "sys/module", "dev/dri", "dev/char":
            shutil.rmtree(self.path(folder), ignore_errors=True)
        self.path("dev/kfd").unlink(missing_ok=True)
        machine.write_dev(self.path("dev"))
        machine.write_sysfs(self.path("sys"))

    def _lend_libraries(self) -> None:
        """Programs built on one Debian release want some libraries that another lacks."""
        for soname, real in needed_libraries().items():
            link = self.path(f"{LIBRARIES}/{soname}")
            if not os.path.lexists(link):
                link.symlink_to(f"/lab{real}")
