"""A cluster as a newcomer has one: a single node with ROCm, kubectl and Helm, and nothing of rocport's."""

import contextlib
from collections.abc import Iterator

from lab import examples, packages, rocm
from lab.certificates import PLANE_ADDRESS
from lab.chart import CONTROLLERS
from lab.control_plane import ADMIN_KUBECONFIG, KUBERNETES, ControlPlane, kubernetes_host
from lab.docker_host import add_sudo_and_simulated_sysfs
from lab.dra import RETRY_INTERVAL
from lab.host import BIN
from lab.machine import Machine
from lab.native_node import NativeNode


@contextlib.contextmanager
def first_cluster(*controllers: str, machine: Machine | None = None) -> Iterator[NativeNode]:
    """The node has the image debian:13, and the release's artifacts in /lab/dist. Its root is the cluster's admin."""
    with kubernetes_host() as host:
        plane = ControlPlane(host)
        plane.serve_kubernetes_service()
        plane.start_scheduler()
        plane.start_controllers(*CONTROLLERS, *controllers)
        with NativeNode(plane, machine=machine, binds={"/lab/dist": packages.folder()}) as node:
            node.host.sh(f"umount {BIN}; ln -s {KUBERNETES}/bin/kubectl {KUBERNETES}/bin/helm {BIN}")
            admin = plane.certificate_user("admin", "system:masters")
            node.host.write(ADMIN_KUBECONFIG, plane.kubeconfig(admin, PLANE_ADDRESS), 0o600)
            add_sudo_and_simulated_sysfs(node.host)
            rocm.install(node.host)
            node.turn_cdi_on()
            node.configure_kubelet(syncFrequency=RETRY_INTERVAL)
            node.start()
            node.import_archive(examples.debian(node.host))
            yield node
