"""The real agent keeps the ledger of real containers, through kills, full disks, clock steps and power cuts."""

import json
import os
import random
import signal
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest

from lab.books import LEDGER, SLACK, STATE, bill, query, seconds, start_agent, wait_for_seconds, wait_until_drained
from lab.bundles import SETTINGS
from lab.engines import Docker, Podman
from lab.holders import Holders, holders, pretend_reboot
from lab.host import LIBRARIES, wait_for
from lab.images import busybox
from lab.pod_resources import Grant, PodResources, share


def test_the_briefest_containers_of_every_door_are_booked_once(host):
    start_agent(host)
    docker, image = Docker(host), busybox(host)
    host.run("rocport", "configure", "podman")
    docker.run(["--runtime=rocport", "--annotation=rocport.gpus=any:1"], image, "true")
    docker.run(["--device=amd.com/gpu=1"], image, "true")
    docker.run(["--runtime=rocport", "--device=amd.com/gpu=1"], image, "true")
    docker.run(["--runtime=rocport"], image, "true")
    docker.run(["--runtime=rocport", "--privileged"], image, "true")
    Podman(host).run(["--annotation=rocport.gpus=all"], image, "true")
    wait_until_drained(host)
    lines = bill(host).values()
    assert sorted(line["holdings"] for line in lines) == [1, 1, 1, 2]
    assert all(len(line["container"]) == 64 and float(line["gpu_seconds"]) > 0 for line in lines)
    assert "Simulated Instinct,5," in host.run("rocport", "usage", "--by=model", "--format=csv").stdout


def test_a_pod_is_named_by_the_kubelet_and_billed_once_for_its_share(host):
    host.write(SETTINGS, '[[pool]]\ngpus = "0"\nshare = "memory"\n')
    quarter = share("notebook", "pci-0000-3d-00.0", range(4), container="quarter", namespace="lab")
    whole = Grant("trainer", ["0000:da:00.0"], "whole", "ml")
    containers = Holders(host)
    with PodResources(host) as kubelet:
        agent = start_agent(host)
        began = time.monotonic()
        kubelet.set([quarter, whole])
        containers.start("runtime-id", pod_uid=quarter.uid)
        assert holders(host) == {0: ["runtime-id"]}
        wait_for_seconds(agent, "quarter", 0.25)
        agent.daemon.stop(signal.SIGKILL)
        agent = start_agent(host)
        wait_for_seconds(agent, "quarter", 0.5)
        containers.kill("runtime-id")
        kubelet.set([])
        wait_for(lambda: not agent.scrape().select("container_gpu_held_seconds_total"), "the pods to go")
        longest = time.monotonic() - began
        agent.daemon.stop()
    lines = bill(host)
    assert {name: (line["namespace"], line["pod"], line["holdings"]) for name, line in lines.items()} == {
        "quarter": ("lab", "notebook", 1), "whole": ("ml", "trainer", 1)}
    assert 0.5 <= float(lines["quarter"]["gpu_seconds"]) <= longest / 4


@pytest.mark.parametrize("earlier_name", ["other", "web-0"])
def test_a_pod_listed_ahead_of_the_checkpoint_does_not_get_its_predecessors_uid(host, earlier_name):
    earlier, later = Grant(earlier_name, ["0000:da:00.0"]), Grant("web-0", ["0000:da:00.0"])
    with PodResources(host, [earlier]) as kubelet:
        agent = start_agent(host)
        wait_for_seconds(agent, "main", 0.5)
        kubelet.list_only([])
        wait_for(lambda: not agent.scrape().select("container_gpu_held_seconds_total"), "the pod to go")
        kubelet.list_only([later])
        kubelet.wait_for_calls(2)
        kubelet.set([later])
        kubelet.wait_for_calls(2)
        wait_for_seconds(agent, "main", 0.5)
        agent.daemon.stop()
    assert query(host, "SELECT pod, pod_uid FROM holdings ORDER BY id") == [
        (earlier_name, earlier.uid), ("web-0", later.uid)]


def test_200_kills_lose_no_holding_and_count_none_twice(host):
    start_agent(host).daemon.stop()
    containers = Holders(host)
    containers.start("throughout", "1")
    chance = random.Random(7)

    def kill_again_and_again():
        for _ in range(200):
            before = host.path("/run/rocport/tracker.json").stat().st_mtime_ns
            agent = host.spawn("rocport-agent")
            # Its first round saves the tracker and then writes the ledger, which is where a kill can do harm.
            while host.path("/run/rocport/tracker.json").stat().st_mtime_ns == before and chance.random() > 0.002:
                assert agent.running(), agent.log()
                time.sleep(0.001)
            time.sleep(chance.expovariate(1 / 0.002))
            agent.stop(signal.SIGKILL)

    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_again_and_again)
        while not killing.done():
            name = f"brief-{len(containers.lifetimes)}"
            containers.start(name)
            time.sleep(chance.random() / 10)
            containers.kill(name)
        killing.result()
    agent = start_agent(host)
    wait_for_seconds(agent, "throughout", time.monotonic() - containers.lifetimes["throughout"].asked)
    containers.kill("throughout")
    wait_until_drained(host)
    drained = time.monotonic()

    lines = bill(host)
    assert {name: line["holdings"] for name, line in lines.items()} == dict.fromkeys(containers.lifetimes, 1)
    life = containers.lifetimes.pop("throughout")
    assert life.killed - life.started - SLACK <= float(lines["throughout"]["gpu_seconds"]) <= drained - life.asked
    for name, life in containers.lifetimes.items():
        # An agent that was watching may notice an end late, by at most five seconds.
        assert float(lines[name]["gpu_seconds"]) <= life.ended - life.asked + 5
    assert not list(host.path(STATE).glob("*damaged*"))
    assert query(host, "PRAGMA integrity_check") == [("ok",)]


def test_a_full_disk_stops_no_container_and_loses_nothing_even_if_the_agent_is_killed(host):
    host.sh(f"mkdir -p {STATE}; mount -t tmpfs -o size=1m lab {STATE}")
    containers = Holders(host)
    with PodResources(host) as kubelet:
        agent = start_agent(host)
        wait_for(host.path(f"{LEDGER}-journal").exists, "the first write")
        wait_for(lambda: host.sh(f"cat /dev/zero >>{STATE}/filler", check=False).returncode
                 and not host.path(f"{LEDGER}-journal").stat().st_size, "a full disk")
        containers.start("plain")
        kubelet.set([Grant("pod", ["0000:da:00.0"])])
        agent.wait_for_value(0, "ledger_writable")
        for name in "plain", "main":
            wait_for_seconds(agent, name, 1)
        containers.kill("plain")
        kubelet.set([])
        wait_for(lambda: not agent.scrape().select("container_gpu_held_seconds_total"), "both to end")
        assert agent.daemon.log().count("disk is full") == 1
        agent.daemon.stop(signal.SIGKILL)
    assert bill(host) == {}
    agent = start_agent(host)
    agent.wait_for_value(0, "ledger_writable")
    host.path(f"{STATE}/filler").unlink()
    agent.wait_for_value(1, "ledger_writable")
    wait_until_drained(host)
    assert {name: line["holdings"] for name, line in bill(host).items()} == {"plain": 1, "main": 1}
    life = containers.lifetimes["plain"]
    assert seconds(host, "plain") >= life.killed - life.started - SLACK and seconds(host, "main") >= 1


def test_clock_steps_change_no_bill(host):
    def set_clock(offset):
        host.write("/lab/clock.new", offset).rename(host.path("/lab/clock"))

    set_clock("+0")
    agent = start_agent(host, env={"LD_PRELOAD": f"/lab{LIBRARIES}/faketime/libfaketimeMT.so.1",
                                   "FAKETIME_TIMESTAMP_FILE": "/lab/clock", "FAKETIME_NO_CACHE": "1",
                                   "FAKETIME_DONT_FAKE_MONOTONIC": "1", "ASAN_OPTIONS": "verify_asan_link_order=0"})
    containers = Holders(host)
    containers.start("held")
    wait_for(lambda: bill(host), "the holding")
    now = datetime.now(timezone.utc)
    for offset, option in ("+30d", f"--from={now + timedelta(days=29)}"), ("-30d", f"--to={now - timedelta(days=29)}"):
        set_clock(offset)
        # Any start is written at once.
        containers.start(f"at{offset}".replace("+", "_"), "1", command="true")
        wait_for(lambda: seconds(host, "held", option) > 0, f"time on the clock of {offset}")
    containers.kill("held")
    wait_until_drained(host)
    life = containers.lifetimes["held"]
    assert life.killed - life.started - SLACK <= seconds(host, "held") <= time.monotonic() - life.asked
    assert bill(host)["held"]["holdings"] == 1
    assert agent.daemon.running()


def mount_disk(host):
    """/lab/disk on the ledger's folder. Nothing reaches that file unless it is flushed."""
    os.mknod(host.path("/dev/loop-control"), stat.S_IFCHR | 0o600, os.makedev(10, 237))
    device = host.run("losetup", "--find").stdout.split()[0]
    os.mknod(host.path(device), stat.S_IFBLK | 0o600, os.stat(device).st_rdev)
    host.sh(f"mkdir -p {STATE}; mount -o loop={device},commit=3600 /lab/disk {STATE}")


def test_a_power_cut_loses_nothing_that_was_written_and_the_time_without_power_is_not_billed(new_host):
    before = new_host()
    subprocess.run(["mke2fs", "-q", "-t", "ext4", before.path("/lab/disk"), "8M"], check=True)
    mount_disk(before)
    containers = Holders(before)
    containers.start("held")
    agent = start_agent(before)
    # With nothing starting or ending. A unit test bounds how far the ledger may lag.
    written = wait_for(lambda: (billed := seconds(before, "held")) > 2 and billed, "a write of the passing time")
    agent.daemon.stop(signal.SIGKILL)
    disk = before.path("/lab/disk").read_bytes()
    lived = time.monotonic() - containers.lifetimes["held"].asked

    after = new_host()
    pretend_reboot(after)
    after.write("/lab/disk", disk)
    mount_disk(after)
    agent = start_agent(after)
    Holders(after).start("later")
    wait_for_seconds(agent, "later", 1)
    agent.daemon.stop()
    assert written <= seconds(after, "held") <= lived
    assert json.loads(after.run("rocport", "usage", "--format=json").stdout)["unseen_ends"] == 1


def overwrite(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 4096)


@pytest.mark.parametrize("damage, while_running", [
    (lambda path: overwrite(path, 0), True), (lambda path: overwrite(path, 4 * 4096), False),
    (lambda path: os.truncate(path, 0), False)], ids=["heading", "page", "emptied"])
def test_a_damaged_ledger_is_reported_and_kept_and_booking_goes_on(host, damage, while_running):
    agent = start_agent(host)
    wait_for(lambda: host.path(f"{LEDGER}-journal").exists() and not host.path(f"{LEDGER}-journal").stat().st_size,
             "the first write")
    if not while_running:
        agent.daemon.stop()
    damage(host.path(LEDGER))
    damaged = host.path(LEDGER).read_bytes()
    assert f"{LEDGER} is damaged" in host.run("rocport", "usage", check=False).stderr
    Holders(host).start("held")
    if not while_running:
        agent = start_agent(host)
    agent.wait_for_value(1, "ledger_damaged_files")
    assert f"kept as {LEDGER}.damaged-1" in agent.daemon.log()
    assert host.path(f"{LEDGER}.damaged-1").read_bytes() == damaged
    assert list(bill(host)) == ["held"]


def test_a_later_releases_ledger_is_left_alone_and_holdings_wait(host):
    start_agent(host).daemon.stop()
    newer = bytearray(host.path(LEDGER).read_bytes())
    newer[63] = 3  # user_version
    host.write(LEDGER, bytes(newer))
    Holders(host).start("brief", command="true")
    agent = start_agent(host)
    agent.daemon.wait_for_log("upgrade rocport")
    agent.daemon.stop()
    assert host.path(LEDGER).read_bytes() == newer
    assert len(list(host.path("/run/rocport").glob("*/*.held"))) == 1


def test_a_ledger_that_is_moved_away_adds_up_with_its_successor(host):
    agent = start_agent(host)
    containers = Holders(host)
    containers.start("held")
    wait_for_seconds(agent, "held", 1)
    agent.daemon.stop()
    host.path(LEDGER).rename(host.path(f"{STATE}/old.db"))
    wait_for_seconds(start_agent(host), "held", 1.5)
    containers.kill("held")
    wait_until_drained(host)
    assert bill(host, f"{STATE}/old.db", LEDGER) == bill(host) != bill(host, f"{STATE}/old.db")


def test_damaged_files_under_run_keep_no_other_holding_out(host):
    Holders(host).start("held")
    host.write("/run/rocport/tracker.json", "{")
    damaged = host.write("/run/rocport/holdings/boot.7.7.held", "rocport-holding 1\n")
    damaged.with_name("boot.8.8.held").mkdir()
    agent = start_agent(host)
    wait_for(lambda: "held" in bill(host), "the sound holding")
    agent.daemon.stop()
    assert [agent.daemon.log().count(text) for text in ("is not booked", "tracker.json is damaged")] == [2, 1]


def test_an_agent_that_cannot_see_the_holders_does_not_free_their_gpus(host):
    Holders(host).start("held")
    agent = host.spawn("unshare", "--pid", "--kill-child", "--mount-proc", "rocport-agent")
    agent.wait_for_log("host's pid namespace")
    wait_for(host.path(f"{LEDGER}-journal").exists, "the first write")
    assert holders(host) == {0: ["held"]}
    assert bill(host) == {}
