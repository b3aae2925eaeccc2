"""A Kubernetes node in a guest, where pods have real limits on processors and memory."""

from lab.control_plane import ControlPlane
from lab.guest import PATIENCE, Guest
from lab.node import Node

# A guest that forwards this port answers `kubectl logs` and `kubectl exec`.
KUBELET_PORT = 10250
_KUBELET = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0", "nodeStatusUpdateFrequency": "4s",
            "runtimeRequestTimeout": f"{PATIENCE}s"}
_NETWORK = {"type": "ptp", "ipMasq": True,
            "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}


class GuestNode(Node):
    """`guest` runs in the control plane's test host."""

    def __init__(self, plane: ControlPlane, guest: Guest) -> None:
        plane.patience = PATIENCE
        super().__init__(plane, "guest", "127.0.0.1", guest, guest.host, _KUBELET, _NETWORK)
