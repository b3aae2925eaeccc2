"""A stand-in for the kubelet's pod-resources API. It encodes the wire format itself, apart from our .proto."""

import json
import threading
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import grpc

from lab.host import Host, wait_for
from lab.machine import TOPOLOGY, Device

KUBELET = "/var/lib/kubelet"


@dataclass
class Grant:
    """The devices of one container."""

    pod: str
    ids: Sequence[str]
    container: str = "main"
    namespace: str = "default"
    resource: str = "amd.com/gpu"
    uid: str = field(default_factory=lambda: str(uuid.uuid4()))
    # The stable names of the GPUs in each ResourceClaim that it uses.
    claims: Mapping[str, Sequence[str]] = field(default_factory=dict)


def time_slices(pod: str, gpus: Sequence[str], number: int, replicas: int) -> Grant:
    return Grant(pod, [f"{gpu}_slice{number}of{replicas}" for gpu in gpus])


def record_claim(host: Host, name: str, first: Grant, *devices: Mapping[str, object]) -> None:
    """Leaves the record that rocport-dra makes when it prepares a claim for its `first` pod."""
    uid = str(uuid.uuid4())
    new = host.write(f"{KUBELET}/plugins/gpu.amd.com/claims/.new", json.dumps({
        "version": 1, "uid": uid, "namespace": first.namespace, "name": name, "pods": {first.uid: first.pod},
        "devices": [{"request": "gpu", **device} for device in devices]}))
    new.rename(new.with_name(uid))


def share(pod: str, gpu: str, units: range, **more: Any) -> Grant:
    return Grant(pod, [f"{gpu}_gib{unit}" for unit in units], resource="amd.com/gpu-mem", **more)


def _field(number: int, content: str | bytes) -> bytes:
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    length, size = b"", len(data)
    while size > 0x7F:
        length, size = length + bytes([size & 0x7F | 0x80]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + data


def _answer(grants: Sequence[Grant]) -> bytes:
    pods: dict[tuple[str, str], bytes] = {}
    for grant in grants:
        # As the kubelet does, one entry for each id.
        devices = b"".join(_field(2, _field(1, grant.resource) + _field(2, each)) for each in grant.ids)
        for claim, gpus in grant.claims.items():
            devices += _field(5, _field(2, claim) + b"".join(
                _field(4, _field(2, "gpu.amd.com") + _field(4, gpu.replace(".", "-"))) for gpu in gpus))
        key = grant.pod, grant.namespace
        pods[key] = pods.get(key, b"") + _field(3, _field(1, grant.container) + devices)
    return b"".join(_field(1, _field(1, pod) + _field(2, namespace) + rest) for (pod, namespace), rest in pods.items())


class PodResources:
    def __init__(self, host: Host, grants: Sequence[Grant] = (), root: str = KUBELET) -> None:
        self._host = host
        self._root = root
        self._calls = 0
        # The ids that a device plugin has listed as healthy.
        self.allocatable = [device.owner for device in host.machine.devices()]
        # Clear it to make calls hang.
        self.answering = threading.Event()
        self.answering.set()
        self.set(grants)
        self.start()

    def __enter__(self) -> "PodResources":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        socket = self._host.path(f"{self._root}/pod-resources/kubelet.sock")
        socket.parent.mkdir(parents=True, exist_ok=True)
        methods = {"List": grpc.unary_unary_rpc_method_handler(self._list),
                   "GetAllocatableResources": grpc.unary_unary_rpc_method_handler(self._list_allocatable)}
        self._server = grpc.server(ThreadPoolExecutor(4),
                                   [grpc.method_handlers_generic_handler("v1.PodResourcesLister", methods)])
        self._server.add_insecure_port(f"unix:{socket}")
        self._server.start()

    def stop(self) -> None:
        self._server.stop(None).wait()
        self.answering.set()

    def set(self, grants: Sequence[Grant]) -> None:
        entries = [{"PodUID": grant.uid, "ContainerName": grant.container, "ResourceName": grant.resource,
                    "DeviceIDs": {"-1": grant.ids}, "AllocResp": ""} for grant in grants]
        new = self._host.write(f"{KUBELET}/device-plugins/.new", json.dumps({"Data": {"PodDeviceEntries": entries}}))
        new.rename(new.with_name("kubelet_internal_checkpoint"))
        self.list_only(grants)

    def list_only(self, grants: Sequence[Grant]) -> None:
        """Leaves the checkpoint behind, as the kubelet does after a release, and for a moment after a grant."""
        self._answer = _answer(grants)

    def wait_for_calls(self, count: int) -> None:
        wanted = self._calls + count
        wait_for(lambda: self._calls >= wanted, "calls to pod-resources")

    def _list(self, *_: object) -> bytes:
        self._calls += 1
        self.answering.wait()
        return self._answer

    def _list_allocatable(self, *_: object) -> bytes:
        return b"".join(_field(1, _field(1, "amd.com/gpu") + _field(2, each)) for each in self.allocatable)


def hold_memory(host: Host, pid: int | str, device: Device, size: int) -> None:
    """Makes KFD count `size` bytes for a process of the test host."""
    host.write(f"/sys/{TOPOLOGY.removesuffix('/topology')}/proc/{pid}/vram_{device.gpu_id}", f"{size}\n")


def start_process(host: Host, grant: Grant) -> int:
    """The pid of a process with the cgroup and the termination log that a kubelet would give that container."""
    pod = f"kubepods-besteffort-pod{grant.uid.replace('-', '_')}.slice"
    cgroup = f"/sys/fs/cgroup/kubepods.slice/{pod}/cri-containerd-{uuid.uuid4().hex}.scope"
    log = f"{KUBELET}/pods/{grant.uid}/containers/{grant.container}/0a1b2c3d"
    host.write(log, "")
    host.write("/dev/termination-log", "")
    process = host.spawn("unshare", "--mount", "sh", "-ec", f"""
        mkdir -p {cgroup}; echo $$ >{cgroup}/cgroup.procs
        mount --bind {log} /dev/termination-log; echo "$$ started"; exec sleep 3600""")
    process.wait_for_log("started")
    return int(process.log().split()[0])
