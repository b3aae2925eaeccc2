"""rocport-agent's metrics: sensors, tenants, the HTTP route, and a real Prometheus with our dashboard and alerts."""

import contextlib
import json
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest
import yaml

from lab import images, prometheus
from lab.agent import PORT, SENSORS, Agent, http_get, show_dump
from lab.bundles import SETTINGS
from lab.engines import Docker
from lab.faults import opens_hang, set_errors
from lab.host import REPOSITORY, wait_for
from lab.machine import GIB, Card, Machine, partitioned
from lab.pod_resources import Grant, PodResources, hold_memory, share, start_process

MONITORING = REPOSITORY / "deploy/monitoring"
FIRST, SECOND = "pci-0000-3d-00.0", "pci-0000-da-00.0"
CARD = "/sys/bus/pci/devices/0000:3d:00.0"
SHARE_SECOND = '[[pool]]\ngpus = "1"\nshare = "memory"\n'


@pytest.fixture
def host(new_host):
    return new_host(machine=Machine([Card("0000:3d:00.0", files=SENSORS), Card("0000:da:00.0", 1, files=SENSORS)]),
                    binds={"/lab/prometheus": prometheus.programs()})


def promtool(*arguments, stdin=""):
    result = subprocess.run([prometheus.programs() / "promtool", *arguments], input=stdin, text=True,
                            capture_output=True)
    assert result.returncode == 0, result.stdout + result.stderr


def sensor_series(metrics, gpu=FIRST):
    return {(sample.name, *sample.labels.values()) for sample in metrics.samples if sample.labels.get("gpu") == gpu}


def test_sensors_come_in_base_units(host):
    metrics = Agent(host).scrape()
    for name, labels, value in [
            ("busy_ratio", {}, 0.37), ("memory_busy_ratio", {}, 0.05), ("vram_size_bytes", {}, 16 * GIB),
            ("temperature_celsius", {"sensor": "junction"}, 61.5), ("temperature_celsius", {"sensor": "temp3"}, -4),
            ("temperature_critical_celsius", {"sensor": "junction"}, 110), ("power_watts", {}, 212.25),
            ("power_cap_watts", {}, 300), ("clock_hertz", {"clock": "sclk"}, 1.7e9), ("fan_speed_rpm", {}, 1200),
            ("voltage_volts", {"rail": "vddgfx"}, 0.8), ("pcie_transfers_per_second", {}, 2.5e9),
            ("pcie_max_transfers_per_second", {}, 16e9), ("pcie_lanes", {}, 8), ("pcie_replays_total", {}, 6),
            ("pcie_errors_total", {"severity": "correctable"}, 3), ("unreadable_sensors", {}, 0),
            ("ras_correctable_errors_total", {"block": "umc"}, 7),
            ("ras_correctable_errors_total", {"block": "gfx"}, 2),
            ("ras_uncorrectable_errors_total", {"block": "umc"}, 0)]:
        assert metrics.value(f"gpu_{name}", gpu=FIRST, **labels) == value, name


def test_sensors_agree_with_dumps(host, dumps):
    compared = 0
    for name, (sysfs, _) in dumps.items():
        for card in sysfs.glob("bus/pci/devices/*"):
            show_dump(host, sysfs)
            agent = Agent(host)
            metrics = agent.scrape()
            assert agent.daemon.stop() == 0
            promtool("check", "metrics", stdin=metrics.text)
            for pattern, metric, label, units in [
                    ("gpu_busy_percent", "busy_ratio", None, 100), ("mem_info_vram_used", "vram_used_bytes", None, 1),
                    ("mem_info_gtt_total", "gtt_size_bytes", None, 1), ("current_link_width", "pcie_lanes", None, 1),
                    ("hwmon/*/temp?_input", "temperature_celsius", "sensor", 1000),
                    ("hwmon/*/freq?_input", "clock_hertz", "clock", 1),
                    ("hwmon/*/fan1_input", "fan_speed_rpm", None, 1),
                    ("hwmon/*/in?_input", "voltage_volts", "rail", 1000),
                    ("hwmon/*/power1_average", "power_watts", None, 1e6)]:
                files = list(card.glob(pattern))
                assert len(metrics.select(f"gpu_{metric}")) == len(files), (name, metric)
                for file in files:
                    labels = {label: Path(str(file).replace("_input", "_label")).read_text().strip()} if label else {}
                    value = metrics.value(f"gpu_{metric}", pci_address=card.name, **labels)
                    assert value == pytest.approx(int(file.read_text()) / units), (name, file.name)
                    compared += 1
    assert compared > 0


def test_a_sleeping_card_is_asked_nothing_that_would_wake_it(host):
    host.write(f"{CARD}/power/runtime_status", "suspended\n")
    host.write(f"{CARD}/pcie_bw", "0 0 256\n")
    traced = host.spawn("strace", "-f", "-o", "/tmp/opened", "-e", "trace=open,openat", "rocport-agent")
    traced.wait_for_log("serving metrics")
    text = http_get(host, PORT, "/metrics")
    opened = host.path("/tmp/opened").read_text()
    assert f'rocport_gpu_suspended{{gpu="{FIRST}",pci_address="0000:3d:00.0"}} 1' in text
    assert f"{CARD}/mem_info_vram_used" in opened and "0000:da:00.0/hwmon/hwmon3/temp2_input" in opened
    assert not re.findall(rf"{CARD}/(?:hwmon|ras|\w+_busy|\w+_link|pcie_|gpu_metrics).*|/dev/kfd|/dev/dri/.*", opened)


def test_an_unreadable_file_costs_one_series(host):
    agent = Agent(host)
    whole = sensor_series(agent.scrape())
    host.write(f"{CARD}/gpu_busy_percent", "")
    host.write(f"{CARD}/current_link_speed", "Unknown\n")
    host.write(f"{CARD}/hwmon/hwmon3/fan1_input", "nan\n")
    host.sh(f"cd {CARD}/hwmon/hwmon3; rm power1_cap in0_input; mkdir power1_cap; mkfifo in0_input")
    metrics = agent.scrape()
    assert {series[0].removeprefix("rocport_gpu_") for series in whole - sensor_series(metrics)} == {
        "busy_ratio", "pcie_transfers_per_second", "fan_speed_rpm", "power_cap_watts", "voltage_volts"}
    assert metrics.value("gpu_unreadable_sensors", gpu=FIRST) == 5


def test_a_hanging_file_costs_one_series_and_one_thread(host):
    agent = Agent(host)
    whole = sensor_series(agent.scrape())
    with opens_hang([host.path(f"{CARD}/hwmon/hwmon3/power1_average")]):
        for _ in range(20):
            metrics = agent.scrape()
            assert whole - sensor_series(metrics) == {("rocport_gpu_power_watts", FIRST, "0000:3d:00.0")}
        assert len(os.listdir(f"/proc/{agent.daemon.pid}/task")) < 15
    agent.wait_for_value(212.25, "gpu_power_watts", gpu=FIRST)


def test_a_card_that_hangs_altogether_holds_up_nothing_else(host):
    agent = Agent(host)
    other = sensor_series(agent.scrape(), SECOND)
    with opens_hang([host.path(f"{CARD}/{name}") for name in SENSORS]):
        metrics = agent.scrape()
        assert metrics.value("gpu_busy_ratio", gpu=FIRST) is None
        assert sensor_series(metrics, SECOND) == other
        assert metrics.value("gpu_vram_size_bytes", gpu=FIRST) == 16 * GIB
        host.path("/run/cdi/rocport.json").unlink()
        agent.hurry()
        wait_for(host.path("/run/cdi/rocport.json").exists, "the spec")
        assert agent.daemon.stop() == 0


def test_the_link_is_that_of_the_slot_and_replays_are_not_read_from_a_silent_card(host):
    port = "/sys/devices/pci0000:3d"
    for name, text in {"vendor": "0x1002", "current_link_width": "4"}.items():
        host.write(f"{port}/{name}", text + "\n")
    host.write(f"{CARD}/power/runtime_status", "error\n")
    metrics = Agent(host).scrape()
    assert [metrics.value("gpu_pcie_lanes", gpu=gpu) for gpu in (FIRST, SECOND)] == [4, 8]
    assert [metrics.value("gpu_pcie_replays_total", gpu=gpu) for gpu in (FIRST, SECOND)] == [None, 6]


def test_health_has_a_reason_and_a_way_back(host):
    host.write(f"{CARD}/ras/umc_err_count", "ue: 2\nce: 7\n")
    agent = Agent(host)
    metrics = agent.scrape()
    assert metrics.value("gpu_healthy", gpu=FIRST, reason="uncorrectable_errors") == 0
    assert metrics.value("gpu_healthy", gpu=SECOND, reason="") == 1
    set_errors(host, "0000:3d:00.0", 0)
    host.path("/dev/dri/renderD129").unlink()
    agent.wait_for_value(0, "gpu_healthy", gpu=SECOND, reason="vanished")
    agent.wait_for_value(1, "gpu_healthy", gpu=FIRST, reason="")
    assert agent.daemon.log().count(f"{FIRST} is unhealthy") == 1


def test_pods_are_named_on_what_they_hold(host):
    host.write(SETTINGS, SHARE_SECOND)
    whole = Grant("train", ["0000:3d:00.0"], namespace="ml")
    serve = share("serve", SECOND, range(3))
    sidecar = share("serve", SECOND, range(3, 5), container="cache", uid=serve.uid)
    foreign = Grant("other", ["0000:da:00.0"], resource="example.com/nic")
    first, second = host.machine.devices()
    hold_memory(host, start_process(host, whole), first, 9 * GIB)
    for grant in serve, serve, sidecar:
        hold_memory(host, start_process(host, grant), second, GIB)
    hold_memory(host, start_process(host, Grant("serve", [], "init", uid=serve.uid)), second, 4 * GIB)
    hold_memory(host, 1, second, 2 * GIB)
    with PodResources(host, [whole, serve, sidecar, foreign]) as kubelet:
        agent = Agent(host)
        metrics = agent.scrape()
        assert metrics.value("gpu_busy_ratio", gpu=FIRST, namespace="ml", pod="train", container="main") == 0.37
        assert metrics.value("gpu_busy_ratio", gpu=SECOND, pod="") == 0.37
        assert metrics.value("gpu_pcie_replays_total", gpu=FIRST, pod="") == 6
        for pod, container, booked, used in ("train", "main", 16, 9), ("serve", "main", 3, 2), ("serve", "cache", 2, 1):
            assert metrics.value("container_gpu_memory_booked_bytes", pod=pod, container=container) == booked * GIB
            assert metrics.value("container_gpu_memory_used_bytes", pod=pod, container=container) == used * GIB
        assert metrics.value("gpu_containers", gpu=SECOND) == 2
        assert metrics.value("gpu_memory_booked_bytes", gpu=SECOND) == 5 * GIB
        assert metrics.value("gpu_memory_used_bytes", gpu=SECOND) == 9 * GIB
        wait_for(lambda: agent.scrape().value("container_gpu_held_seconds_total", pod="train"), "GPU-seconds")
        wait_for(lambda: agent.scrape().value("gpu_held_seconds_total", gpu=SECOND), "GPU-seconds")
        assert " uses " not in agent.daemon.log()

        kubelet.set([serve])
        metrics = agent.wait_for_value(0, "gpu_containers", gpu=FIRST)
        assert not metrics.select("container_gpu_memory_booked_bytes", pod="train")


def test_a_docker_container_is_named_on_the_gpu_that_the_agents_spec_gave_it(host):
    agent = Agent(host)
    docker = Docker(host)
    container = docker.start(["--device", f"amd.com/gpu={SECOND}"], images.busybox(host))
    pid = docker("inspect", "--format={{.State.Pid}}", container).stdout.strip()
    hold_memory(host, pid, host.machine.devices()[1], 3 * GIB)
    metrics = agent.wait_for_value(3 * GIB, "container_gpu_memory_used_bytes", gpu=SECOND, container=container)
    assert metrics.value("gpu_power_watts", container=container, pod="") == 212.25
    docker("kill", container)
    agent.wait_for_value(0, "gpu_containers", gpu=SECOND)


def test_partitions_have_tenants_and_their_card_has_the_sensors(new_host):
    host = new_host(machine=partitioned())
    with PodResources(host, [Grant("small", ["0000:10:00.0", "amdgpu_xcp_2"])]):
        metrics = Agent(host).scrape()
    assert len(metrics.select("gpu_info")) == 64
    assert len(metrics.select("gpu_busy_ratio", pod="")) == 8
    assert {each.labels["gpu"]: each.value for each in metrics.select("container_gpu_memory_booked_bytes")} == {
        "pci-0000-10-00.0-p0": 24 * GIB, "pci-0000-10-00.0-p3": 24 * GIB}


def test_pods_outlast_a_kubelet_that_hangs_or_restarts(host):
    train = Grant("train", ["0000:3d:00.0"])
    agent = Agent(host)
    assert agent.scrape().value("agent_task_up", task="kubelet") is None
    with PodResources(host, [train]) as kubelet:
        agent.wait_for_value(1, "gpu_containers", gpu=FIRST)
        kubelet.answering.clear()
        assert agent.wait_for_value(0, "agent_task_up", task="kubelet").value("gpu_containers", gpu=FIRST) == 1
        kubelet.set([])
        kubelet.stop()
        # A new kubelet answers before it knows its pods.
        kubelet.start()
        kubelet.wait_for_calls(2)
        assert agent.scrape().value("gpu_containers", gpu=FIRST) == 1
        kubelet.set([train, Grant("next", ["0000:da:00.0"])])
        agent.wait_for_value(1, "gpu_containers", gpu=SECOND)


def test_odd_names_stay_text(host):
    host.write(f"{CARD}/product_name", b'A"} 1\nforged{x="\\\xff\n')
    host.write(f"{CARD}/hwmon/hwmon3/temp1_label", "junction\n")
    host.write(SETTINGS, SHARE_SECOND)
    greedy = share('p"\nforged', SECOND, range(1), namespace="n\\")
    hold_memory(host, start_process(host, greedy), host.machine.devices()[1], 2 * GIB)
    with PodResources(host, [greedy]):
        agent = Agent(host)
        metrics = agent.scrape()
    promtool("check", "metrics", stdin=metrics.text)
    assert len(metrics.select("container_gpu_memory_booked_bytes")) == 1
    assert len(metrics.select("gpu_temperature_celsius", gpu=FIRST, sensor="junction")) == 1
    assert "forged" in agent.daemon.log() and "\nforged" not in agent.daemon.log() + metrics.text


def test_it_listens_on_loopback_unless_told_otherwise(host):
    def listening():
        return [line.split()[3] for line in host.run("ss", "-Htln").stdout.splitlines()]

    agent = Agent(host)
    assert listening() == [f"127.0.0.1:{PORT}"]
    taken = host.run("rocport-agent", check=False)
    assert taken.returncode == 1 and "Address already in use" in taken.stderr
    agent.daemon.stop()
    Agent(host, "--listen", "127.0.0.2:5000")
    assert listening() == ["127.0.0.2:5000"]
    for wrong in "5000", "127.0.0.1:", "127.0.0.1:70000":
        assert host.run("rocport-agent", "--listen", wrong, check=False).returncode == 2


def test_bad_requests_are_refused_and_stalled_ones_hold_up_no_other(host):
    def send(request):
        with host.network():
            connection = connections.enter_context(socket.create_connection(("127.0.0.1", PORT), timeout=60))
        with contextlib.suppress(ConnectionError):
            connection.sendall(request)
        return connection

    def status(connection):
        with contextlib.suppress(ConnectionError):
            return connection.recv(12)[9:].decode()
        return ""

    agent = Agent(host)
    with contextlib.ExitStack() as connections:
        for _ in range(40):
            send(b"GET /metrics HTTP/1.1\r\nHost")
        assert agent.scrape().select("gpu_info")
        start = b" /metrics HTTP/1.1\r\nHost: a\r\n"
        assert status(send(b"GET" + start + b"X: " + b"x" * (1 << 20))) in ("431", "")
        assert status(send(b"GET" + start + b"Content-Length: 999999999\r\n\r\n")) == "413"
        assert status(send(b"POST" + start + b"\r\n")) == "405"
        assert status(send(b"GET /../etc/passwd HTTP/1.1\r\nHost: a\r\n\r\n")) == "404"
    assert http_get(host, PORT, "/healthz") == "ok\n"


def test_probes_are_answered_beside_hundreds_of_idle_connections(host):
    Agent(host)
    with contextlib.ExitStack() as connections:
        for opening in b"", b"GET /metrics HTTP/1.1\r\nHost", b"GET /livez HTTP/1.1\r\nHost: a\r\n\r\n":
            with host.network():
                for _ in range(300):
                    connections.enter_context(socket.create_connection(("127.0.0.1", PORT))).sendall(opening)
            assert http_get(host, PORT, "/healthz") == "ok\n"


def test_the_manual_lists_every_alert_and_each_names_the_node():
    groups = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]
    summaries = {rule["alert"]: rule["annotations"]["summary"] for group in groups for rule in group["rules"]}
    manual = (REPOSITORY / "docs/reference/metrics.md").read_text()
    assert set(re.findall(r"`((?:Gpu|Rocport)\w+)`", manual)) == set(summaries)
    assert [name for name, summary in summaries.items() if "$labels.node" not in summary] == []


def test_alerts_fire_when_they_should():
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))


def test_prometheus_answers_every_dashboard_query(host):
    host.write(SETTINGS, SHARE_SECOND)
    greedy = share("greedy", SECOND, range(1))
    hold_memory(host, start_process(host, greedy), host.machine.devices()[1], 5 * GIB)
    with PodResources(host, [Grant("train", ["0000:3d:00.0"]), greedy]):
        agent = Agent(host)
        job = prometheus.documented_job("static_configs")
        job |= {"static_configs": [{"targets": [f"localhost:{PORT}"]}], "scrape_interval": "1s"}
        host.write("/etc/rules.yml", (MONITORING / "alerts.yml").read_text().replace("interval: 10s", "interval: 1s"))
        server = prometheus.Prometheus(host, [job], ["/etc/rules.yml"])
        dashboard = json.loads((MONITORING / "dashboard.json").read_text())
        for query in prometheus.dashboard_queries(dashboard, "localhost"):
            server.wait_for_data(query)
        assert not any(map(server.query, prometheus.dashboard_queries(dashboard, "another")))
        _, metric, label = re.findall(r"\w+", dashboard["templating"]["list"][1]["query"])
        assert server.query(metric)[0]["metric"][label] == "localhost"
        manual = (REPOSITORY / "docs/reference/metrics.md").read_text()
        example = re.search("```promql(.*?)```", manual, re.DOTALL)[1]
        assert [series["value"][1] for series in server.query(example)] == ["0.37", "0.37"]
        [alert] = server.wait_for_data("ALERTS")
        assert (alert["metric"]["alertname"], alert["metric"]["pod"]) == ("GpuMemoryOverrun", "greedy")
        assert alert["metric"]["node"] == "localhost"
        metrics = agent.scrape()
    promtool("check", "metrics", stdin=metrics.text)
    # That one tells what a real kubelet would grant.
    served = {sample.name for sample in metrics.samples} | {"rocport_gpu_allocatable"}
    assert set(re.findall(r"rocport_\w+", (MONITORING / "alerts.yml").read_text())) <= served
    assert set(re.findall(r"rocport_\w+", manual)) == served
