"""The device plugin on 64 partitions and on 8 GPUs of 64 time slices, timed from the kubelet's side of the socket."""

from bench.harness import report, unit_milliseconds
from lab import machine
from lab.bundles import SETTINGS
from lab.host import BIN, Host
from lab.plugin_node import instincts, time_pool


def measure(case: str, gpus: machine.Machine, settings: str, choices: tuple[str, str]) -> None:
    with Host(machine=gpus) as host:
        host.write(SETTINGS, settings)
        unit = unit_milliseconds(host)
        lines = host.run("/lab/tests/timed-kubelet", f"{BIN}/rocport-plugin", timeout=900).stdout.splitlines()
    figures = {name: float(value) for name, value in map(str.split, lines)}
    for name, what, target in (("start", "from start to registered and listed", 40),
                               ("return", "from a kubelet's return to registered and listed", 40),
                               ("allocate_p99", "Allocate, p99 of 100,000", 1),
                               ("prefer", choices[0], 5),
                               ("prefer_uneven", f"{choices[1]}, unevenly spread", 5)):
        report(f"{case}: {what}", figures[name] / unit, "units", target)
    before, after = (figures[name] * 1024 / 1e6 for name in ("resident_before", "resident_after"))
    report(f"{case}: resident after 100,000 calls", after, "MB", 15)
    report(f"{case}: growth over those calls", after - before, "MB", 0.5)
    report(f"{case}: processor time while idle", figures["idle_percent"], "%", 0.5)


def main() -> None:
    measure("plugin", machine.partitioned(), "", ("choosing 32 of 64", "choosing 18 of 36"))
    measure("plugin, 512 slices", instincts(*[1] * 8), time_pool(64), ("choosing 4 of 8 GPUs",) * 2)


if __name__ == "__main__":
    main()
