"""rocport-agent with no Kubernetes: the CDI spec, the labels, and how it starts and stops."""

import json
import re
import signal
import socket
from pathlib import Path

import pytest

from lab.agent import Agent, show_dump
from lab.bundles import SETTINGS
from lab.host import BIN, REPOSITORY, wait_for
from lab.machine import GIB, TOPOLOGY, Card, Machine, no_driver, partitioned, reference

SPEC = "/run/cdi/rocport.json"
FEATURES = "/etc/kubernetes/node-feature-discovery/features.d"


def cdi_names(host):
    try:
        return {device["name"] for device in json.loads(host.path(SPEC).read_text())["devices"]}
    except FileNotFoundError:
        return set()


def labels(host):
    return dict(line.split("=") for line in host.path(f"{FEATURES}/rocport").read_text().splitlines())


def start(host, *flags, **more):
    host.path(FEATURES).mkdir(parents=True, exist_ok=True)
    return Agent(host, *flags, **more)


def test_it_waits_for_the_driver_and_follows_it_away_again(new_host):
    host = new_host(machine=no_driver())
    other = host.write("/run/cdi/other.json", '{"kind": "example.com/nic"}')
    host.write(f"{FEATURES}/rocport", "amd.com/gpu.vram=16G\n")
    agent = start(host)
    assert labels(host) == {} and not cdi_names(host)
    assert all(sample.value == 1 for sample in agent.scrape().select("agent_task_up"))
    assert "modprobe amdgpu" in agent.daemon.log()

    host.set_machine(reference())
    wait_for(lambda: "pci-0000-da-00.0" in cdi_names(host), "the spec")
    wait_for(lambda: labels(host).get("beta.amd.com/gpu.vram.16G") == "2", "the labels")
    assert host.path(SPEC).read_text() == host.run("rocport", "cdi", "generate", "--output", "-").stdout

    host.set_machine(no_driver())
    wait_for(lambda: not cdi_names(host) and not labels(host), "both to go")
    assert other.read_text() == '{"kind": "example.com/nic"}'
    assert agent.daemon.stop() == 0


def test_a_new_partition_mode_changes_spec_and_labels(new_host):
    def machine(partitions):
        return Machine([Card("0000:10:00.0", 0, partitions, 192 * GIB, 90402, 0x74A1)])

    host = new_host(machine=machine(1))
    start(host)
    assert labels(host)["amd.com/gpu.compute-memory-partition"] == "spx_nps1"
    host.set_machine(machine(8))
    wanted = {"amd.com/gpu.compute-memory-partition": "cpx_nps4", "beta.amd.com/gpu.vram.24G": "8",
              "amd.com/gpu.compute-partitioning-supported": "true", "amd.com/gpu.memory-partitioning-supported": "true"}
    wait_for(lambda: wanted.items() <= labels(host).items(), "the new labels")
    wait_for(lambda: "pci-0000-10-00.0-p7" in cdi_names(host), "the new spec")
    assert "beta.amd.com/gpu.vram.192G" not in labels(host)


def test_labels_of_like_gpus(host):
    host.write("/opt/rocm-6.2.1/.info/version", "6.2.1-66\n")
    host.write("/opt/rocm-6.2.1/lib/libhsa-runtime64.so.1", "")
    start(host, "-vram", "-cu-count", "-simd-count", "-device-id", "-family", "-product-name")
    counted = {"device-id": "740f", "product-name": "Simulated_Instinct", "vram": "16G", "simd-count": "416",
               "cu-count": "104", "family": "AI", "gfx-target": "gfx90a"}
    single = {"driver-version": "6.10.5", "driver-src-version": "0123456789ABCDEF", "rocm-version": "6.2.1",
              "rocm-version.6": "true", "rocm-version.6.2": "true", "rocm-version.6.2.1": "true",
              "compute-partitioning-supported": "false", "memory-partitioning-supported": "false"}
    assert labels(host) == ({f"amd.com/gpu.{kind}": value for kind, value in (counted | single).items()}
                            | {f"beta.amd.com/gpu.{kind}": value for kind, value in counted.items()}
                            | {f"beta.amd.com/gpu.{kind}.{value}": "2" for kind, value in counted.items()})
    documented = (REPOSITORY / "docs/reference/labels.md").read_text()
    assert [kind for kind in counted | single if kind.split(".")[0] not in documented] == []


def test_unlike_gpus_are_counted_and_a_missing_name_falls_back(new_host):
    nameless = {"product_name": None}
    host = new_host(machine=Machine([
        *partitioned().cards[:1], Card("0000:20:00.0", device_id=0x7777, files=nameless),
        Card("0000:30:00.0", vram=8 * GIB - (16 << 20), gfx=100300, device_id=0x73BF,
             files={**nameless, "revision": "0xc0"})]))
    host.write("/usr/share/libdrm/amdgpu.ids", "1.0.0\n73BF,\tC1,\tOther\n73BF,\tC0,\tAMD Radeon (TM) RX 6900\n")
    host.path("/sys/module/amdgpu/version").unlink()
    start(host)
    found = labels(host)
    for key, count in {"product-name.1002_7777": "1", "product-name.AMD_Radeon_TM_RX_6900": "1", "family.NV": "1",
                       "product-name.Simulated_Instinct": "8", "family.AI": "9", "vram.8G": "1"}.items():
        assert found[f"amd.com/gpu.{key}"] == found[f"beta.amd.com/gpu.{key}"] == count
    assert found["amd.com/gpu.driver-version"] == ""
    assert not {"amd.com/gpu.vram", "beta.amd.com/gpu.vram", "amd.com/gpu.compute-memory-partition"} & found.keys()


def test_labels_agree_with_dumps(host, dumps):
    for name, (sysfs, expected) in dumps.items():
        if not expected["has_kfd"]:
            continue
        show_dump(host, sysfs)
        for gpu in expected["gpus"]:
            host.path(f"/dev/dri/renderD{gpu['render_minor']}").touch()
        assert start(host).daemon.stop() == 0
        for kind, values in {"gfx-target": [gpu["gfx_target"] for gpu in expected["gpus"]],
                             "cu-count": [gpu["cu_count"] for gpu in expected["gpus"]],
                             "vram": [gpu["vram_bytes"] and f"{round(gpu['vram_bytes'] / GIB)}G"
                                      for gpu in expected["gpus"]]}.items():
            prefix = f"beta.amd.com/gpu.{kind}."
            assert {key: value for key, value in labels(host).items() if key.startswith(prefix)} == {
                f"{prefix}{value}": str(values.count(value)) for value in values if value}, name


def test_the_hardware_database_names_what_libdrm_does_not(new_host):
    host = new_host(machine=Machine([Card("0000:20:00.0", files={"product_name": None, "revision": "0xee"})]))
    start(host)
    assert labels(host)["amd.com/gpu.product-name"] == "Instinct_MI210"


@pytest.mark.parametrize("flags, power, family, firmware", [
    ([], "active", "GC_10_3_6", {}), ([], "suspended", None, {}),
    (["-firmware"], "suspended", "GC_10_3_6", {"MEC.fw.150": "1", "MEC.feat.44": "1"})])
def test_the_driver_is_asked_only_what_sysfs_cannot_tell(new_host, flags, power, family, firmware):
    host = new_host(machine=Machine([Card("0000:20:00.0", gfx=100306, files={"power/runtime_status": power})]))
    # With no driver behind it, a real node does not open.
    host.path("/dev/dri/renderD128").unlink()
    host.write("/dev/dri/renderD128", "")
    agent = start(host, *flags,
                  env={"LD_PRELOAD": "/lab/tests/libfake-amdgpu.so", "ASAN_OPTIONS": "verify_asan_link_order=0"})
    found = labels(host)
    assert found.get("amd.com/gpu.family") == family
    prefix = "beta.amd.com/gpu.firmware."
    assert {key.removeprefix(prefix): found[key] for key in found if "firmware" in key} == firmware
    host.write("/sys/bus/pci/devices/0000:20:00.0/power/runtime_status", "active\n")
    agent.hurry()
    wait_for(lambda: "amd.com/gpu.family" in labels(host), "the family of a card that has woken")


def test_what_cannot_be_read_withdraws_nothing(host):
    agent = start(host)
    spec, before = host.path(SPEC).read_text(), labels(host)
    host.write(SETTINGS, "card_nodes = maybe\n")
    agent.hurry()
    agent.wait_for_value(0, "agent_task_up", task="settings")
    node = host.path(f"/sys/{TOPOLOGY}/nodes/2/properties")
    node.rename(node.with_name("away"))
    agent.hurry()
    assert len(agent.wait_for_value(0, "agent_task_up", task="inventory").select("gpu_info")) == 2
    assert (host.path(SPEC).read_text(), labels(host)) == (spec, before)
    assert agent.daemon.log().count("config.toml") == 1 and "nodes/2/properties" in agent.daemon.log()

    host.write(SETTINGS, "card_nodes = true\n")
    node.with_name("away").rename(node)
    wait_for(lambda: "/dev/dri/card1" in host.path(SPEC).read_text(), "the spec to follow the settings")


def test_gpus_that_a_device_cgroup_hides_are_not_taken_for_none(host):
    assert start(host).daemon.stop() == 0
    # The kernel's answer to a process that may not use the GPU.
    hidden = [f"--trace-path=/sys/{TOPOLOGY}/nodes/{node}/properties" for node in (2, 3)]
    agent = host.spawn("strace", "-fo/dev/null", *hidden, "--inject=read:error=EPERM", "rocport-agent")
    agent.wait_for_log("serving metrics")
    assert "DeviceAllow" in agent.log() and cdi_names(host) and labels(host)


def test_it_serves_with_no_ledger_and_writes_only_where_it_is_told(host):
    host.write("/var/lib/rocport", "not a folder")
    agent = Agent(host, "--cdi-spec", "/etc/cdi/gpus.json", "--hook-path", "/opt/bin/rocport-hook")
    assert len(agent.wait_for_value(0, "ledger_writable").select("gpu_info")) == 2
    spec = host.path("/etc/cdi/gpus.json").read_text()
    assert "/opt/bin/rocport-hook" in spec and BIN not in spec
    assert not host.path(SPEC).exists() and not host.path("/etc/kubernetes").exists()
    assert host.run("rocport-agent", "--hook-path", "rocport-hook", check=False).returncode == 2


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_it_holds_no_capability_and_stops_cleanly(host, how):
    agent = start(host, "--feature-file", "/run/features/gpus", "--kubeconfig", "/etc/absent")
    agent.daemon.wait_for_log("/etc/absent")
    for thread in Path(f"/proc/{agent.daemon.pid}/task").iterdir():
        assert set(re.findall(r"^Cap\w+:\t(\w+)", (thread / "status").read_text(), re.MULTILINE)) == {"0" * 16}
    assert agent.daemon.stop(how) == 0
    assert cdi_names(host) and "amd.com/gpu.vram=16G\n" in host.path("/run/features/gpus").read_text()


def test_an_api_server_that_never_answers_holds_up_nothing(host):
    with host.network():
        server = socket.create_server(("127.0.0.1", 6443))
    host.write("/etc/rocport/kubeconfig", json.dumps({
        "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:6443"}}],
        "users": [{"name": "a", "user": {"token": "a"}}]}))
    agent = start(host)
    server.settimeout(60)
    with server, server.accept()[0]:
        host.set_machine(no_driver())
        wait_for(lambda: not cdi_names(host), "the spec to go")
        assert agent.daemon.stop() == 0
