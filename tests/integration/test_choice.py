"""Which GPUs a container gets: any:N beside busy and broken ones, targets, and offer = false."""

import json
import re

import pytest

from lab import bundles
from lab.bundles import SETTINGS
from lab.faults import opens_hang
from lab.images import busybox
from lab.machine import GIB, Card, Machine
from lab.plugin_node import SPEC, Node, instincts

DEVICES = "/sys/bus/pci/devices"


def start(host, selector, door="shim", check=True):
    config = bundles.spec(busybox(host), "sh", "-c", "ls /dev/dri; cat /dev/rocport/report",
                          annotations={"rocport.gpus": selector})
    return bundles.run(host, config, door, check=check)


def granted(host, selector, door="shim"):
    """Indices, on a machine with no other vendor's render node."""
    return [int(minor) - 128 for minor in re.findall(r"^renderD(\d+)$", start(host, selector, door).stdout, re.M)]


def refusal(host, selector, door="shim"):
    result = start(host, selector, door, check=False)
    assert result.returncode != 0
    return result.stderr


@pytest.mark.parametrize("door", ["shim", "hook"])
def test_any_takes_an_idle_gpu_before_a_full_one_and_never_an_unhealthy_one(new_host, door):
    host = new_host(machine=instincts(1, 1, 1, 1))
    counter = f"{DEVICES}/0000:10:00.0/ras/umc_err_count"
    host.write(counter, "ue: 0\nce: 0\n")
    assert granted(host, "any:1", door) == [0]
    host.write(counter, "ue: 5\nce: 0\n")
    Node(host).hold_memory(4000, 1, 190 * GIB)
    Node(host).hold_memory(4000, 2, 2**64 - 4096)
    host.write(f"{DEVICES}/0000:13:00.0/power/runtime_status", "error\n")
    assert granted(host, "any:1", door) == [2]
    assert granted(host, "any:2", door) == [1, 2]
    assert "0000:10:00.0 is unhealthy: ras/umc_err_count counts 5" in refusal(host, "any:3", door)
    assert granted(host, "0", door) == [0]
    host.run("rocport", "health", "accept", "0")
    assert granted(host, "any:3", door) == [0, 1, 2]


@pytest.mark.parametrize("door", ["shim", "hook"])
def test_a_card_that_hangs_is_passed_over(new_host, door):
    host = new_host(machine=instincts(1, 1))
    with opens_hang([host.path(f"{DEVICES}/0000:10:00.0/gpu_busy_percent")]):
        assert granted(host, "any:1", door) == [1]


def test_any_takes_whole_and_discrete_gpus_first(new_host):
    machine = instincts(8, 1, 1)
    machine.cards.insert(0, Card("0000:01:00.0", gfx=110003, vram=256 * GIB))
    host = new_host(machine=machine)
    assert granted(host, "any:1") == [9]
    assert granted(host, "any:2") == [9, 10]
    assert granted(host, "any:3") == [1, 2, 3]


def test_a_target_selects_its_gpus_and_a_pool_keeps_one_back_from_all_but_its_name(new_host):
    host = new_host(machine=Machine([Card("0000:10:00.0", gfx=90402), Card("0000:20:00.0", gfx=110000),
                                     Card("0000:30:00.0", gfx=90402)]))
    assert granted(host, " GFX942") == [0, 2]
    assert granted(host, "gfx1100,0", "hook") == [0, 1]
    assert "this host's targets are gfx1100, gfx942" in refusal(host, "gfx90a")

    host.write(SETTINGS, '[[pool]]\ngpus = "all"\nexclusive = true\n[[pool]]\ngpus = "gfx1100,0"\noffer = false\n')
    for door in "shim", "hook":
        assert granted(host, "all", door) == granted(host, "any:1", door) == granted(host, "gfx942", door) == [2]
        assert granted(host, "1,gfx942", door) == [1, 2]
        assert "offer = false: pci-0000-10-00.0, pci-0000-20-00.0" in start(host, "all", door).stdout
    assert "keep 2 back with offer = false" in refusal(host, "any:2")
    assert "ask for one by name: pci-0000-20-00.0" in refusal(host, "gfx1100")

    host.run("rocport", "cdi", "generate")
    nodes = {device["name"]: [node["path"] for node in device["containerEdits"]["deviceNodes"]]
             for device in json.loads(host.read(SPEC))["devices"]}
    assert nodes["all"] == ["/dev/dri/renderD130"] and nodes["1"] == ["/dev/dri/renderD129"]
