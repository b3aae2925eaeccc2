"""What only a real AMD GPU can show. Engines run in a test host; the machine's own set-up is not changed."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from lab import hip, images, rocm, this_machine
from lab.agent import Agent
from lab.doors import Door, Way
from lab.host import BUILD, LIBRARIES, Host

WAYS = [Way("debian13", 2, "docker", "runc", "shim"), Way("debian13", 2, "docker", "runc", "cdi"),
        Way("debian13", 2, "podman", "crun", "hook")]
# A rehearsal checks these tests themselves, and says nothing about hardware.
REHEARSAL = bool(os.environ.get("ROCPORT_REHEARSE"))
ROCMINFO = rocm.ROCMINFO if REHEARSAL else rocm.ROCMINFO[-1:]


@pytest.fixture
def trees():
    """This machine's own ROCm, to be bound into a test host."""
    if not REHEARSAL and not this_machine.has_gpus():
        pytest.exit("This machine has no AMD GPU with KFD, so nothing was verified.", returncode=1)
    return {} if REHEARSAL else {str(path): path for path in Path("/opt").glob("*")
                                 if re.match("rocm|amdgpu", path.name) and not path.is_symlink()}


def host_with(trees):
    return Host(machine=None if REHEARSAL else this_machine.ThisMachine(), binds=trees)


@pytest.fixture
def host(trees):
    with host_with(trees) as host:
        if not any("rocm" in path for path in trees):
            rocm.install(host)
        yield host


def gpus_of(host):
    return json.loads(host.run("rocport", "list", "--json").stdout)["gpus"]


def test_describe_the_machine(host):
    print("\nREHEARSAL on a simulated host" if REHEARSAL else "", os.uname().release, os.uname().machine)
    print(host.run("rocport", "--version").stdout, host.run("rocport", "list").stdout, sep="")
    assert gpus_of(host)


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_nobody_opens_one_gpu_and_the_runtime_sees_only_that_one(host, way):
    door, image, gpus = Door(host, way), rocm.slim_image(host), gpus_of(host)
    for gpu in {gpus[0]["id"]: gpus[0], gpus[-1]["id"]: gpus[-1]}.values():
        report = door.run(gpu["id"], image, "probe").stdout
        assert images.results(report) == images.opens(gpu["render_minor"])
        assert REHEARSAL or "ENXIO" not in report, "no driver answered"
        output = door.run(gpu["id"], image, *ROCMINFO, wishes={"rocm": "host"}, sysfs=REHEARSAL).stdout
        assert rocm.listed_gpus(output) == [gpu["uuid"] or "GPU-XX"]
        assert re.findall(r"Name: +(gfx\w+)", output) == [gpu["gfx_target"]]
        assert re.findall(r"Compute Unit: +(\d+)", output)[-1] == str(gpu["cu_count"])


def test_the_runtime_sees_all_gpus_when_all_are_granted(host):
    output = Door(host, WAYS[0]).run("all", rocm.slim_image(host), *ROCMINFO, sysfs=REHEARSAL).stdout
    assert len(rocm.listed_gpus(output)) == len(gpus_of(host))


def test_the_agent_finds_every_gpu_healthy_and_reads_its_sensors(host):
    metrics = Agent(host).wait_for_value(1, "gpu_healthy", gpu=gpus_of(host)[0]["id"])
    assert [sample.value for sample in metrics.select("gpu_healthy")] == [1] * len(gpus_of(host))
    print(*(f"{sample.name} {sample.labels} {sample.value}" for sample in metrics.samples
            if sample.name.startswith("rocport_")), sep="\n")


def burn_image(host):
    """The slim image with rocport-burn and OpenCL's loader."""
    root = rocm.slim_image(host, "burn", None, "libgcc_s.so.1", "libstdc++.so.6")
    shutil.copy(BUILD / "bin/rocport-burn", host.path(f"{root}/bin"))
    shutil.copy(f"{LIBRARIES}/libOpenCL.so.1", host.path(root + LIBRARIES))
    host.path(f"{root}/tmp").chmod(0o1777)
    # Where the compiler of the lab's tree looks for OpenCL's header.
    host.path(f"{root}/usr/lib/llvm-17").symlink_to("/opt/rocm/lib/llvm")
    return root


def test_every_gpu_computes_right_under_load(trees):
    """It takes a minute, and most of each GPU's free memory."""
    if not any(found for tree in trees.values() for found in tree.glob("**/lib/libamdocl64.so*")):
        trees = {hip.ROCM: hip.rocm_tree("debian13")}
    rehearsed = ["LD_PRELOAD=/stand-in.so", "rocport-burn", "--memory=4", "--timeout=30"]
    with host_with(trees) as host:
        ran = Door(host, WAYS[0]).run("all", burn_image(host), "env", "GLIBC_TUNABLES=glibc.rtld.execstack=2",
                                      *(rehearsed if REHEARSAL else ["rocport-burn"]), "--json",
                                      wishes={"rocm": "host"}, sysfs=REHEARSAL, check=False)
        print("", ran.stderr, ran.stdout, sep="\n")
        report = json.loads(ran.stdout)
        assert report["problems"] == []
        assert sorted(each["render_node"] for each in report["devices"]) == sorted(
            f"/dev/dri/renderD{gpu['render_minor']}" for gpu in gpus_of(host))
    # The stand-in runs no kernel, and that must not pass.
    assert {each["result"] for each in report["devices"]} == {"hung" if REHEARSAL else "passed"}
    assert ran.returncode == (1 if REHEARSAL else 0)
