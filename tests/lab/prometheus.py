"""Debian's Prometheus and promtool, unpacked rather than installed, so that no service starts on this machine."""

import json
import re
import subprocess
import tempfile
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from lab import conda
from lab.agent import http_get
from lab.host import REPOSITORY, Host, wait_for
from lab.trees import cached

PORT = 9090


def programs() -> Path:
    """The folder that holds both."""
    def unpack(target: Path) -> None:
        with tempfile.TemporaryDirectory() as downloads:
            subprocess.run(["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", "prometheus", *promtool],
                           cwd=downloads, check=True)
            for package in Path(downloads).iterdir():
                subprocess.run(["dpkg-deb", "--extract", package, target], check=True)

    # From Debian 13 on it is a package of its own.
    known = subprocess.run(["apt-cache", "pkgnames", "promtool"], capture_output=True, text=True).stdout.split()
    promtool = [name for name in known if name == "promtool"]
    return cached("prometheus", f"prometheus {promtool}", unpack) / "usr/bin"


def programs_with_discovery() -> Path:
    """The same from conda-forge, since Debian's cannot find its targets in Kubernetes."""
    return conda.environment("prometheus-upstream", "prometheus") / "bin"


def documented_job(discovery: str) -> dict[str, Any]:
    """The scrape configuration of the manual that has that key, such as "static_configs"."""
    manual = (REPOSITORY / "docs/how-to/scrape-metrics.md").read_text()
    blocks = re.findall("```yaml\n(scrape_configs.*?)```", manual, re.DOTALL)
    (found,) = (job for block in blocks for job in yaml.safe_load(block)["scrape_configs"] if discovery in job)
    return dict(found)


def operator_job(monitor: Mapping[str, Any]) -> dict[str, Any]:
    """What the Prometheus Operator makes of a ServiceMonitor, as far as ours goes."""
    def rule(source: str, **more: str) -> dict[str, Any]:
        return {"source_labels": [f"__meta_kubernetes_{source}"], **more}

    spec = monitor["spec"]
    (endpoint,) = spec["endpoints"]
    return {
        "job_name": f"serviceMonitor/{monitor['metadata']['name']}", "honor_labels": endpoint["honorLabels"],
        "scrape_interval": endpoint["interval"],
        "kubernetes_sd_configs": [{"role": "endpoints",
                                   "namespaces": {"names": spec["namespaceSelector"]["matchNames"]}}],
        "relabel_configs": [
            *(rule("service_label_" + re.sub(r"\W", "_", key), action="keep", regex=value)
              for key, value in spec["selector"]["matchLabels"].items()),
            rule("endpoint_port_name", action="keep", regex=endpoint["port"]),
            *(rule(source, target_label=label) for label, source in {
                "namespace": "namespace", "service": "service_name", "job": "service_name", "pod": "pod_name",
                "container": "pod_container_name"}.items()),
            *({re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in each.items()}
              for each in endpoint["relabelings"])]}


def dashboard_queries(dashboard: Mapping[str, Any], node: str) -> Iterator[str]:
    """As Grafana sends them once that node is chosen."""
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            yield re.sub(r"\$__\w+", "1m", target["expr"].replace("$node", node))


class Prometheus:
    """Runs scrape jobs in a test host that has programs() at /lab/prometheus. Its own intervals are the defaults."""

    def __init__(self, host: Host, jobs: Sequence[Mapping[str, Any]], rule_files: Sequence[str] = ()) -> None:
        self._host = host
        host.write("/etc/prometheus.yml", json.dumps({"rule_files": rule_files, "scrape_configs": jobs}))
        host.spawn("/lab/prometheus/prometheus", "--config.file=/etc/prometheus.yml", "--storage.tsdb.path=/tmp/tsdb",
                   f"--web.listen-address=127.0.0.1:{PORT}").wait_for_log("Server is ready")

    def query(self, expression: str) -> list[Any]:
        """The series that the expression gives now."""
        answer = http_get(self._host, PORT, "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        return list(json.loads(answer)["data"]["result"])

    def wait_for_data(self, expression: str) -> list[Any]:
        return wait_for(lambda: self.query(expression), f"data from {expression}")
