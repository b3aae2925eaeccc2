"""What all benchmarks share. Absolute times drift, so most figures are multiples of a unit from the same run."""

from collections.abc import Sequence
from dataclasses import dataclass

from lab.host import Host

NOTHING = "/lab/tests/nothing"


@dataclass
class Case:
    """Commands, by absolute path and parted by ";". `fresh` is (source, target): a file to put back before each run."""

    command: Sequence[str]
    fresh: tuple[str, str] = ("-", "-")


@dataclass
class Timing:
    milliseconds: float
    peak_megabytes: float


def time_in_turn(host: Host, cases: Sequence[Case], runs: int = 40) -> list[Timing]:
    """The median time and the peak memory of each case."""
    words = [word for case in cases for word in ("::", *case.fresh, *case.command)]
    lines = host.run("/lab/tests/stopwatch", str(runs), *words, timeout=900).stdout.splitlines()
    return [Timing(float(time), int(peak) * 1024 / 1e6) for time, peak in map(str.split, lines)]


def unit_milliseconds(host: Host) -> float:
    """One run of a static program that does nothing."""
    return time_in_turn(host, [Case([NOTHING])], 200)[0].milliseconds


def report(what: str, value: float, unit: str, at_most: float | None = None) -> None:
    verdict = "" if at_most is None else f"target {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    print(f"{what:<64}{value:>10.2f} {unit:<8}{verdict}".rstrip(), flush=True)
