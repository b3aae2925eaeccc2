"""`kubectl rocport usage` on a real cluster."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lab.control_plane import KUBERNETES, ControlPlane
from lab.gpu_node import GPU
from lab.host import BIN, Result, wait_for
from lab.pods import Pod, container

INCOMPLETE = 3
# docs/reference/billing.md promises that each end of a pod's holding is seen within this many seconds.
ERROR_AT_EACH_END = 5


def run_usage(plane: ControlPlane, *options: str) -> Result:
    return plane.host.run("env", f"PATH={KUBERNETES}/bin:{BIN}", "kubectl", "rocport", "usage", *options, check=False,
                          timeout=120)


@dataclass
class Bill:
    status: int
    # By the value of the one key.
    lines: dict[str, Any]
    # The kind of each node's lapse.
    missing: dict[str, str]
    errors: str

    def seconds(self, name: str) -> float:
        return float(self.lines[name]["gpu_seconds"]) if name in self.lines else 0


def cluster_bill(plane: ControlPlane, key: str, *options: str) -> Bill:
    result = run_usage(plane, "--format=json", "--wide", f"--by={key}", *options)
    if result.returncode not in (0, INCOMPLETE):
        raise RuntimeError(result.stderr)
    report = json.loads(result.stdout)
    return Bill(result.returncode, {line[key]: line for line in report["lines"]},
                {each["node"]: each["kind"] for each in report["missing"]}, result.stderr)


class TimedPod(Pod):
    """Holds one GPU, and sleeps for `length` seconds."""

    def __init__(self, plane: ControlPlane, namespace: str, name: str, node: str, length: int,
                 labels: Mapping[str, str] | None = None) -> None:
        self.length = length
        self._asked = time.monotonic()
        super().__init__(plane, name, container({GPU: 1}, command=["sleep", str(length)]), namespace=namespace,
                         labels=labels, nodeName=node)

    def longest(self) -> float:
        """Waits for its end, and returns the most that it can have held the GPU."""
        self.wait_until(lambda status: bool(status["phase"] == "Succeeded"), "to succeed")
        return time.monotonic() - self._asked


def wait_for_complete_bill(plane: ControlPlane, key: str, *options: str) -> Bill:
    def if_complete() -> Bill | None:
        bill = cluster_bill(plane, key, *options)
        return bill if bill.status == 0 else None

    return wait_for(if_complete, "a complete bill", plane.patience)
