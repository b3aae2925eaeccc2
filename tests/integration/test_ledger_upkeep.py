"""The real agent's books through upgrades, renames, files that hang, GPUs that vanish and want of room."""

import json
import random
import shutil
import signal
import time

import pytest

from lab.agent import PORT, http_get
from lab.books import LEDGER, SLACK, STATE, bill, query, seconds, start_agent, wait_for_seconds, wait_until_drained
from lab.bundles import SETTINGS
from lab.engines import Docker
from lab.faults import hang, opens_hang
from lab.holders import Holders
from lab.host import wait_for
from lab.images import busybox
from lab.ledgers import HOUR, Gpu, Held, as_version_1, write_ledger
from lab.machine import TOPOLOGY
from lab.pod_resources import KUBELET, Grant, PodResources

CARD = "/sys/bus/pci/devices/0000:3d:00.0"


def lines_by(host, key, *ledgers):
    return json.loads(host.run("rocport", "usage", "--format=json", "--wide", f"--by={key}", *ledgers).stdout)["lines"]


def test_a_docker_bill_names_the_container_its_image_and_owner_and_how_busy_its_gpu_was(host):
    host.write(f"{CARD}/gpu_busy_percent", "37\n")
    start_agent(host)
    Docker(host).run(["--runtime=rocport", "--name=train", "-e", "AMD_VISIBLE_DEVICES=0", "-e", "ROCPORT_OWNER=ada"],
                     busybox(host), "sleep", "4")
    wait_until_drained(host)
    (line,) = bill(host).values()
    assert (line["name"], line["owner"], line["busy_percent"]) == ("train", "ada", "37.0") and line["image"]


def test_time_before_a_rename_stays_with_the_old_name_even_in_a_new_ledger(host):
    agent = start_agent(host, "--node-name=before")
    containers = Holders(host)
    containers.start("held")
    wait_for_seconds(agent, "held", 1)
    agent.daemon.stop()
    before = seconds(host, "held")
    host.path(LEDGER).rename(host.path(f"{STATE}/old.db"))
    wait_for_seconds(start_agent(host, "--node-name=after"), "held", before + 1)
    containers.kill("held")
    wait_until_drained(host)
    nodes = {line["node"]: float(line["gpu_seconds"]) for line in lines_by(host, "node", f"{STATE}/old.db", LEDGER)}
    life = containers.lifetimes["held"]
    assert nodes["before"] == before
    assert life.killed - life.started - SLACK <= before + nodes["after"] <= time.monotonic() - life.asked


def test_a_migration_that_is_killed_at_any_point_leaves_a_whole_ledger_of_either_version(host, tmp_path):
    source = write_ledger(tmp_path / "new.db", [Held(n, n + HOUR, Gpu(), f"c{n % 7}") for n in range(40_000)])
    old = as_version_1(source, tmp_path / "old.db", "rocport-node-x7k2p").read_bytes()
    host.write(LEDGER, old)
    expected, journal, chance, torn = bill(host), host.path(f"{LEDGER}-journal"), random.Random(3), 0
    for _ in range(25):
        journal.unlink(missing_ok=True)
        host.write(LEDGER, old)
        agent = host.spawn("rocport-agent", "--node-name=node-7")
        while not journal.exists() and "migrated" not in agent.log():
            assert agent.running(), agent.log()
        time.sleep(chance.expovariate(1 / 0.01))
        agent.stop(signal.SIGKILL)
        torn += journal.exists() and journal.stat().st_size > 0
        assert bill(host) == expected
        assert query(host, "SELECT user_version, name FROM pragma_user_version, node") in (
            [(1, "rocport-node-x7k2p")], [(2, "node-7")])
    assert torn, "no kill came within a write"
    start_agent(host, "--node-name=node-7").daemon.stop()
    assert bill(host) == expected and [line["node"] for line in lines_by(host, "node")] == ["node-7"]
    assert query(host, "PRAGMA integrity_check") == [("ok",)]


def test_an_export_and_a_prune_while_the_agent_runs_lose_and_double_nothing(host):
    agent = start_agent(host)
    containers = Holders(host)
    containers.start("brief", "1", command="true")
    containers.start("held")
    wait_for_seconds(agent, "held", 2)
    host.run("rocport", "ledger", "export", "/lab/export.db")
    now = time.strftime("%FT%T", time.gmtime())
    assert "Deleted 1 rows" in host.run("rocport", "ledger", "prune", f"--before={now}").stdout
    containers.kill("held")
    wait_until_drained(host)
    both, life = bill(host, "/lab/export.db", LEDGER), containers.lifetimes["held"]
    assert list(bill(host)) == ["held"] and [line["holdings"] for line in both.values()] == [1, 1]
    assert life.killed - life.started - SLACK <= float(both["held"]["gpu_seconds"]) <= time.monotonic() - life.asked


def test_time_on_a_gpu_that_has_vanished_is_told_and_kept_apart(host):
    agent = start_agent(host)
    containers = Holders(host)
    containers.start("held", "1")
    wait_for_seconds(agent, "held", 1)
    folder = max(host.path(f"/sys/{TOPOLOGY}/nodes").iterdir())
    shutil.move(folder, host.path("/lab/gone"))
    agent.hurry()
    held = agent.wait_for_value(0, "container_gpu_usable").value("container_gpu_held_seconds_total")
    wait_for_seconds(agent, "held", held + 2)
    shutil.move(host.path("/lab/gone"), folder)
    agent.hurry()
    agent.wait_for_value(1, "container_gpu_usable")
    containers.kill("held")
    wait_until_drained(host)
    line, life = bill(host)["held"], containers.lifetimes["held"]
    usable, unusable = float(line["gpu_seconds"]), float(line["unusable_gpu_seconds"])
    assert usable >= 1 and unusable >= 2 - SLACK and line["holdings"] == 1
    assert life.killed - life.started - SLACK <= usable + unusable <= time.monotonic() - life.asked
    assert "holds pci-0000-da-00.0 but cannot use it" in agent.daemon.log()


def billing_goes_on(host, agent, kubelet, task):
    agent.wait_for_value(0, "agent_task_up", task=task)
    with pytest.raises(RuntimeError, match=f"503: stalled: .*{task}"):
        http_get(host, PORT, "/healthz")
    assert http_get(host, PORT, "/livez") == "ok\n"
    kubelet.list_only([Grant("trainer", ["0000:da:00.0"], namespace="ml")])
    wait_for_seconds(agent, "main", 2)
    kubelet.list_only([])
    wait_for(lambda: not agent.scrape().select("container_gpu_held_seconds_total", pod="trainer"), "the pod to go")


def test_a_rocm_prefix_that_hangs_from_the_start_stops_neither_the_billing_nor_the_agents_end(host):
    hang(host, "/lab/nfs")
    host.write(SETTINGS, 'rocm_prefixes = ["/lab/nfs"]\n')
    with PodResources(host) as kubelet:
        agent = start_agent(host)
        billing_goes_on(host, agent, kubelet, "labels")
        agent.daemon.stop()
    assert "stopping on SIGTERM" in agent.daemon.log()
    assert bill(host)["main"]["namespace"] == "ml" and seconds(host, "main") >= 2


@pytest.mark.parametrize("file, task", [
    (SETTINGS, "health"), (f"{KUBELET}/device-plugins/kubelet_internal_checkpoint", "checkpoint"), (LEDGER, "ledger")])
def test_a_file_that_begins_to_hang_stops_no_billing(host, file, task):
    host.write(SETTINGS, "")
    with PodResources(host) as kubelet:
        agent = start_agent(host)
        Holders(host).start("held")
        with opens_hang([host.path(file)]):
            billing_goes_on(host, agent, kubelet, task)
        wait_for(lambda: seconds(host, "main") >= 2, "the pod's bill")
        wait_for(lambda: agent.scrape().value("agent_task_up", task=task) != 0, "the task to go on")
        assert http_get(host, PORT, "/healthz") == "ok\n"


def test_an_agent_that_cannot_read_the_gpus_from_its_start_bills_pods_all_the_same(host):
    host.run("rocport", "cdi", "generate")
    with PodResources(host, [Grant("trainer", ["0000:da:00.0"], namespace="ml")]):
        with opens_hang(host.path(f"/sys/{TOPOLOGY}/nodes").glob("*/properties")):
            agent = start_agent(host)
            wait_for(lambda: seconds(host, "main") > 2, "the pod's bill")
            agent.wait_for_value(0, "agent_task_up", task="health")
        wait_for(lambda: [line["model"] for line in lines_by(host, "model")] == ["Simulated Instinct"], "its model")
    assert bill(host)["main"]["holdings"] == 1


def test_sysfs_files_that_hang_make_no_time_unusable(host):
    host.write(f"{CARD}/gpu_busy_percent", "37\n")
    agent = start_agent(host)
    Holders(host).start("held")
    with opens_hang([*host.path(f"/sys/{TOPOLOGY}/nodes").glob("*/properties"), host.path(f"{CARD}/gpu_busy_percent")]):
        wait_for(lambda: seconds(host, "held") > 10, "the time to be billed")
    agent.daemon.stop()
    assert "unusable_gpu_seconds" not in bill(host)["held"]


def test_holdings_that_the_hook_had_to_drop_are_counted_and_told(host):
    host.sh("mkdir -p /run/rocport; mount -t tmpfs -o size=1m lab /run/rocport")
    start_agent(host).daemon.stop()
    host.sh("head -c 800k /dev/zero >/run/rocport/filler")
    containers = Holders(host)
    for name in "abcd":
        containers.start(name)
        containers.kill(name)
    agent = start_agent(host)
    wait_until_drained(host)
    lost = 4 - len(bill(host))
    assert lost > 0
    agent.wait_for_value(lost, "ledger_lost_holdings_total")
    result = host.run("rocport", "usage", "--format=json")
    assert f"lost {lost} holdings" in result.stderr and json.loads(result.stdout)["complete"] is False


def test_usage_is_not_served_without_a_token(host):
    start_agent(host)
    with pytest.raises(RuntimeError, match="403: this needs a token"):
        http_get(host, PORT, "/usage?by=pod")
