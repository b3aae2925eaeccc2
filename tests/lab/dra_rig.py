"""rocport-dra between a real API server and a stand-in for the kubelet, for faults that a real one will not produce.

Messages are read and written by field number, so this shares nothing with the driver's own protocol files.
"""

import json
import re
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import grpc

from lab import dra
from lab.api_proxy import ApiProxy
from lab.bundles import SETTINGS
from lab.control_plane import ControlPlane
from lab.dra import DRIVER, Claim, Object
from lab.host import Daemon, Host, wait_for
from lab.kubelet import Refused, decode, encode
from lab.pod_resources import KUBELET

REGISTRY = f"{KUBELET}/plugins_registry"
CLAIMS = f"{KUBELET}/plugins/{DRIVER}/claims"
KUBECONFIG = "/etc/rocport/kubeconfig"
_SERVICE = "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin"


@dataclass
class Prepared:
    requests: list[str]
    pool: str
    name: str
    cdi_names: list[str]
    share_id: str


def _texts(fields: dict[int, list[Any]], number: int) -> list[str]:
    return [value.decode() for value in fields[number]]


class Connection:
    """The kubelet's, to the driver that has registered on `socket`."""

    def __init__(self, host: Host, socket: str = f"{DRIVER}-reg.sock") -> None:
        self._host = host
        self._registration = f"{REGISTRY}/{socket}"
        info = decode(wait_for(self._ask_for_info, f"a driver on {socket}"))
        self.type, self.name, self.endpoint = (info[number][0].decode() for number in (1, 2, 3))
        self.versions = _texts(info, 4)
        self._channel = self._connect(self.endpoint)
        self.notify()

    def notify(self, error: str = "") -> None:
        with self._connect(self._registration) as channel:
            channel.unary_unary("/pluginregistration.Registration/NotifyRegistrationStatus")(
                encode((1, int(not error)), (2, error)))

    def call(self, method: str, *claims: tuple[str, str, str]) -> dict[str, dict[int, list[Any]]]:
        """Each claim is (namespace, UID, name). The answer has the fields of each one's result, by UID."""
        asked = encode(*((1, encode(*enumerate(claim, 1))) for claim in claims))
        entries = map(decode, decode(self._channel.unary_unary(f"{_SERVICE}/{method}")(asked, timeout=120))[1])
        return {b"".join(entry[1]).decode(): decode(b"".join(entry[2])) for entry in entries}

    def prepare(self, claim: Claim) -> list[Prepared]:
        result, = self.call("NodePrepareResources", (claim.namespace, claim.uid, claim.name)).values()
        if result[2]:
            assert not result[1]
            raise Refused(result[2][0].decode())
        return [Prepared(_texts(each, 1), each[2][0].decode(), each[3][0].decode(), _texts(each, 4),
                         "".join(_texts(each, 5))) for each in map(decode, result[1])]

    def unprepare(self, claim: Claim) -> None:
        result, = self.call("NodeUnprepareResources", (claim.namespace, claim.uid, claim.name)).values()
        if result[1]:
            raise Refused(result[1][0].decode())

    def health(self) -> Iterator[dict[str, tuple[int, str]]]:
        """Each list of the stream: 1 for healthy or 2, and the message, by device."""
        for message in self._channel.unary_stream("/v1alpha1.DRAResourceHealth/NodeWatchResources")(b"", timeout=120):
            yield {decode(each[1][0])[2][0].decode(): (each[2][0], "".join(_texts(each, 5)))
                   for each in map(decode, decode(message)[1])}

    def _connect(self, socket: str) -> grpc.Channel:
        return grpc.insecure_channel(f"unix:{self._host.path(socket)}", [("grpc.use_local_subchannel_pool", 1)])

    def _ask_for_info(self) -> bytes | None:
        with self._connect(self._registration) as channel:
            try:
                return bytes(channel.unary_unary("/pluginregistration.Registration/GetInfo")(b""))
            except grpc.RpcError:
                return None


class Rig:
    """A node of its own name. `daemon` and `kubelet` are of the driver that was started last."""

    def __init__(self, plane: ControlPlane, host: Host, name: str = "") -> None:
        self.plane = plane
        self.host = host
        self.name = name or f"node-{uuid.uuid4().hex[:8]}"
        self.api = ApiProxy(plane, host)
        self.node_uid = plane.request("POST", "/api/v1/nodes", {"metadata": {"name": self.name}})["metadata"]["uid"]
        host.path(REGISTRY).mkdir(parents=True)
        host.write(KUBECONFIG, self.api.kubeconfig)
        self.configure()

    def replace(self, path: str, text: str) -> None:
        """The driver never sees half of it."""
        self.host.write(path + ".new", text).rename(self.host.path(path))

    def configure(self, pools: str = "", api: str = dra.USE_DRA) -> None:
        self.replace(SETTINGS, api + pools)

    def count_errors(self, address: str, count: int) -> None:
        self.replace(f"/sys/bus/pci/devices/{address}/ras/umc_err_count", f"ue: {count}\nce: 0\n")

    def spawn(self, *flags: str, pulse: int = 1) -> Daemon:
        self.daemon = self.host.spawn("rocport-dra", f"--node-name={self.name}", f"--pulse={pulse}",
                                      "--listen=127.0.0.1:0", *flags)
        return self.daemon

    def start(self, socket: str = f"{DRIVER}-reg.sock", pulse: int = 1) -> Connection:
        self.spawn(pulse=pulse)
        self.kubelet = Connection(self.host, socket)
        return self.kubelet

    def readiness(self) -> tuple[int, str]:
        self.daemon.wait_for_log("/healthz")
        address, = re.findall(r"http://\S+/healthz", self.daemon.log())
        try:
            with self.host.network(), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as got:
                return got.status, got.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def wait_for_readiness(self, status: int, words: str) -> None:
        wait_for(lambda: (now := self.readiness())[0] == status and words in now[1], f"{status} with {words!r}")

    def slices(self) -> list[Object]:
        return dra.slices(self.plane, self.name)

    def devices(self) -> dict[str, Object]:
        return dra.devices(self.plane, self.name)

    def offers(self, *gpus: str) -> dict[str, Object]:
        return dra.wait_for_devices(self.plane, self.name, gpus)

    def result(self, gpu: str, **more: object) -> Object:
        return {"request": "gpu", "driver": DRIVER, "pool": self.name, "device": dra.device_name(gpu), **more}

    def share(self, gpu: str, **consumed: str) -> Object:
        return self.result(gpu, shareID=str(uuid.uuid4()), consumedCapacity=consumed)

    def claim(self, *results: str | Object, config: Sequence[Object] = (), pod_uid: str = "",
              namespace: str = "default") -> Claim:
        """One that is allocated. A GPU's stable name stands for a plain result."""
        given = [self.result(each) if isinstance(each, str) else each for each in results]
        requests = [dra.request(name) for name in sorted({each["request"] for each in given})]
        claim = Claim(self.plane, f"claim-{uuid.uuid4().hex[:8]}", namespace, requests=requests)
        claim.allocate(given, [{"source": "FromClaim", **each} for each in config],
                       {pod_uid or str(uuid.uuid4()): "pod"})
        return claim

    def cdi_edits(self, name: str) -> Object | None:
        """Of a qualified name, as an engine would find it now."""
        specs = [json.loads(path.read_text()) for path in self.host.path("/run/cdi").glob("*.json")]
        return next((device["containerEdits"] for spec in specs for device in spec["devices"]
                     if f"{spec['kind']}={device['name']}" == name), None)
