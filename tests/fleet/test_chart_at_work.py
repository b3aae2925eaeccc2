"""The chart's pods under a real Prometheus, and while they are replaced. The tests run in order."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import packages, prometheus
from lab.agent import SENSORS
from lab.chart import CONTROLLERS, REACH_API_SERVER, Chart
from lab.control_plane import ADMIN_KUBECONFIG, KUBERNETES, ControlPlane, kubernetes_folder
from lab.gpu_node import GPU
from lab.host import Host, wait_for
from lab.machine import Card, Machine
from lab.native_node import NativeNode
from lab.pods import Pod, container
from lab.sharing import PODS, RESOURCE as SHARE

VALUES = {"node": {"settings": '[[pool]]\ngpus = "1"\nshare = "memory"\n'}, **REACH_API_SERVER,
          **{name: {"enabled": True} for name in ("serviceMonitor", "prometheusRule", "dashboard")}}


@pytest.fixture(scope="module")
def node():
    machine = Machine([Card("0000:3d:00.0", files=SENSORS), Card("0000:da:00.0", 1, vram=192 << 30, files=SENSORS)])
    binds = {KUBERNETES: kubernetes_folder(), "/lab/prometheus": prometheus.programs_with_discovery()}
    with Host(binds=binds) as host:
        plane = ControlPlane(host)
        with NativeNode(plane, machine=machine, binds={"/lab/image": packages.image().parent}) as node:
            node.turn_cdi_on()
            # The default, on which the scheduler's lag depends.
            node.configure_kubelet(nodeStatusUpdateFrequency="10s")
            node.start()
            node.import_archive(f"/lab/image/{packages.image().name}")
            plane.start_scheduler()
            plane.start_controllers(*CONTROLLERS, "endpoint")
            yield node


@pytest.fixture(scope="module")
def chart(node):
    chart = Chart(node.plane)
    chart.define_operator_kinds()
    chart.install(VALUES, wait=True)
    return chart


@pytest.fixture(scope="module")
def trainer(chart):
    return Pod(chart.plane, "trainer", container({GPU: 1})).running()


@pytest.fixture(scope="module")
def server(chart):
    """Scrapes by the ServiceMonitor, and as the job "manual" by the manual's configuration. No interval is changed."""
    (monitor,), (rules,) = (chart.objects(VALUES, kind) for kind in ("ServiceMonitor", "PrometheusRule"))
    jobs = [prometheus.operator_job(monitor),
            prometheus.documented_job("kubernetes_sd_configs") | {"job_name": "manual"}]
    for job in jobs:
        job["kubernetes_sd_configs"][0]["kubeconfig_file"] = ADMIN_KUBECONFIG
    chart.plane.host.write("/etc/rules.yml", json.dumps(rules["spec"]))
    return prometheus.Prometheus(chart.plane.host, jobs, ["/etc/rules.yml"])


@pytest.mark.parametrize("job", ["rocport", "manual"])
def test_series_name_the_node_and_the_tenant_and_never_the_agents_pod(server, trainer, job):
    server.wait_for_data(f'rocport_gpu_busy_ratio{{job="{job}", pod="{trainer.name}"}}')
    assert {tuple(map(each["metric"].get, ("node", "instance", "namespace", "pod", "container")))
            for each in server.query(f'{{job="{job}"}}')} == {
        ("node-1", "node-1", "default", "trainer", "main"), ("node-1", "node-1", None, None, None)}
    assert [each["value"][1] for each in server.query(f'up{{job="{job}"}}')] == ["1"]


@pytest.mark.usefixtures("trainer")
def test_every_query_of_the_rendered_dashboard_has_data_for_the_chosen_node_alone(chart, server):
    (dashboard,) = (json.loads(each["data"]["rocport.json"]) for each in chart.objects(VALUES, "ConfigMap")
                    if "grafana_dashboard" in each["metadata"]["labels"])
    # Two jobs scrape the one agent here, and a join would find each series twice.
    for query in prometheus.dashboard_queries(dashboard, 'node-1", job="rocport'):
        server.wait_for_data(query)
    assert not any(map(server.query, prometheus.dashboard_queries(dashboard, "node-2")))


def test_errors_under_a_running_pod_fire_an_alert_within_a_minute(node, server, trainer):
    assert server.query("ALERTS") == []
    node.host.write("/sys/bus/pci/devices/0000:3d:00.0/ras/umc_err_count", "ue: 2\nce: 7\n")
    (alert,) = server.wait_for_data('ALERTS{job="rocport", alertstate="firing"}')
    assert [alert["metric"][label] for label in ("alertname", "node", "gpu", "reason")] == [
        "GpuUnhealthy", "node-1", "pci-0000-3d-00.0", "uncorrectable_errors"]
    assert trainer.status()["phase"] == "Running"
    node.plane.kubectl("exec", "--namespace=rocport", "daemonset/rocport-node", "--container=agent", "--", "rocport",
                       "health", "accept", "0")
    node.wait_for_allocatable(GPU, 1)
    wait_for(lambda: not server.query("ALERTS"), "the alert to end")


def outcomes_of_arrivals(plane, prefix, work):
    """Why each of the pods that arrive during `work`, one a second, failed; None for one that succeeded."""
    done = threading.Event()

    def arrive():
        for number in itertools.count():
            Pod(plane, f"{prefix}-{number}", container({SHARE: 1}, command=["true"]), labels={"run": prefix})
            if done.wait(1):
                return

    def ended():
        statuses = [each["status"] for each in plane.request("GET", f"{PODS}?labelSelector=run={prefix}")["items"]]
        return all(each["phase"] in ("Succeeded", "Failed") for each in statuses) and statuses

    with ThreadPoolExecutor() as pool:
        arrivals = pool.submit(arrive)
        try:
            work()
        finally:
            done.set()
        arrivals.result()
    return [each.get("reason", each["phase"]) if each["phase"] == "Failed" else None
            for each in wait_for(ended, "the pods to end", 300)]


def replace_pod(chart, mark):
    chart.upgrade({"node": {"settings": f"# {mark}\n{VALUES['node']['settings']}"}})
    chart.plane.kubectl("rollout", "status", "--namespace=rocport", "daemonset/rocport-node")


def test_no_pod_fails_in_an_upgrade_of_a_cordoned_node(node, chart, trainer):
    def upgrade():
        node.plane.kubectl("cordon", node.name)
        replace_pod(chart, "cordoned")
        node.plane.kubectl("uncordon", node.name)

    before = trainer.container_id()
    assert set(outcomes_of_arrivals(node.plane, "cordoned", upgrade)) == {None}
    assert (trainer.status()["phase"], trainer.container_id()) == ("Running", before)


def test_with_no_plugin_a_bound_pod_fails_and_a_later_one_waits_and_the_agent_is_missed(node, chart, server):
    plane = node.plane
    chart.upgrade({"node": {"nodeSelector": {"gpus": "elsewhere"}}})
    node.wait_for_allocatable(SHARE, 0)
    later = Pod(plane, "later", container({SHARE: 1}))
    assert f"Insufficient {SHARE}" in later.refusal()
    with pytest.raises(RuntimeError, match="UnexpectedAdmissionError|OutOfamd.com"):
        Pod(plane, "bound", container({SHARE: 1}), nodeName=node.name).running()
    wait_for(lambda: server.query('ALERTS{alertname="RocportAgentMissing", node="node-1"}'), "the alert", 300)
    plane.request("PATCH", f"/api/v1/nodes/{node.name}", {"metadata": {"labels": {"gpus": "elsewhere"}}})
    later.running()
