"""Debian 12 on its own Linux 6.1, with AppArmor confining the containers. In order: ROCm, then opens that succeed."""

import pytest

from lab import rocm
from lab.guest import Guest
from lab.host import Host
from lab.images import IMAGE, opens, results
from lab.machine import Card, Machine
from lab.updates import Engine, set_engines_up

# GPU 1 probes first, and so has the render node that vgem will take. ROCr finds no GPU unless KFD's NUMA nodes are the
# guest's own. No driver is ever given major 120.
MACHINE = Machine([Card("0000:da:00.0", unique_id=0x0123456789ABCDEF), Card("0000:3d:00.0", unique_id=1)],
                  cpu_nodes=1, kfd_major=120)
WAYS = [("docker", "shim", "runc", "docker-default"), ("podman", "hook", "runc", "docker-default"),
        ("podman", "hook", "crun", "containers-default"), ("podman", "cdi", "crun", "containers-default")]


@pytest.fixture(scope="module")
def guest():
    with Host("guest12") as host:
        rocm.lay_out(host.path("/lab/rocm"), "5.2.3", host.release)
        rocm.slim_image(host, "busybox")
        with Guest(host, MACHINE, release=host.release, kernel=["lsm=landlock,lockdown,yama,apparmor"]) as guest:
            assert guest.read("/proc/sys/kernel/osrelease").startswith("6.1.")
            guest.run("cp", "-a", "/lab/rocm", "/opt/rocm")
            set_engines_up(guest, host)
            yield guest


@pytest.fixture(scope="module")
def with_drivers(guest):
    """vgem stands behind the render node, and /dev/kfd takes the number of /dev/vcs."""
    guest.sh("modprobe vgem; rm /dev/kfd; mknod -m 660 /dev/kfd c 7 0; echo 7:0 >/sys/devices/virtual/kfd/kfd/dev")
    return guest


def run_confined(guest, way, script):
    """The output of `script`, in a container that has shown itself to be nobody's and confined."""
    engine, door, runtime, profile = way
    client = Engine(guest, engine, door, runtime)
    options = [f"--security-opt=apparmor={profile}"] if (engine, profile) == ("podman", "docker-default") else []
    output = client("run", "--rm", *client.run_options, *options, "--volume=/sys:/sys:ro", IMAGE, "/bin/sh", "-ec",
                    f"cat /proc/self/attr/current; id -u; {script}")
    label, user, rest = output.split("\n", 2)
    assert label.startswith(profile) and label.endswith(" (enforce)") and user == "65534"
    return rest


@pytest.mark.parametrize("way", WAYS, ids="-".join)
def test_a_confined_container_gets_only_its_gpu_and_runs_the_hosts_rocm(guest, way):
    nodes, rocminfo = run_confined(guest, way, f"/bin/probe; echo; {' '.join(rocm.ROCMINFO)}").split("\n\n", 1)
    assert results(nodes) == opens(128)
    assert rocm.listed_gpus(rocminfo) == ["GPU-0123456789abcdef"]


@pytest.mark.parametrize("way", WAYS[:2], ids="-".join)
def test_a_confined_container_really_opens_its_nodes(with_drivers, way):
    report = run_confined(with_drivers, way, "/bin/probe")
    assert dict(line.split()[:2] for line in report.splitlines()) == {"/dev/kfd": "OK", "/dev/dri/renderD128": "OK"}
