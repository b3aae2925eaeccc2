"""Exclusive GPUs, any:N and the holders in `rocport list`, on real runtimes."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.bundles import SETTINGS
from lab.engines import Docker
from lab.holders import Holders, holders, pretend_reboot
from lab.images import busybox
from lab.machine import Card, Machine

EXCLUSIVE = '[[pool]]\ngpus = "{}"\nexclusive = true\n'


def race(containers, count, selector):
    """The names of those that started, and the others' messages."""
    with ThreadPoolExecutor(count) as pool:
        results = list(pool.map(lambda number: containers.start(f"racer-{number}", selector, False), range(count)))
    return ([f"racer-{number}" for number, result in enumerate(results) if result.returncode == 0],
            [result.stderr for result in results if result.returncode != 0])


def test_of_twenty_containers_racing_for_an_exclusive_gpu_one_wins(host):
    host.write(SETTINGS, EXCLUSIVE.format(0))
    containers = Holders(host)
    [winner], refusals = race(containers, 20, "0")
    assert all(f"is exclusive and container {winner} (pid {containers.pid(winner)}) holds" in each for each in refusals)
    assert holders(host) == {0: [winner]}

    containers.kill(winner)
    assert holders(host) == {}
    containers.start("next", "0")
    for name in "one", "two":
        containers.start(name, "1")
    assert holders(host) == {0: ["next"], 1: ["one", "two"]}


@pytest.mark.parametrize("runtime, pool", [("runc", ""), ("runc", EXCLUSIVE.format("all")),
                                           ("crun", EXCLUSIVE.format("all"))], ids=["open", "runc", "crun"])
def test_racing_containers_get_separate_well_connected_gpus(new_host, runtime, pool):
    host = new_host(machine=Machine([Card(f"0000:{index + 1}0:00.0", hive=1 + index % 4) for index in range(8)]))
    host.write(SETTINGS, f'runtime = "{runtime}"\n{pool}')
    containers = Holders(host)
    winners, refusals = race(containers, 6, "any:2")
    assert len(refusals) == 2 and all("0 of this host's 8 GPUs are free" in each for each in refusals)
    held = holders(host)
    assert sorted(held[index] for index in range(4)) == [[name] for name in winners]
    for index in range(4):
        assert held[index] == held[index + 4]
        nodes = host.path(f"/proc/{containers.pid(held[index][0])}/root/dev/dri").glob("render*")
        assert sorted(node.name for node in nodes) == [f"renderD{128 + index}", f"renderD{132 + index}"]


def test_docker_users_see_who_holds_the_gpu_through_every_door(host):
    host.write(SETTINGS, EXCLUSIVE.format("all"))
    host.run("rocport", "cdi", "generate")
    docker, image = Docker(host), busybox(host)
    shim = "--runtime=rocport"
    first = docker.start([shim, "--device=amd.com/gpu=0"], image)
    second = docker.start([shim, "--annotation=rocport.gpus=any:1"], image)
    assert holders(host) == {0: [first], 1: [second]}
    assert re.search(rf"^0 +exclusive +{first} +\d+ +20\S+Z", host.run("rocport", "list").stdout, re.MULTILINE)
    for options in (["--device=amd.com/gpu=0"], [shim, "--env=AMD_VISIBLE_DEVICES=0"],
                    ["--device=amd.com/gpu=0", "--annotation=io.kubernetes.pod.uid=claimed"],
                    [shim, "--device=/dev/kfd", "--device=/dev/dri/renderD128"]):
        assert f"container {first}" in docker.run(options, image, "true", check=False).stderr
    docker("restart", first)
    assert holders(host) == {0: [first], 1: [second]}
    docker("stop", first)
    docker.run(["--device=amd.com/gpu=0"], image, "true")


def test_holdings_of_an_earlier_boot_are_free(host):
    host.write(SETTINGS, EXCLUSIVE.format(0))
    containers = Holders(host)
    containers.start("before")
    pretend_reboot(host)
    assert holders(host) == {}
    containers.start("after")
    assert len(list(host.path("/run/rocport/holdings").iterdir())) == 1


def test_a_full_run_folder_stops_only_exclusive_containers(host):
    host.write(SETTINGS, EXCLUSIVE.format(0))
    host.sh("mkdir /run/rocport; mount -t tmpfs -o size=4k lab /run/rocport; echo >/run/rocport/filler")
    containers = Holders(host)
    containers.start("open", "1")
    assert "No space left" in containers.start("exclusive", "0", check=False).stderr


def test_any_user_can_list_holders_and_none_can_take_the_lock(host):
    host.write(SETTINGS, EXCLUSIVE.format(0))
    Holders(host).start("held")
    as_nobody = ("runuser", "-u", "nobody", "--")
    assert " held " in host.run(*as_nobody, "rocport", "list").stdout
    assert "denied" in host.run(*as_nobody, "flock", "/run/rocport/holdings.lock", "true", check=False).stderr


@pytest.mark.parametrize("settings", ["[[pool", EXCLUSIVE.format(0) * 2])
def test_list_prints_the_gpus_whatever_else_is_broken(host, settings):
    host.write(SETTINGS, settings)
    host.sh("mkdir -p /run/rocport/holdings; chmod 0 /run/rocport/holdings")
    as_nobody = ("runuser", "-u", "nobody", "--", "rocport", "list")
    table = host.run(*as_nobody)
    assert "renderD129" in table.stdout
    assert "settings are left out" in table.stderr and "/run/rocport/holdings: Permission denied" in table.stderr
    gpu = json.loads(host.run(*as_nobody, "--json").stdout)["gpus"][0]
    assert (gpu["holders"], gpu["exclusive"]) == (None, None)
