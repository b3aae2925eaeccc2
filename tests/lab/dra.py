"""ResourceClaims, and a real kubelet's node whose GPUs rocport-dra offers."""

from collections.abc import Mapping, Sequence
from typing import Any

from lab.bundles import SETTINGS
from lab.control_plane import ControlPlane
from lab.host import wait_for
from lab.node import KUBECONFIG, Node
from lab.pods import Pod, container
from lab.units import install_our_units

DRIVER = "gpu.amd.com"
API = "/apis/resource.k8s.io/v1"
USE_DRA = 'kubernetes = "dra"\n'
# For the API server, the scheduler and the controller manager of Kubernetes 1.34.
ALPHA_GATES = "--feature-gates=DRADeviceTaints=true,DRAExtendedResource=true,DRAConsumableCapacity=true"
# For the API server. With taints the scheduler waits for ever unless it can list their rules.
ALPHA_API = "--runtime-config=resource.k8s.io/v1alpha3=true"
# A kubelet tries a claim again only at its next sync, by default after a minute. Its own first try can fail, since the
# API server may let it read the claim a moment after it has heard of the pod.
RETRY_INTERVAL = "2s"

Object = dict[str, Any]


def device_name(gpu: str) -> str:
    return gpu.replace(".", "-")


def slices(plane: ControlPlane, node: str) -> list[Object]:
    return list(plane.request("GET", f"{API}/resourceslices?fieldSelector=spec.nodeName={node}")["items"])


def devices(plane: ControlPlane, node: str) -> dict[str, Object]:
    """By name, in the order of the slices."""
    return {device["name"]: device for each in slices(plane, node) for device in each["spec"]["devices"]}


def wait_for_devices(plane: ControlPlane, node: str, gpus: Sequence[str]) -> dict[str, Object]:
    """`gpus` are stable names."""
    found: dict[str, Object] = {}

    def published() -> bool:
        nonlocal found
        found = devices(plane, node)
        return list(found) == [device_name(gpu) for gpu in gpus]

    try:
        wait_for(published, f"{node} to offer {gpus}", plane.patience)
    except TimeoutError as error:
        raise TimeoutError(f"{error}: it offers {list(found)}") from None
    return found


def add_device_class(plane: ControlPlane, name: str = DRIVER, **spec: Any) -> None:
    plane.request("POST", f"{API}/deviceclasses", {"metadata": {"name": name}, "spec": {
        "selectors": [{"cel": {"expression": f"device.driver == '{DRIVER}'"}}], **spec}}, may_exist=True)


def request(name: str = "gpu", where: str = "", **fields: object) -> Object:
    """`where` is CEL, in which GPU stands for our attributes."""
    selectors = [{"cel": {"expression": where.replace("GPU", f"device.attributes['{DRIVER}']")}}] if where else []
    return {"name": name, "exactly": {"deviceClassName": DRIVER, "selectors": selectors, **fields}}


def parameters(values: object, **more: object) -> Object:
    """An entry of a claim's or a class's `config`."""
    return {"opaque": {"driver": DRIVER, "parameters": values}, **more}


class Claim:
    """For one GPU, unless `devices` has other `requests`."""

    def __init__(self, plane: ControlPlane, name: str, namespace: str = "default", **devices: Any) -> None:
        self.name = name
        self.namespace = namespace
        self._plane = plane
        self.path = f"{API}/namespaces/{namespace}/resourceclaims/{name}"
        self.uid: str = plane.request("POST", self.path.rpartition("/")[0], {
            "metadata": {"name": name}, "spec": {"devices": {"requests": [request()], **devices}}})["metadata"]["uid"]

    def results(self) -> list[Object]:
        return list(self._plane.request("GET", self.path)["status"]["allocation"]["devices"]["results"])

    def pod(self, name: str = "", main: Mapping[str, Any] | None = None, **spec: Any) -> Pod:
        """A pod whose one container uses the claim. `main` adds to that container."""
        return Pod(self._plane, name or self.name,
                   container(resources={"claims": [{"name": "gpu"}]}, **(main or {})), namespace=self.namespace,
                   resourceClaims=[{"name": "gpu", "resourceClaimName": self.name}], **spec)

    def allocate(self, results: Sequence[Object], config: Sequence[Object] = (),
                 pods: Mapping[str, str] | None = None) -> None:
        """In the scheduler's place. `pods` are names by UID."""
        users = [{"resource": "pods", "name": name, "uid": uid} for uid, name in (pods or {}).items()]
        self._plane.request("PATCH", f"{self.path}/status", {"status": {
            "allocation": {"devices": {"results": results, "config": config}}, "reservedFor": users}})

    def delete(self) -> None:
        self._plane.request("DELETE", self.path)


def serve_claims(node: Node, settings: str = "") -> None:
    """Starts the node, with the build's driver, plugin and agent as services. The scheduler hands out claims, and the
    controller "resource-claim-controller" frees them."""
    add_device_class(node.plane, extendedResourceName="amd.com/gpu")
    install_our_units(node.system)
    node.configure_kubelet(syncFrequency=RETRY_INTERVAL)
    node.system.write(SETTINGS, USE_DRA + settings)
    node.system.write("/etc/default/rocport-plugin", "OPTIONS=--pulse=1\n")
    node.system.write("/etc/default/rocport-dra", f"OPTIONS=--pulse=1 --kubeconfig={KUBECONFIG}\n")
    node.system.write("/etc/default/rocport-agent", f"OPTIONS=--kubeconfig={KUBECONFIG}\n")
    node.system.sh("rocport configure containerd; systemctl enable --now rocport-dra rocport-plugin rocport-agent")
    node.start()
