"""rocport partition, on cards whose driver is simulated."""

import json
import signal

import pytest

from lab import bundles
from lab.bundles import SETTINGS
from lab.holders import Holders, holders
from lab.host import wait_for
from lab.images import busybox
from lab.machine import Card
from lab.partitions import Driver, splittable
from lab.plugin_node import SPEC

FIRST, SECOND, DESKTOP = "0000:10:00.0", "0000:11:00.0", "0000:c0:00.0"
KEPT = "/etc/rocport/partitions.toml"


def with_desktop(*partitions):
    machine = splittable(*partitions)
    machine.cards.append(Card(DESKTOP))
    return machine


@pytest.fixture
def host(new_host):
    return new_host(machine=with_desktop(1, 1))


@pytest.fixture
def driver(host):
    with Driver(host) as driver:
        yield driver


def partition(host, *arguments):
    return host.run("rocport", "partition", *arguments)


def modes(host):
    return [card["compute_partition"] for card in json.loads(partition(host, "--json").stdout)["cards"]]


def refusal(host, *arguments, status=1, before=()):
    earlier = modes(host)
    result = host.run(*before, "rocport", "partition", *arguments, check=False)
    assert result.returncode == status and modes(host) == earlier, result
    return result.stderr


def test_a_card_is_split_and_joined_beside_a_container_and_the_spec_follows(host, driver):
    host.run("rocport", "cdi", "generate")
    Holders(host).start("bystander", SECOND)
    assert partition(host, "0", "cpx", "--dry-run").stdout == f"Would change {FIRST} from SPX to CPX.\n"
    assert modes(host) == ["SPX", "SPX", None]

    assert partition(host, "0", "cpx").stdout == f"{FIRST} is now in CPX, as GPUs 0-7.\n"
    assert "pci-0000-10-00.0-p7" in host.read(SPEC)
    assert holders(host) == {8: ["bystander"]}
    assert [line.split() for line in partition(host).stdout.splitlines()[1:]] == [
        [FIRST, "0-7", "CPX", "SPX,DPX,QPX,CPX", "NPS1", "NPS1,NPS4", "-"],
        [SECOND, "8", "SPX", "SPX,DPX,QPX,CPX", "NPS1", "NPS1,NPS4", "-"], [DESKTOP, "9", *"-----"]]

    assert partition(host, "pci-0000-10-00.0-p3", "SPX").stdout == f"{FIRST} is now in SPX, as GPU 0.\n"
    assert "-p7" not in host.read(SPEC)
    assert partition(host, SECOND, "SPX").stdout == f"{SECOND} is already in SPX.\n"
    assert driver.changes == [(FIRST, "CPX"), (FIRST, "SPX")]


def test_several_cards_are_those_that_the_indices_meant_at_the_outset(host, driver):
    host.write(SETTINGS, '[[pool]]\ngpus = "2"\noffer = false\n')
    assert "names '2', which can mean another GPU" in partition(host, "0,1", "QPX").stderr
    assert modes(host) == ["QPX", "QPX", None]
    partition(host, "all", "DPX")
    assert modes(host) == ["DPX", "DPX", None]


def test_what_cannot_be_done_is_refused_with_the_cause(host):
    assert "lacks the mode TPX in the memory mode NPS1; it has SPX, DPX, QPX, CPX" in refusal(host, "0", "TPX")
    assert f"{DESKTOP} cannot be partitioned" in refusal(host, "0,2", "CPX")
    assert "is not a mode" in refusal(host, "0", "eight", status=2)
    assert "matches no GPU" in refusal(host, "7", "CPX")
    assert "names no particular GPU" in refusal(host, "any:1", "CPX")
    assert "only root" in refusal(host, "0", "CPX", before=["setpriv", "--reuid=65534"])
    host.path(f"/sys/bus/pci/devices/{SECOND}/current_compute_partition").chmod(0o444)
    assert "virtual function" in refusal(host, "all", "CPX")


def test_a_card_in_use_is_refused_with_its_holders_and_no_other_is_changed(host):
    containers = Holders(host)
    containers.start("tenant", SECOND)
    for options in [], ["--dry-run"]:
        assert f"{SECOND} is in use by container tenant" in refusal(host, "0,1", "CPX", *options)
    containers.kill("tenant")
    host.write(f"/sys/class/kfd/kfd/proc/1/vram_{host.machine.devices()[1].gpu_id}", "4096\n")
    assert "(pid 1)" in refusal(host, "1", "CPX")


@pytest.mark.parametrize("error, cause", [("EBUSY", "/dev/kfd open, on whatever card: "), ("EPERM", "being reset")])
def test_a_refusal_by_the_driver_is_explained(host, error, cause):
    host.path("/sys/class/kfd/kfd/proc/1").mkdir()
    file = f"/sys/devices/pci0000:10/{FIRST}/current_compute_partition"
    result = host.run("strace", "-o/dev/null", "-P", file, f"--inject=write:error={error}", "rocport", "partition", "0",
                      "CPX", check=False)
    assert result.returncode == 1 and cause in result.stderr


def test_starts_keep_off_the_changing_card_alone_until_the_command_ends_in_any_way(host, driver):
    driver.may_go_on.clear()
    command = host.spawn("rocport", "partition", "0", "CPX")
    wait_for(lambda: driver.changes, "the change to begin")
    image = busybox(host)
    listed = bundles.add_nodes(bundles.spec(image, "true"), host, "/dev/kfd", "/dev/dri/renderD128")
    for config, door in [(bundles.spec(image, "true", annotations={"rocport.gpus": FIRST}), "shim"),
                         (bundles.spec(image, "true", annotations={"rocport.gpus": "all"}), "hook"), (listed, "hook")]:
        result = bundles.run(host, config, door, check=False)
        assert result.returncode != 0 and "is changing its partition mode" in result.stderr
    containers = Holders(host)
    containers.start("other", "any:1")
    assert holders(host) == {1: ["other"]}
    command.stop(signal.SIGKILL)
    containers.start("after", FIRST)


def test_a_spec_that_the_timer_took_away_during_the_change_comes_back(host, driver):
    host.run("rocport", "cdi", "generate")
    driver.may_go_on.clear()
    command = host.spawn("rocport", "partition", "0", "DPX")
    wait_for(lambda: driver.changes, "the change to begin")
    host.path(SPEC).unlink()
    driver.may_go_on.set()
    assert command.wait() == 0 and "pci-0000-10-00.0-p1" in host.read(SPEC)


def test_a_memory_mode_gets_steps_and_no_write(host):
    steps = partition(host, "all", "nps4").stdout
    assert f"echo NPS4 >/sys/bus/pci/devices/{SECOND}/current_memory_partition" in steps
    assert "modprobe -r amdgpu && modprobe amdgpu" in steps and DESKTOP not in steps
    assert host.read(f"/sys/bus/pci/devices/{SECOND}/current_memory_partition") == "NPS1\n"
    assert "lacks the mode NPS2; it has NPS1, NPS4" in refusal(host, "0", "NPS2")


def test_kept_modes_are_set_again_after_a_boot_on_the_same_cards_only(host):
    with Driver(host):
        partition(host, "all", "DPX", "--persist", "--dry-run")
        assert host.read(KEPT) is None
        partition(host, "all", "DPX", "--persist")
        assert "returns to DPX at the next boot" in partition(host, FIRST, "SPX").stderr
    booted = with_desktop(1, 1)
    booted.cards[0].device_id = 0x75A0
    host.set_machine(booted)
    host.sh("rm -r /run/rocport-node")
    with Driver(host):
        result = host.run("rocport", "partition", "--restore", check=False)
    assert result.returncode == 1 and f"{FIRST} is not the 1002:74a1 that it was" in result.stderr
    assert modes(host) == ["SPX", "DPX", None]
    partition(host, FIRST, "--forget")
    assert partition(host, "--restore").stdout == f"{SECOND} is already in DPX.\n"
    partition(host, "1", "--forget")
    assert host.read(KEPT) is None
