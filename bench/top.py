"""What the live view of `rocport top` costs at 64 partitions that each have a container."""

import random
import time
from pathlib import Path

from bench.agent import megabytes
from bench.harness import Case, report, time_in_turn
from lab.agent import SENSORS
from lab.holders import Holders
from lab.host import BIN, Host
from lab.machine import GIB, partitioned
from lab.overruns import count, replace
from lab.terminal import Terminal

SECONDS = 30


def cpu_seconds(pid: int) -> float:
    """Of all its threads, ended ones too. The ticks in /proc are too coarse; this is clock_getcpuclockid's clock."""
    return time.clock_gettime(~pid << 3 | 2)


def outer_pid(host: Host) -> int:
    """The one rocport in the test host, by its id on this machine."""
    namespace = Path(f"/proc/{host.pid}/ns/pid").readlink()
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if (folder / "ns/pid").readlink() == namespace and (folder / "comm").read_text() == "rocport\n":
                return int(folder.name)
        except OSError:
            continue
    raise RuntimeError("rocport top has ended")


def percent_of_a_core(host: Host, pid: int) -> float:
    """The loads keep changing, so that there is something to draw."""
    loads = random.Random(1)
    before, start = cpu_seconds(pid), time.monotonic()
    for _ in range(SECONDS):
        for card in host.machine.cards:
            replace(host, f"/sys/bus/pci/devices/{card.address}/gpu_busy_percent", f"{loads.randrange(101)}\n")
        time.sleep(1)
    return (cpu_seconds(pid) - before) / (time.monotonic() - start) * 100


def main() -> None:
    machine = partitioned()
    for card in machine.cards:
        card.files = SENSORS
    with Host(machine=machine) as host, Terminal(host) as terminal:
        containers = Holders(host)
        for index, device in enumerate(machine.devices()):
            containers.start(f"job-{index}", str(index))
            count(host, containers.pid(f"job-{index}"), device.gpu_id, 12 * GIB)
        terminal.enter("LANG=C.UTF-8 rocport top")
        terminal.wait_for("64 GPUs, 64 in use", "job-56")
        pid = outer_pid(host)
        report("top: CPU at 64 partitions with 64 containers, 80x24", percent_of_a_core(host, pid), "% core", 1)
        terminal.resize(200, 80)
        terminal.wait_for("job-63 +pid")
        report("top: the same with every row shown, 200x80", percent_of_a_core(host, pid), "% core", 1)
        report("top: peak resident memory", megabytes(pid, "VmHWM"), "MB")
        [once] = time_in_turn(host, [Case([f"{BIN}/rocport", "top", "--json"])])
        report("top: one sample as JSON", once.milliseconds, "ms")


if __name__ == "__main__":
    main()
