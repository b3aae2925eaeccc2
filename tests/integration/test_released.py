"""What 0ccc6c2 released still holds. Its own programs wrote the folder released/, through lab/released.py."""

import contextlib
import json
import os
import re
from pathlib import Path

import pytest

from lab import bundles, released
from lab.agent import Agent
from lab.api_stub import ApiStub
from lab.holders import Holders, holders, pretend_reboot
from lab.host import REPOSITORY, wait_for
from lab.plugin_node import Node
from lab.pod_resources import Grant, PodResources
from lab.sharing import ANNOTATION, Extender, node_object, pod_object

STORED = Path(__file__).with_name("released")


@pytest.fixture
def host(new_host):
    host = new_host(machine=released.machine())
    host.write(bundles.SETTINGS, released.SETTINGS)
    return host


def restore(host, *names):
    for name in names:
        host.write(released.STATE[name], (STORED / name).read_bytes())


def checkpointed_grants():
    entries = json.loads((STORED / "checkpoint.json").read_text())["Data"]["PodDeviceEntries"]
    return [Grant(pod, entry["DeviceIDs"]["-1"], namespace=space, resource=entry["ResourceName"], uid=entry["PodUID"])
            for entry, (space, pod) in zip(entries, [("default", "trainer"), ("lab", "notebook")], strict=True)]


def bill(host):
    return host.run("rocport", "usage", "--format=csv").stdout


def test_every_released_name_is_still_there_and_the_report_is_the_same(host):
    with released.BusyNode(host) as node:
        assert set((STORED / "names.txt").read_text().splitlines()) - node.names(REPOSITORY) == set()
        report = json.loads(node.report())
        # Its readers skip keys that they do not know.
        del report["time"], report["heartbeat_seconds"]
        assert report == json.loads((STORED / "node-report.json").read_text())


def test_the_ledger_gives_the_same_bill(host):
    restore(host, "ledger.db")
    assert bill(host) == (STORED / "bill.csv").read_text()


def test_the_tracker_gives_the_same_bill_when_the_ledger_never_got_it(host):
    restore(host, "tracker.json")
    pretend_reboot(host)
    agent = Agent(host)
    wait_for(lambda: '"tenures":[]' in host.read(released.STATE["tracker.json"]), "the agent to write the ledger")
    assert bill(host) == (STORED / "bill.csv").read_text()
    assert "starting again" not in agent.daemon.log()


def test_a_holding_keeps_its_exclusive_gpu_and_is_billed(host):
    name, text = (STORED / "holding").read_text().split("\n", 1)
    # The file names a process, so one of this test host takes its place.
    ticks = host.path("/proc/1/stat").read_text().rsplit(")")[-1].split()[19]
    name = f"{host.read('/proc/sys/kernel/random/boot_id').strip()}.1.{ticks}.{name.split('.')[-1]}"
    text = re.sub(r"pid:\[\d+\]", os.readlink(f"/proc/{host.pid}/ns/pid"), text)
    host.write(f"/run/rocport/holdings/{name}", text)
    assert holders(host) == {0: ["box"]}
    assert "is exclusive and container box" in Holders(host).start("second", check=False).stderr
    Agent(host).wait_for_value(16 << 30, "container_gpu_memory_booked_bytes", container="box")


def test_undo_records_give_the_original_back(host):
    restore(host, "undo.json", "daemon.json")
    assert "rocport" in host.read(released.DOCKER)
    host.run("rocport", "configure", "docker", "--remove")
    assert host.read(released.DOCKER) == released.DOCKER_TEXT and host.read(released.STATE["undo.json"]) is None


def test_checkpointed_ids_are_still_offered_and_named(host):
    node, grants = Node(host), checkpointed_grants()
    with contextlib.ExitStack() as stack:
        stack.callback(node.stop_kubelet)
        node.start()
        assert [node.kubelet.plugin(grant.resource).allocate(*grant.ids).cdi_names for grant in grants] == [
            ["amd.com/gpu=pci-0000-30-00.0-p1"], ["amd.com/gpu=pci-0000-20-00.0"]]
        stack.enter_context(PodResources(host, grants))
        restore(host, "checkpoint.json")
        metrics = Agent(host).wait_for_value(4 << 30, "container_gpu_memory_booked_bytes", pod="notebook")
        assert metrics.value("container_gpu_memory_booked_bytes", pod="trainer", gpu="pci-0000-30-00.0-p1") == 96 << 30


def test_the_extender_places_by_the_report(host):
    with contextlib.closing(ApiStub(host)) as api:
        node, pod = node_object("node"), pod_object("notebook", 4, node="node")
        node["metadata"]["annotations"][ANNOTATION] = (STORED / "node-report.json").read_text()
        pod["metadata"]["namespace"], pod["spec"]["containers"][0]["name"] = "lab", "main"
        api.put("nodes", node)
        api.put("pods", pod)
        extender = Extender(host, f"--kubeconfig={api.kubeconfig}").wait_until_listed()
        assert extender.refusal(pod_object("fits", 12), "node") is None
        assert extender.refusal(pod_object("too-large", 13), "node") == "no single GPU has 13 GiB free"
