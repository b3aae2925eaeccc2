"""Nodes and pods with GPU shares, and the extender that matches them."""

import http.client
import json
import re
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from lab.host import REPOSITORY, Host

RESOURCE = "amd.com/gpu-mem"
ANNOTATION = "rocport/gpus"
PODS = "/api/v1/namespaces/default/pods"
NODES = "/api/v1/nodes"
DEPLOY = REPOSITORY / "deploy/scheduler"

Object = dict[str, Any]


@dataclass
class Gpu:
    """`holders` is {pod of the default namespace: GiB}, each in its first container."""

    total: int
    holders: dict[str, int] = field(default_factory=dict)
    pool: str = "shared"
    model: str = "MI210"
    healthy: bool = True

    def free(self) -> int:
        return self.total - sum(self.holders.values())


def report(gpus: Sequence[Gpu]) -> str:
    """The annotation as rocport-agent writes it."""
    return json.dumps({"version": 1, "gpus": [
        {"name": f"pci-0000-{index:02x}-00.0", "model": gpu.model, "pool": gpu.pool, "total_gib": gpu.total,
         "free_gib": gpu.free(), "healthy": gpu.healthy,
         "holders": [{"pod": f"default/{pod}", "container": "c0", "gib": gib} for pod, gib in gpu.holders.items()]}
        for index, gpu in enumerate(gpus)]})


def node_object(name: str, *gpus: Gpu) -> Object:
    shared = sum(gpu.total for gpu in gpus if gpu.pool == "shared")
    resources = {"pods": "110", "cpu": "64", "memory": "256Gi", RESOURCE: str(shared)}
    return {"metadata": {"name": name, "annotations": {ANNOTATION: report(gpus)}},
            "status": {"capacity": resources, "allocatable": resources}}


def pod_object(name: str, *shares: int | str, init: Sequence[int] = (), node: str = "") -> Object:
    """Its containers are c0, c1, ... and its init containers i0, i1, ..."""
    def containers(prefix: str, amounts: Sequence[int | str]) -> list[Object]:
        return [{"name": f"{prefix}{index}", "image": "none", "resources": {"limits": {RESOURCE: str(amount)}}}
                for index, amount in enumerate(amounts)]

    return {"metadata": {"namespace": "default", "name": name},
            "spec": {"nodeName": node, "terminationGracePeriodSeconds": 0, "initContainers": containers("i", init),
                     "containers": containers("c", shares) or [{"name": "c0", "image": "none"}]}}


def scheduler_configuration(**changes: object) -> Object:
    """The configuration that we ship, with `changes` to its extender."""
    configuration: Object = yaml.safe_load((DEPLOY / "scheduler-config.yaml").read_text())
    configuration["extenders"][0].update(changes)
    return configuration


def as_go_writes(arguments: Object) -> bytes:
    """With no spacing, like kube-scheduler's requests."""
    return json.dumps(arguments, separators=(",", ":")).encode()


class Extender:
    """rocport-scheduler in a test host. It may still be listing when this returns: see wait_until_listed()."""

    def __init__(self, host: Host, *flags: str, env: Mapping[str, str] | None = None) -> None:
        self.host = host
        self.daemon = host.spawn("rocport-scheduler", *flags, env=env)
        self.daemon.wait_for_log("serving on")
        self.port = int(re.findall(r"serving on \S+:(\d+)", self.daemon.log())[0])

    def wait_until_listed(self, timeout: float = 60) -> "Extender":
        for collection in "nodes", "pods":
            self.daemon.wait_for_log(f"listed the {collection}", timeout)
        return self

    def connect(self, tls: ssl.SSLContext | None = None) -> http.client.HTTPConnection:
        connection = (http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=tls) if tls else
                      http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))
        with self.host.network():
            connection.connect()
        return connection

    def exchange(self, method: str, path: str, body: bytes | None = None,
                 tls: ssl.SSLContext | None = None) -> tuple[int, str]:
        connection = self.connect(tls)
        try:
            connection.request(method, path, body)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def call(self, verb: str, arguments: Object) -> Any:
        status, answer = self.exchange("POST", f"/{verb}", as_go_writes(arguments))
        if status != 200:
            raise RuntimeError(f"/{verb} gave {status}: {answer}")
        return json.loads(answer)

    def refusal(self, pod: Object, node: str) -> str | None:
        """Why /filter keeps the pod off the node."""
        answer = self.call("filter", {"Pod": pod, "NodeNames": [node]})
        if answer.get("NodeNames") == [node]:
            return None
        return str(answer.get("Error") or answer["FailedAndUnresolvableNodes"][node])

    def bind(self, pod: Object, node: str) -> str | None:
        """The error of /bind, if any."""
        metadata = pod["metadata"]
        error: str | None = self.call("bind", {"PodName": metadata["name"], "PodNamespace": metadata["namespace"],
                                               "PodUID": metadata["uid"], "Node": node}).get("Error")
        return error
