"""The main job: as nobody, in a plain Debian image, real ROCm programs run on the tree that the host lends.

The stand-in answers for the driver, so no kernel is launched.
"""

import base64
import json
import struct

import pytest

from lab import hip
from lab.control_plane import ControlPlane, kubernetes_host
from lab.engines import Docker
from lab.gpu_node import GPU, four_gpus, kubelet_request, serve_gpus
from lab.host import LIBRARIES, Host
from lab.native_node import NativeNode
from lab.pods import NOBODY, Pod, container, delete_all

ADDRESSES = {f"pci-0000-{bus}-00.0": f"0000:{bus}:00.0" for bus in ("3d", "da", "db", "dc")}
LIST = ("env", "LD_PRELOAD=/stand-in.so", "hip-program", "list")
# What it takes to load the tree with no rocport: volumes, as {in the container: on the host}, and a search path.
BY_HAND = {"/rocm": hip.ROCM, "/host": LIBRARIES}
LIST_BY_HAND = ("env", "LD_LIBRARY_PATH=/rocm/lib:/host", *LIST)
# A container's own /sys would not show the simulated GPUs.
SYS = {"/sys": "/sys"}


def listed(output):
    count, *addresses = output.split()
    assert int(count) == len(addresses)
    return addresses


def assert_compiles_for_gfx90a(run):
    code = base64.b64decode(run("bash", "-o", "pipefail", "-c", "hip-program compile gfx90a | base64"))
    magic, machine, flags = struct.unpack_from("<4s14xH28xI", code)
    amdgpu, gfx90a = 224, 0x3F
    assert (magic, machine, flags & 0xFF) == (b"\x7fELF", amdgpu, gfx90a)
    assert b"double_each.kd" in code


def assert_rocm_smi_runs(run):
    """It reads sysfs, and so shows every GPU of the host."""
    cards = json.loads(run(f"{hip.ROCM}/bin/rocm-smi", "--showbus", "--showmeminfo", "vram", "--json")).values()
    assert {card["PCI Bus"].lower(): int(card["VRAM Total Memory (B)"]) for card in cards} == dict.fromkeys(
        ADDRESSES.values(), 16 << 30)


@pytest.fixture(scope="module")
def rocm(rocm_name):
    return hip.rocm_tree(rocm_name)


@pytest.fixture(scope="module")
def in_docker(rocm):
    """Makes a function that runs a command with these options, and returns its output."""
    with Host(machine=four_gpus(), binds={hip.ROCM: rocm}) as host:
        host.sh("rocport configure docker; rocport cdi generate")
        docker, image = Docker(host, None), hip.hip_image(host, rocm)

        def runner(*options, volumes=SYS, user="nobody"):
            mounts = [f"--volume={source}:{target}:ro" for target, source in volumes.items()]
            return lambda *command: docker.run([f"--user={user}", *mounts, *options], image, *command).stdout

        yield runner


@pytest.mark.parametrize("options, addresses", [
    (["--runtime=rocport", "--env=AMD_VISIBLE_DEVICES=1"], ["0000:da:00.0"]),
    (["--runtime=rocport", "--env=AMD_VISIBLE_DEVICES=0,3"], ["0000:3d:00.0", "0000:dc:00.0"]),
    (["--device=amd.com/gpu=2"], ["0000:db:00.0"]),
], ids=["one", "two", "cdi"])
def test_in_docker_hip_lists_exactly_the_granted_gpus(in_docker, options, addresses):
    assert listed(in_docker(*options)(*LIST)) == addresses


@pytest.mark.parametrize("check", [assert_compiles_for_gfx90a, assert_rocm_smi_runs])
def test_in_docker_the_trees_tools_work(in_docker, check):
    check(in_docker("--runtime=rocport", "--env=AMD_VISIBLE_DEVICES=1"))


def test_in_docker_without_rocport_hip_finds_no_gpu(in_docker):
    devices = "--device=/dev/kfd", "--device=/dev/dri"
    assert listed(in_docker(*devices, volumes=SYS | BY_HAND)(*LIST_BY_HAND)) == []
    # So the cause is who may open the nodes, and nothing else in this set-up.
    assert listed(in_docker(*devices, volumes=SYS | BY_HAND, user="root")(*LIST_BY_HAND)) == [*ADDRESSES.values()]
    assert "libamdhip64" not in in_docker(*devices)("/sbin/ldconfig", "--print-cache")


@pytest.fixture(scope="module")
def node(rocm):
    with kubernetes_host() as host:
        plane = ControlPlane(host)
        plane.start_scheduler()
        with NativeNode(plane, machine=four_gpus(), binds={hip.ROCM: rocm}) as node:
            serve_gpus(node, settings="")
            node.import_image(hip.hip_image(node.host, rocm))
            yield node


@pytest.fixture
def new_pod(node):
    def make(name, gpus, volumes=SYS):
        mounts = [{"name": f"v{n}", "mountPath": path, "readOnly": True} for n, path in enumerate(volumes)]
        sources = [{"name": f"v{n}", "hostPath": {"path": path}} for n, path in enumerate(volumes.values())]
        return Pod(node.plane, name, container({GPU: gpus}, image="localhost/debian:latest", volumeMounts=mounts),
                   volumes=sources)

    node.wait_for_allocatable(GPU, len(ADDRESSES))
    yield make
    delete_all(node.plane)


def test_in_pods_hip_lists_exactly_the_granted_gpus_and_the_trees_tools_work(node, new_pod):
    pods = {1: new_pod("one", 1), 2: new_pod("two", 2)}
    for count, pod in pods.items():
        assert pod.running().run("id", "--user") == f"{NOBODY}\n"
        granted = [ADDRESSES[device["name"].split("=")[1]] for device in kubelet_request(node, pod)["CDI_devices"]]
        assert listed(pod.run(*LIST)) == sorted(granted) and len(granted) == count
    assert_compiles_for_gfx90a(pods[1].run)
    assert_rocm_smi_runs(pods[1].run)


def test_in_a_pod_without_rocport_hip_finds_no_gpu(new_pod):
    pod = new_pod("by-hand", 0, SYS | BY_HAND | {"/dev/kfd": "/dev/kfd", "/dev/dri": "/dev/dri"}).running()
    assert listed(pod.run(*LIST_BY_HAND)) == []
