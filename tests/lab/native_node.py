"""A Kubernetes node in a sealed test host of its own, joined to the control plane's by a veth pair.

Its cgroup has no controller, so of a pod's limits only the device rules apply.
"""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from lab.certificates import PLANE_ADDRESS
from lab.control_plane import KUBERNETES, NEWEST, ControlPlane, kubernetes_folder
from lab.host import ENVIRONMENT
from lab.machine import Machine
from lab.node import Node
from lab.seal import require_seal
from lab.systemd_host import SystemdHost

_KUBELET = {
    # With pod cgroups the kubelet starts once, and dies on a missing cpu.weight when it is restarted.
    "cgroupsPerQOS": False, "enforceNodeAllocatable": [],
    # It then exits, rather than writes, if a sysctl is not as it wants.
    "protectKernelDefaults": True,
    "featureGates": {"KubeletInUserNamespace": True}, "failSwapOn": False, "resolvConf": "",
    "evictionHard": {"memory.available": "0%"}, "imageGCHighThresholdPercent": 100,
    "nodeStatusUpdateFrequency": "500ms"}
# Takes out the limits that need a controller, and names the pod's slice as a kubelet with pod cgroups would.
_RUNC = r"""#!/bin/sh
for word; do
  if [ "$previous" = --bundle ]; then
    pod=$(sed -nE 's/.*"io.kubernetes.cri.sandbox-uid":"([^"]*)".*/\1/; T; y/-/_/; p' "$word/config.json")
    sed -i -E -e 's/,"(memory|cpu|unified)":\{[^{}]*\}//g; s/,"hugepageLimits":\[[^]]*\]//' \
      -e "s#(\"cgroupsPath\":\")/k8s.io/#\1kubepods-pod$pod.slice:cri-containerd:#" "$word/config.json"
  fi
  previous=$word
done
exec /usr/sbin/runc "$@"
"""
_ENGINE_PROGRAMS = "/usr/bin/containerd /usr/bin/containerd-shim-runc-v2 /usr/bin/ctr /usr/sbin/runc"


class NativeNode(Node):
    """Node `number` is "node-NUMBER" at 10.0.2.(10 + number), and its pods are in 10.88.NUMBER.0/24."""

    system: SystemdHost

    def __init__(self, plane: ControlPlane, number: int = 1, machine: Machine | None = None, version: str = NEWEST,
                 binds: Mapping[str, Path] | None = None) -> None:
        name, address, pods = f"node-{number}", f"10.0.2.{10 + number}", f"10.88.{number}.0/24"
        host = SystemdHost(name=name, machine=machine, binds={KUBERNETES: kubernetes_folder(version), **(binds or {})})
        try:
            super().__init__(plane, name, address, host, host, _KUBELET, {
                "type": "ptp", "ipam": {"type": "host-local", "subnet": pods, "routes": [{"dst": "0.0.0.0/0"}]}})
            self._connect(address, pods)
            # The kubelet finds its address by its name.
            host.write("/etc/hosts", f"127.0.0.1 localhost\n{address} {name}\n")
            host.sh("mkdir -p /var/lib/kubelet; mount -t tmpfs kubelet /var/lib/kubelet")
            host.write("/usr/local/sbin/runc", _RUNC, 0o755)
        except BaseException:
            host.close()
            raise

    def __enter__(self) -> "NativeNode":
        return self

    def __exit__(self, *_: object) -> None:
        self.system.close()

    def start(self) -> None:
        require_seal(self.system)
        self._describe_processors()
        super().start()

    def take_engine_from(self, root: str) -> None:
        """Before the start: containerd and runc become those of another tree, which is bound at `root`."""
        self.system.sh(f'for program in {_ENGINE_PROGRAMS}; do ln -sf "{root}$program" "$program"; done')

    def _connect(self, address: str, pods: str) -> None:
        plane = self.plane.host
        # By descriptor, since the node's pid means nothing in the control plane's test host.
        with open(f"/proc/{self.system.pid}/ns/net") as network:
            subprocess.run(plane.command("ip", "link", "add", self.name, "type", "veth", "peer", "name", "eth0",
                                         "netns", "/proc/self/fd/0"), stdin=network, check=True, env=ENVIRONMENT)
        plane.sh(f"""echo 1 >/proc/sys/net/ipv4/ip_forward
                     ip address add {PLANE_ADDRESS} peer {address} dev {self.name}
                     ip link set {self.name} up; ip route add {pods} via {address}""")
        self.system.sh(f"""ip address add {address} peer {PLANE_ADDRESS} dev eth0
                           ip link set eth0 up; ip route add default via {PLANE_ADDRESS}""")

    def _describe_processors(self) -> None:
        """What the kubelet reads beyond the simulated machine: one processor on each NUMA node."""
        host, count = self.system, self.system.machine.cpu_nodes
        host.write("/sys/devices/system/cpu/online", f"0-{count - 1}\n")
        for n in range(count):
            node = f"/sys/devices/system/node/node{n}"
            host.write(f"{node}/meminfo", f"Node {n} MemTotal: {host.machine.memory // count >> 10} kB\n")
            host.write(f"{node}/distance", " ".join("10" if m == n else "20" for m in range(count)) + "\n")
            for folder in f"{node}/cpu{n}", f"/sys/devices/system/cpu/cpu{n}":
                host.write(f"{folder}/topology/core_id", "0\n")
                host.write(f"{folder}/topology/physical_package_id", f"{n}\n")
        for folder in "/sys/block", "/sys/class/net":
            host.path(folder).mkdir(parents=True, exist_ok=True)
