"""What a cluster is told of its GPUs' health, as its users read it."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from lab.control_plane import KUBERNETES, ControlPlane
from lab.host import ENVIRONMENT, Host, Result


def rocport(plane: ControlPlane, *arguments: str, check: bool = True) -> Result:
    return plane.host.run("kubectl", "rocport", *arguments, check=check,
                          env={"PATH": f"{KUBERNETES}/bin:{ENVIRONMENT['PATH']}"})


def overview(plane: ControlPlane, *nodes: str) -> Any:
    return json.loads(rocport(plane, "-o", "json", *nodes).stdout)


def condition(plane: ControlPlane, node: str) -> dict[str, str]:
    """Empty if the node lacks it."""
    conditions = plane.request("GET", f"/api/v1/nodes/{node}")["status"].get("conditions", [])
    return next((each for each in conditions if each["type"] == "AmdGpuUnhealthy"), {})


def health_events(plane: ControlPlane, name: str) -> list[str]:
    """The reasons of those on the pod or node of that name, in the order in which they came."""
    events = plane.request("GET", f"/api/v1/events?fieldSelector=involvedObject.name={name}")["items"]
    return [each["reason"] for each in sorted(events, key=lambda each: int(each["metadata"]["resourceVersion"]))
            if each["reason"] in ("GpuUnhealthy", "GpuHealthy")]


def described_events(plane: ControlPlane, target: str) -> list[str]:
    """Those that `kubectl describe` shows, each as "TYPE REASON MESSAGE", with the warnings first."""
    text = plane.kubectl("describe", target).stdout
    rows = re.findall(r"^ +(\w+) +(GpuUnhealthy|GpuHealthy) .* rocport-agent +(.*)$", text, re.MULTILINE)
    return sorted((" ".join(row) for row in rows), reverse=True)


@contextlib.contextmanager
def taken_away(host: Host, minor: int) -> Iterator[None]:
    """The GPU of that render node has vanished for as long as the block lasts. No fault shows sooner."""
    node, aside = host.path(f"/dev/dri/renderD{minor}"), host.path(f"/dev/away{minor}")
    node.rename(aside)
    try:
        yield
    finally:
        aside.rename(node)
