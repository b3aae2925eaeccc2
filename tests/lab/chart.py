"""Our chart, installed by the real Helm as the release "rocport" in the namespace "rocport"."""

import json
import shutil
from collections.abc import Mapping
from typing import Any

import yaml

from lab.certificates import PLANE_ADDRESS
from lab.control_plane import KUBERNETES, PORT, ControlPlane
from lab.host import REPOSITORY, Result

_CHART = "/lab/chart"
# Values for pods that really run: the lab has no proxy for Services.
REACH_API_SERVER = {"extraEnv": [{"name": "KUBERNETES_SERVICE_HOST", "value": PLANE_ADDRESS},
                                 {"name": "KUBERNETES_SERVICE_PORT", "value": str(PORT)}]}
# What makes its pods, and takes them away again.
CONTROLLERS = ("daemonset", "deployment", "replicaset", "endpointslice", "garbagecollector", "root-ca-cert-publisher")


class Chart:
    def __init__(self, plane: ControlPlane) -> None:
        self.plane = plane
        shutil.copytree(REPOSITORY / "deploy/helm/rocport", plane.host.path(_CHART))
        plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": "rocport"}})

    def helm(self, *arguments: str, stdin: str = "", check: bool = True) -> Result:
        return self.plane.host.run(f"{KUBERNETES}/bin/helm", "--namespace=rocport", *arguments, stdin=stdin,
                                   check=check, timeout=self.plane.patience + 60)

    def install(self, values: Mapping[str, object], wait: bool = False, release: str = "rocport") -> str:
        """Returns what Helm prints."""
        waiting = ["--wait", f"--timeout={self.plane.patience}s"] if wait else []
        return self.helm("install", release, _CHART, "--values=-", *waiting, stdin=json.dumps(values)).stdout

    def upgrade(self, values: Mapping[str, object], check: bool = True) -> Result:
        """Changes those values and keeps the others. It does not wait for pods."""
        return self.helm("upgrade", "rocport", _CHART, "--reuse-values", "--values=-", stdin=json.dumps(values),
                         check=check)

    def render(self, values: Mapping[str, object], *flags: str) -> Result:
        return self.helm("template", "rocport", _CHART, "--values=-", *flags, stdin=json.dumps(values), check=False)

    def objects(self, values: Mapping[str, object], kind: str, *flags: str) -> list[Any]:
        """Those of that kind that it renders."""
        rendered = self.helm("template", "rocport", _CHART, "--values=-", *flags, stdin=json.dumps(values)).stdout
        return [each for each in yaml.safe_load_all(rendered) if each and each["kind"] == kind]

    def define_operator_kinds(self) -> None:
        """ServiceMonitor and PrometheusRule, with no schema and no operator behind them."""
        for kind in "ServiceMonitor", "PrometheusRule":
            plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
            self.plane.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
                "metadata": {"name": f"{plural}.{group}"},
                "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                         "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {
                             "type": "object", "x-kubernetes-preserve-unknown-fields": True}}}]}})
        self.plane.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")

    def make_extender_secret(self) -> str:
        """Returns its name."""
        certificate, key = self.plane.authority.issue("extender")
        self.plane.kubectl("create", "secret", "generic", "extender-tls", "--namespace=rocport",
                           f"--from-file=tls.crt={certificate}", f"--from-file=tls.key={key}",
                           f"--from-file=ca.crt={self.plane.authority.certificate}")
        return "extender-tls"
