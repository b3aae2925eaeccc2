"""A Kubernetes node: containerd and the kubelet as systemd services, joined to a control plane."""

import json
import os
import subprocess
from collections.abc import Mapping
from typing import Any

from lab.certificates import PLANE_ADDRESS
from lab.control_plane import KUBERNETES, ControlPlane
from lab.host import Host, wait_for
from lab.images import IMAGE, busybox, image_archive
from lab.units import System

KUBECONFIG = "/etc/kubernetes/kubelet.conf"
CONTAINERD_CONFIG = "/etc/containerd/config.toml"

_CONTAINERD = f"""\
version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{KUBERNETES}/lib/cni"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = true
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "cgroupDriver": "systemd",
    # Only the test hosts' own network leads to its port.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "makeIPTablesUtilChains": False, "localStorageCapacityIsolation": False}
_KUBELET_UNIT = f"""\
[Unit]
Wants=containerd.service
After=containerd.service
StartLimitIntervalSec=0

[Service]
ExecStart={KUBERNETES}/bin/kubelet --config=/etc/kubernetes/kubelet.json --kubeconfig={KUBECONFIG} \\
  --housekeeping-interval=1m
Environment=GOGC=400

[Install]
WantedBy=multi-user.target
"""


class Node:
    """Configured but not started, so that a test can first change containerd's settings or add services.

    `system` runs the services, and sees the /lab of `host`. `kubelet` adds to the kubelet's configuration, and
    `network` is its one CNI plugin. Pods come from IMAGE, or from an image that was imported.
    """

    def __init__(self, plane: ControlPlane, name: str, address: str, system: System, host: Host,
                 kubelet: Mapping[str, object], network: Mapping[str, object]) -> None:
        self.plane = plane
        self.name = name
        self.system = system
        self.host = host
        system.write(CONTAINERD_CONFIG, _CONTAINERD)
        system.sh("rm -f /etc/cni/net.d/*")  # Podman's list would come first.
        system.write("/etc/cni/net.d/lab.conflist",
                     json.dumps({"cniVersion": "1.0.0", "name": "lab", "plugins": [network]}))
        self._kubelet: dict[str, Any] = {**_KUBELET, **kubelet}
        self.configure_kubelet()
        system.write("/etc/systemd/system/kubelet.service", _KUBELET_UNIT)
        user = plane.certificate_user(f"system:node:{name}", "system:nodes")
        system.write(KUBECONFIG, plane.kubeconfig(user, PLANE_ADDRESS), 0o600)
        with plane.host.path("/etc/hosts").open("a") as hosts:
            hosts.write(f"{address} {name}\n")

    def start(self) -> None:
        """Returns once the node is ready. The kubelet also starts after a reboot."""
        self.system.run("systemctl", "start", "containerd")
        self.import_image(busybox(self.host))
        self.system.run("systemctl", "enable", "--now", "kubelet")
        wait_for(self.ready, f"{self.name} to be ready", self.plane.patience)

    def configure_kubelet(self, *gates: str, **fields: object) -> None:
        """Turns feature gates on and sets fields, for the kubelet's next start."""
        self._kubelet |= {**fields, "featureGates": self._kubelet.get("featureGates", {}) | dict.fromkeys(gates, True)}
        self.system.write("/etc/kubernetes/kubelet.json", json.dumps(self._kubelet))

    def turn_cdi_on(self) -> None:
        """As an operator does by hand on a node with no package."""
        self.system.sh(f"sed -i '/^sandbox_image/a enable_cdi = true' {CONTAINERD_CONFIG}; "
                       "systemctl try-restart containerd")

    def import_archive(self, archive: str) -> None:
        self.system.run("ctr", "--namespace=k8s.io", "images", "import", archive)

    def import_image(self, folder: str) -> str:
        """Makes an image of a folder of the test host, and returns its name."""
        name = f"localhost/{os.path.basename(folder)}:latest"
        archive = f"/lab/archives/{os.path.basename(folder)}.tar"
        layer = subprocess.check_output(self.host.command("tar", "-C", folder, "-c", "."))
        self.host.write(archive, image_archive(name, layer))
        self.import_archive(archive)
        return name

    def object(self) -> Mapping[str, Any]:
        """The Node as the API server has it; empty before it registers."""
        found = self.plane.request("GET", f"/api/v1/nodes?fieldSelector=metadata.name={self.name}")["items"]
        return next(iter(found), {})

    def ready(self) -> bool:
        conditions = self.object().get("status", {}).get("conditions", [])
        return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)

    def allocatable(self, resource: str) -> int:
        return int(self.object()["status"]["allocatable"].get(resource, 0))

    def wait_for_allocatable(self, resource: str, count: int) -> None:
        wait_for(lambda: self.allocatable(resource) == count, f"{self.name} to offer {count} of {resource}",
                 self.plane.patience)
