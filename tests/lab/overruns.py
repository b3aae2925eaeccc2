"""Real processes in the place of a pod's containers, and a kubelet that keeps in step with the agent's samples."""

import itertools
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from lab.host import Host, wait_for
from lab.machine import TOPOLOGY
from lab.pod_resources import KUBELET, Grant, PodResources

KFD_PROCESSES = f"/sys/{TOPOLOGY.removesuffix('/topology')}/proc"


def stop_pool(gpus: str = "all", grace: int = 1) -> str:
    return f'[[pool]]\ngpus = "{gpus}"\nshare = "memory"\non_overrun = "stop"\noverrun_grace_seconds = {grace}\n'


def replace(host: Host, file: str, text: str) -> None:
    """In one step, so that no reader finds it empty."""
    new = host.write(f"{Path(file).parent}/.new", text)
    new.rename(host.path(file))


def count(host: Host, pid: int, gpu_id: int, size: int) -> None:
    """Makes KFD count `size` bytes for a process."""
    replace(host, f"{KFD_PROCESSES}/{pid}/vram_{gpu_id}", f"{size}\n")


def is_alive(host: Host, pid: int) -> bool:
    try:
        return host.path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Container:
    """One run: a first process that exits with 0 once its three workers have ended, of which the last has a cgroup of
    its own. All share the test host's pid namespace, as with hostPID."""

    def __init__(self, host: Host, grant: Grant, user: int = 1000, named: bool = True) -> None:
        self.host = host
        root = "/sys/fs/cgroup" if host.cgroup == 2 else "/sys/fs/cgroup/devices"
        pod = f"kubepods-pod{grant.uid.replace('-', '_')}.slice"
        self.cgroup = f"{root}/kubepods.slice/{pod}/cri-containerd-{uuid.uuid4().hex * 2}.scope"
        log = f"{KUBELET}/pods/{grant.uid}/containers/{grant.container}/0a1b2c3d"
        host.write(log, "")
        host.write("/dev/termination-log", "")
        self.first = host.spawn("unshare", "--mount", "sh", "-ec", f"""
            mkdir -p {self.cgroup}/inner; echo $$ >{self.cgroup}/cgroup.procs
            {"" if named else "#"} mount --bind {log} /dev/termination-log
            exec setpriv --reuid={user} sh -c 'echo $$; for n in 1 2 3; do sleep 3600 & echo $!; done; echo up; wait'
            """)
        self.first.wait_for_log("up\n")
        self.pid, *self.workers = map(int, self.first.log().split()[:4])
        host.sh(f"echo {self.workers[-1]} >{self.cgroup}/inner/cgroup.procs")

    def hold(self, gpu_id: int, *sizes: int) -> "Container":
        for worker, size in zip(self.workers, sizes):
            count(self.host, worker, gpu_id, size)
        return self

    def is_whole(self) -> bool:
        return all(is_alive(self.host, pid) for pid in (self.pid, *self.workers))

    def wait_for_end(self) -> int:
        """Of all its processes. Returns the exit status of the first."""
        wait_for(lambda: not any(is_alive(self.host, pid) for pid in self.workers), "the workers to end")
        return self.first.wait()

    def add_process(self, mounts_of: "Container | None" = None, pid: int | None = None) -> int:
        """Another worker, which gets `pid` once that is free."""
        script = f"""
            echo $$ >{self.cgroup}/cgroup.procs
            while [ -z "{pid or ''}" ] || echo $(({pid or 0} - 1)) >/proc/sys/kernel/ns_last_pid; do
              sleep 3600 & [ $! = {pid or '$!'} ] && break
              kill $!; wait
            done
            echo "pid $! up"; wait"""
        parent = self.host.spawn("nsenter", f"--target={(mounts_of or self).pid}", "--mount", "sh", "-c", script)
        parent.wait_for_log(" up\n")
        return int(parent.log().split()[-2])


class SteppingKubelet(PodResources):
    """The agent asks it before each sample. It then calls `step` with the sample's number, and makes the agent read the
    GPUs and the settings before the next."""

    def __init__(self, host: Host, grants: Sequence[Grant]) -> None:
        self.step: Callable[[int], object] = lambda _: None
        self._numbers = itertools.count()
        super().__init__(host, grants)

    def _list(self, *_: object) -> bytes:
        self.step(next(self._numbers))
        replace(self._host, f"/sys/{TOPOLOGY}/generation_id", f"{time.monotonic_ns()}\n")
        return super()._list()

    def outlast_grace(self) -> None:
        """Returns once a container that the agent now found above its share would have been stopped, a second later."""
        self.wait_for_calls(2)
        time.sleep(1)
        self.wait_for_calls(2)
