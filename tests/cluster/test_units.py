"""The units of plugin, DRA driver and agent under a real systemd, on a host that has no kubelet at first."""

import dataclasses
import json
import re

import pytest

from lab.agent import PORT, Metrics, http_get
from lab.bundles import SETTINGS
from lab.dra import USE_DRA
from lab.host import wait_for
from lab.kubelet import Kubelet
from lab.partitions import Driver, splittable
from lab.systemd_host import SystemdHost
from lab.units import install_our_units, journal, unit_property

MICROK8S = "/var/snap/microk8s/common/var/lib/kubelet"


@pytest.fixture
def system():
    with SystemdHost() as system:
        install_our_units(system)
        yield system


def tasks(system):
    metrics = Metrics(http_get(system, PORT, "/metrics"))
    return {sample.labels["task"]: sample.value for sample in metrics.select("agent_task_up")}


def test_the_agent_is_quiet_and_well_without_kubernetes(system):
    system.run("systemctl", "start", "rocport-agent")
    system.path("/run/cdi/rocport.json").unlink()
    wait_for(system.path("/run/cdi/rocport.json").exists, "a later round")
    assert set(tasks(system).values()) == {1} and "kubelet" not in tasks(system)
    assert http_get(system, PORT, "/healthz") == "ok\n"
    assert "kube" not in journal(system, "rocport-agent").lower()
    assert system.sh("find /etc /run /var/lib -iname '*kube*'").stdout == ""
    system.run("systemctl", "stop", "rocport-agent")
    assert unit_property(system, "rocport-agent", "Result") == "success"


def test_kept_modes_are_set_before_the_daemons_start_even_if_the_driver_comes_late(system):
    system.write("/etc/rocport/partitions.toml", '"0000:10:00.0" = { device = "1002:74a1", mode = "DPX" }\n')
    system.set_machine(dataclasses.replace(splittable(1), has_kfd=False))
    system.sh("systemctl --no-block start rocport-partition rocport-agent")
    wait_for(system.path("/run/rocport-node/partition.lock").exists, "the command to begin")
    assert unit_property(system, "rocport-agent", "ActiveState") == "inactive"
    system.machine.has_kfd = True
    system.run("mknod", "/dev/kfd", "c", "242", "0")
    system.machine.write_new_gpus(system.path("/sys"), 1)
    with Driver(system):
        wait_for(lambda: "watching" in journal(system, "rocport-agent"), "the agent")
    assert re.findall(r"watching (\d) GPUs", journal(system, "rocport-agent")) == ["2"]
    assert unit_property(system, "rocport-partition", "Result") == "success"


def test_the_plugin_leaves_the_kubelets_folder_to_microk8s_and_then_registers(system):
    system.run("systemctl", "start", "rocport-plugin")
    assert not system.path("/var/lib/kubelet").exists()
    system.run("ln", "-s", MICROK8S, "/var/lib/kubelet")
    kubelet = Kubelet(system, f"{MICROK8S}/device-plugins")
    try:
        assert len(kubelet.plugin().healthy()) == 2
    finally:
        kubelet.stop()
    assert unit_property(system, "rocport-plugin", "NRestarts") == "1"
    for unit in "rocport-plugin", "rocport-agent":
        later = set(unit_property(system, unit, "Before").split())
        assert {"k0scontroller.service", "snap.microk8s.daemon-kubelite.service"} <= later


def test_the_dra_driver_leaves_nothing_while_it_stands_by_and_can_write_only_the_kubelets_plugin_folders(system):
    system.run("systemctl", "start", "rocport-dra")
    assert "Standing by" in unit_property(system, "rocport-dra", "StatusText")
    assert system.sh("find /etc /run /var/lib -iname '*kube*'").stdout == ""
    system.write(SETTINGS, USE_DRA)
    for root in MICROK8S, "/var/lib/k0s/kubelet", "/var/lib/kubelet":
        system.sh(f"mkdir -p {root}/pods {root}/plugins {root}/plugins_registry")
        wait_for(system.path(f"{root}/plugins_registry/gpu.amd.com-reg.sock").exists, f"its socket in {root}")
        inside = f"/proc/{unit_property(system, 'rocport-dra', 'MainPID')}/root"
        for folder in f"{root}/pods", root, "/etc/rocport":
            assert "Read-only" in system.run("touch", f"{inside}{folder}/new", check=False).stderr
    assert unit_property(system, "rocport-dra", "NRestarts") == "3"
    assert system.run("systemd-analyze", "security", "--threshold=29", "rocport-dra").returncode == 0


def test_the_agents_sandbox_lets_a_credential_plugin_run(system):
    script = 'echo "$(cat /etc/hostname) has no role" >/tmp/words; cat /tmp/words >&2; exit 7'
    system.write("/etc/rocport/kubeconfig", json.dumps({
        "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}],
        "users": [{"name": "a", "user": {"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1",
                                                  "command": "sh", "args": ["-c", script]}}}]}), 0o600)
    system.run("systemctl", "start", "rocport-agent")
    assert "status 7: lab has no role" in wait_for(
        lambda: "node: " in (log := journal(system, "rocport-agent")) and log, "the plugin's words")
