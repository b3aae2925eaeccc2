"""Pods on a real kubelet."""

import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from lab.control_plane import ControlPlane
from lab.host import wait_for
from lab.images import IDLE, IMAGE, results

NOBODY = 65534
_PODS = "/api/v1/namespaces/default/pods"

Status = dict[str, Any]
T = TypeVar("T")


def container(limits: Mapping[str, object] | None = None, **fields: object) -> dict[str, Any]:
    """A container without capabilities that idles until it is stopped, unless `fields` say otherwise."""
    return {"name": "main", "image": IMAGE, "imagePullPolicy": "Never", "command": IDLE,
            "resources": {"limits": dict(limits or {})},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}, **fields}


class Pod:
    """Runs as nobody. `spec` adds to the pod's spec, or overrides it."""

    def __init__(self, plane: ControlPlane, name: str, *containers: Mapping[str, Any],
                 annotations: Mapping[str, str] | None = None, labels: Mapping[str, str] | None = None,
                 namespace: str = "default", **spec: object) -> None:
        self.name = name
        self._plane = plane
        self._namespace = namespace
        self._path = f"/api/v1/namespaces/{namespace}/pods/{name}"
        plane.request("POST", f"/api/v1/namespaces/{namespace}/pods", {
            "metadata": {"name": name, "annotations": dict(annotations or {}), "labels": dict(labels or {})},
            "spec": {"containers": containers, "hostNetwork": True, "restartPolicy": "Never",
                     "securityContext": {"runAsUser": NOBODY, "runAsGroup": NOBODY}, **spec}})

    def status(self) -> Status:
        return dict(self._plane.request("GET", self._path)["status"])

    def node_name(self) -> str | None:
        name: str | None = self._plane.request("GET", self._path)["spec"].get("nodeName")
        return name

    def container_id(self) -> str:
        """Of its first container."""
        return str(self.status()["containerStatuses"][0]["containerID"]).removeprefix("containerd://")

    def wait_until(self, condition: Callable[[Status], T | None], what: str) -> T:
        """The first true value that `condition` makes of the pod's status. A pod that fails ends the wait."""
        def check() -> T | None:
            status = self.status()
            if status["phase"] == "Failed":
                raise RuntimeError(f"pod {self.name} failed: {status}")
            return condition(status)

        try:
            return wait_for(check, f"pod {self.name} {what}", self._plane.patience)
        except TimeoutError as error:
            raise TimeoutError(f"{error}: {self.status()}") from None

    def running(self) -> "Pod":
        return self.wait_until(lambda status: self if status["phase"] == "Running" else None, "to run")

    def refusal(self) -> str:
        """Waits for the scheduler to find no node, and returns its reason."""
        def reason(status: Status) -> str | None:
            if status["phase"] != "Pending":
                raise RuntimeError(f"pod {self.name} was given a node: {status}")
            return next((each["message"] for each in status.get("conditions", [])
                         if each.get("reason") == "Unschedulable"), None)

        return self.wait_until(reason, "to be refused")

    def run(self, *command: str, container: str = "main") -> str:
        return self._plane.kubectl("exec", "-n", self._namespace, self.name, "-c", container, "--", *command).stdout

    def log(self, container: str = "main") -> str:
        return self._plane.kubectl("logs", "-n", self._namespace, self.name, "--container", container).stdout

    def access(self, container: str = "main") -> dict[str, str]:
        """What a new process in the container can open."""
        return results(self.run("probe", container=container))

    def resize(self, resources: Mapping[str, Any]) -> None:
        self._plane.kubectl("patch", "pod", self.name, "--subresource=resize", "--patch-file=/dev/stdin",
                            stdin=json.dumps({"spec": {"containers": [{"name": "main", "resources": resources}]}}))

    def delete(self) -> None:
        self._plane.request("DELETE", self._path)


def delete_all(plane: ControlPlane) -> None:
    """Returns once the kubelet has ended them."""
    plane.request("DELETE", _PODS)
    wait_for(lambda: not plane.request("GET", _PODS)["items"], "the pods to end", plane.patience)
