"""A real Kubernetes control plane in a test host."""

import base64
import contextlib
import http.client
import json
import os
import secrets
import ssl
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lab import conda
from lab.certificates import PLANE_ADDRESS, SERVICE_ADDRESS, Authority
from lab.host import Daemon, Host, Result, wait_for

KUBERNETES = "/lab/kubernetes"
# The oldest is the first that the manual and the chart admit.
OLDEST, NEWEST = "1.29", "1.34"
PORT = 6443
ADMIN_KUBECONFIG = "/root/.kube/config"
_STATE = "/run/control-plane"


def kubernetes_folder(version: str = NEWEST) -> Path:
    """Has bin/ with etcd, helm, kubectl, kubelet and the kube-* servers, and lib/cni/."""
    if version == NEWEST and (named := os.environ.get("ROCPORT_KUBERNETES")):
        return Path(named).resolve()
    return conda.environment("kubernetes", f"kubernetes-server={version} kubernetes-node={version} "
                                           f"kubernetes-client={version} etcd cni-plugins kubernetes-helm")


def kubernetes_host(version: str = NEWEST) -> Host:
    """A test host with Kubernetes' programs in KUBERNETES/bin."""
    return Host(binds={KUBERNETES: kubernetes_folder(version)})


class ControlPlane:
    """etcd and the API server, with the Node and RBAC authorizers, in a kubernetes_host(). They end with the host.

    Node objects need no kubelet, and pods no service account.
    """

    def __init__(self, host: Host, *api_server_flags: str) -> None:
        self.host = host
        # In seconds, for whatever waits for a node.
        self.patience = 120
        host.run("ip", "address", "add", f"{PLANE_ADDRESS}/32", "dev", "lo")
        self.authority = Authority(host, f"{_STATE}/pki")
        self._token = secrets.token_hex()
        self._tls = ssl.create_default_context(cafile=host.path(self.authority.certificate))
        host.write(f"{_STATE}/tokens.csv", f"{self._token},admin,admin,system:masters\n")
        host.write(ADMIN_KUBECONFIG, self.kubeconfig({"token": self._token}))
        certificate, key = self.authority.issue("api-server")
        self.etcd = self._start("etcd", f"--data-dir={_STATE}/etcd", "--unsafe-no-fsync", "--log-level=warn")
        self.api_server = self._start(
            "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--bind-address=0.0.0.0",
            f"--secure-port={PORT}", f"--advertise-address={PLANE_ADDRESS}", "--endpoint-reconciler-type=none",
            f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}",
            f"--client-ca-file={self.authority.certificate}", f"--token-auth-file={_STATE}/tokens.csv",
            "--authorization-mode=Node,RBAC", "--service-account-issuer=lab",
            f"--service-account-key-file={certificate}", f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.96.0.0/24", "--allow-privileged",
            "--enable-admission-plugins=NodeRestriction",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition", *api_server_flags)
        wait_for(self._ready, "the API server", 300)

    def start_scheduler(self, configuration: Mapping[str, Any] | None = None, *flags: str) -> Daemon:
        """`configuration` holds fields of a KubeSchedulerConfiguration."""
        self.host.write(f"{_STATE}/scheduler.json", json.dumps({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            **(configuration or {}), "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": ADMIN_KUBECONFIG, "qps": 5000, "burst": 5000}}))
        return self._start("kube-scheduler", f"--config={_STATE}/scheduler.json", "--secure-port=0", *flags)

    def start_controllers(self, *names: str) -> Daemon:
        """Runs those controllers of kube-controller-manager, such as "daemonset"."""
        return self._start("kube-controller-manager", f"--kubeconfig={ADMIN_KUBECONFIG}", "--leader-elect=false",
                           "--secure-port=0", f"--controllers={','.join(names)}",
                           f"--root-ca-file={self.authority.certificate}")

    def serve_kubernetes_service(self) -> None:
        """Does kube-proxy's work for that one Service, so that pods reach the API server with no setting."""
        self.host.run("ip", "address", "add", f"{SERVICE_ADDRESS}/32", "dev", "lo")
        self.host.spawn("systemd-socket-activate", f"--listen={SERVICE_ADDRESS}:443",
                        "/usr/lib/systemd/systemd-socket-proxyd", f"127.0.0.1:{PORT}").wait_for_log("Listening on")

    def kubeconfig(self, user: Mapping[str, str], address: str = "127.0.0.1") -> str:
        """The text of a kubeconfig with that `user` entry. From a node, the address is PLANE_ADDRESS."""
        cluster = {"server": f"https://{address}:{PORT}",
                   "certificate-authority-data": self._encoded(self.authority.certificate)}
        return json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "lab",
                           "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
                           "clusters": [{"name": "lab", "cluster": cluster}],
                           "users": [{"name": "lab", "user": user}]})

    def certificate_user(self, name: str, group: str) -> dict[str, str]:
        """A kubelet is "system:node:NAME" in "system:nodes"; "system:masters" may do anything."""
        certificate, key = self.authority.issue(name, group)
        return {"client-certificate-data": self._encoded(certificate), "client-key-data": self._encoded(key)}

    def service_account_user(self, namespace: str, name: str) -> dict[str, str]:
        return {"token": self.kubectl("create", "token", "--namespace", namespace, name).stdout.strip()}

    def kubectl(self, *arguments: str, stdin: str = "", check: bool = True) -> Result:
        return self.host.run(f"{KUBERNETES}/bin/kubectl", *arguments, stdin=stdin, check=check)

    def request(self, method: str, path: str, body: object = None, may_exist: bool = False) -> Any:
        """The answer to one request as the administrator, at a fraction of kubectl's cost. PATCH is a merge patch."""
        status, answer = self._exchange(method, path, body)
        if status >= 300 and not (may_exist and status == http.client.CONFLICT):
            raise RuntimeError(f"{method} {path} gave {status}: {answer.decode()}")
        return json.loads(answer)

    @contextlib.contextmanager
    def exchange(self, method: str, path: str, body: object = None) -> Iterator[http.client.HTTPResponse]:
        """The same with any status, and with the answer still to be read."""
        connection = http.client.HTTPSConnection("127.0.0.1", PORT, context=self._tls, timeout=120)
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            with self.host.network():
                connection.connect()
            connection.request(method, path, None if body is None else json.dumps(body).encode(),
                               {"Authorization": f"Bearer {self._token}", "Content-Type": kind})
            yield connection.getresponse()
        finally:
            connection.close()

    def _exchange(self, method: str, path: str, body: object = None) -> tuple[int, bytes]:
        with self.exchange(method, path, body) as response:
            return response.status, response.read()

    def _ready(self) -> bool:
        for daemon in self.etcd, self.api_server:
            if not daemon.running():
                raise RuntimeError(f"the control plane did not start:\n{daemon.log()}")
        try:
            return all(self._exchange("GET", path)[0] == 200 for path in ("/readyz", "/api/v1/namespaces/default"))
        except OSError:
            return False

    def _start(self, program: str, *flags: str) -> Daemon:
        return self.host.spawn(f"{KUBERNETES}/bin/{program}", *flags)

    def _encoded(self, file: str) -> str:
        return base64.b64encode(self.host.path(file).read_bytes()).decode()
