"""While the agent is away, the files of ended containers leave room in /run, and the loss is counted."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import bundles
from lab.holders import Holders, holders
from lab.images import busybox

RUN = "/run/rocport"


def without_agent(host, options):
    host.write("/var/lib/rocport/ledger.db", "")
    host.sh(f"mkdir {RUN}; mount -t tmpfs -o {options} lab {RUN}")


def churn(host, count, selector="0"):
    image = busybox(host)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: bundles.run(host, bundles.spec(image, "true", annotations={"rocport.gpus": selector})),
                      range(count)))


def files(host, folder):
    return len(os.listdir(host.path(f"{RUN}/{folder}")))


def dropped(host):
    return int((host.read(f"{RUN}/dropped") or "none 0").split()[1])


@pytest.mark.parametrize("options", ["size=256k", "nr_inodes=64"])
def test_a_quarter_of_a_small_run_stays_free_and_every_container_is_kept_or_counted(host, system_log, options):
    without_agent(host, options)
    churn(host, 90)
    assert 30 < files(host, "ended") <= 48
    assert files(host, "ended") + files(host, "holdings") + dropped(host) == 90
    assert system_log().count("counted and not billed") == 1

    host.sh(f"rm {RUN}/ended/*")
    before = dropped(host)
    churn(host, 10)
    assert files(host, "ended") > 0 and dropped(host) == before


def test_no_more_than_the_cap_wait_in_a_large_run(host):
    without_agent(host, "size=1g,nr_inodes=1m")
    host.sh(f"mkdir -m 700 {RUN}/ended; cd {RUN}/ended; seq 49998 | xargs touch")
    for _ in range(6):
        churn(host, 1)
    assert (files(host, "ended"), dropped(host)) == (50_000, 3)


@pytest.mark.parametrize("options, fill", [("size=64k", "cat /dev/zero >filler"),
                                           ("nr_inodes=16", "seq 16 | xargs touch")], ids=["blocks", "inodes"])
def test_drops_are_counted_in_a_run_that_is_full(host, options, fill):
    without_agent(host, options)
    churn(host, 2)
    containers = Holders(host)
    for name in "one", "two", "three":
        containers.start(name)
    for name in "one", "two", "three":
        containers.kill(name)
    assert "No space left" in host.sh(f"cd {RUN}; {fill}", check=False).stderr
    containers.start("next")
    assert dropped(host) == 3 and holders(host) == {0: ["next"]}
