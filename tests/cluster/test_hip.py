"""The main job: as nobody, in a plain Debian image, real ROCm programs run on the tree that the host lends.

The stand-in answers for the driver, so no kernel is launched.
"""

import base64
import json
import os
import struct

import pytest

from lab import hip
from lab.control_plane import ControlPlane, kubernetes_host
from lab.engines import Docker, Podman
from lab.gpu_node import GPU, four_gpus, kubelet_request, serve_gpus
from lab.host import LIBRARIES, Host
from lab.native_node import NativeNode
from lab.pods import NOBODY, Pod, container, delete_all

ADDRESSES = {f"pci-0000-{bus}-00.0": f"0000:{bus}:00.0" for bus in ("3d", "da", "db", "dc")}
WITH_DRIVER = ("env", "LD_PRELOAD=/stand-in.so")
LIST = (*WITH_DRIVER, "hip-program", "list")
# What it takes to load the tree with no rocport: volumes, as {in the container: on the host}, and a search path.
BY_HAND = {"/rocm": hip.ROCM, "/host": LIBRARIES}
LIST_BY_HAND = ("env", "LD_LIBRARY_PATH=/rocm/lib:/host", *LIST)
# A container's own /sys would not show the simulated GPUs.
SYS = {"/sys": "/sys"}
# HIP by its path, as torch loads it; then the bare names that RCCL, hipRTC and torch's SMI hook try.
LOAD_AS_TORCH = f"""
import contextlib, ctypes, re
count = ctypes.c_int()
ctypes.CDLL("{hip.TORCH_LIBRARIES}/libamdhip64.so.6").hipGetDeviceCount(ctypes.byref(count))
for name in "libhsa-runtime64.so", "libamdhip64.so", "libamd_comgr.so", "librocm_smi64.so":
    with contextlib.suppress(OSError):
        ctypes.CDLL(name)
print(count.value, *set(re.findall(r"/\\S*/lib(?:hsa|amd|hip|roc)\\S*", open("/proc/self/maps").read())))
"""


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
    cards = json.loads(run("rocm-smi", "--showbus", "--showmeminfo", "vram", "--json")).values()
    assert {card["PCI Bus"].lower(): int(card["VRAM Total Memory (B)"]) for card in cards} == dict.fromkeys(
        ADDRESSES.values(), 16 << 30)


def assert_a_stranger_can_use_the_whole_tree(run):
    """`run` starts as root. The entrypoint becomes a user that the image does not know, in no group."""
    def as_stranger(*command):
        return run("setpriv", "--reuid=4242", "--regid=4242", "--clear-groups", "--reset-env", *command)

    assert as_stranger("id", "--groups") == "4242\n"
    assert as_stranger(*WITH_DRIVER, "rocminfo").count("Name:                    gfx90a") == 1
    platforms = as_stranger(*WITH_DRIVER, "clinfo", "--list")
    assert "AMD Accelerated Parallel Processing" in platforms and platforms.count("gfx90a") == 1
    # It opens libdrm by its bare name. The calls then fail, since no driver answers them.
    assert "Fail to open" not in as_stranger("sh", "-c", "rocm-smi --showproductname 2>&1")
    assert_rocm_smi_runs(as_stranger)
    assert_compiles_for_gfx90a(as_stranger)


def assert_torch_maps_only_its_own_rocm(run):
    # The loader of Debian 13 wants leave to give comgr 6.0 the stack that it asks for.
    gpus, *paths = run(*WITH_DRIVER, "GLIBC_TUNABLES=glibc.rtld.execstack=2", "python3", "-c", LOAD_AS_TORCH).split()
    assert gpus == "1" and f"{hip.TORCH_LIBRARIES}/libhsa-runtime64.so.1" in paths
    assert {os.path.dirname(path) for path in paths} == {hip.TORCH_LIBRARIES}
    assert "ROCm: the image's own" in run("cat", "/dev/rocport/report")


@pytest.fixture(scope="module")
def rocm(rocm_name):
    return hip.rocm_tree(rocm_name)


@pytest.fixture(scope="module")
def gpu_host(rocm):
    with Host(machine=four_gpus(), binds={hip.ROCM: rocm}) as host:
        hip.hip_image(host, rocm)
        hip.torch_image(host)
        yield host


def runner_for(engine):
    """Makes a function that runs a command with these options, and returns its output."""
    def runner(*options, volumes=SYS, user="nobody", image="debian"):
        mounts = [f"--volume={source}:{target}:ro" for target, source in volumes.items()]
        return lambda *command: engine.run([f"--user={user}", *mounts, *options], f"/lab/images/{image}",
                                           *command).stdout

    return runner


@pytest.fixture(scope="module")
def in_docker(gpu_host):
    gpu_host.sh("rocport configure docker; rocport cdi generate")
    return runner_for(Docker(gpu_host, None))


@pytest.fixture(scope="module")
def in_podman(gpu_host):
    podman = Podman(gpu_host, "crun")
    gpu_host.sh("rocport configure podman")
    return runner_for(podman)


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


@pytest.mark.parametrize("engine, options", [("in_docker", ["--runtime=rocport", "--env=AMD_VISIBLE_DEVICES=1"]),
                                             ("in_podman", ["--annotation=rocport.gpus=1"])], ids=["docker", "podman"])
def test_a_slim_image_gets_the_whole_tree_and_one_with_its_own_gets_none(request, rocm, engine, options):
    runner = request.getfixturevalue(engine)
    assert_a_stranger_can_use_the_whole_tree(runner(*options, user="root"))
    assert_torch_maps_only_its_own_rocm(runner(*options, image="torch"))


def test_in_docker_a_container_with_no_gpu_can_compile(in_docker):
    assert_compiles_for_gfx90a(in_docker("--runtime=rocport", "--env=ROCPORT_ROCM=host"))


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
            node.import_image(hip.torch_image(node.host))
            yield node


@pytest.fixture
def new_pod(node):
    def make(name, gpus, volumes=SYS, image="debian", **fields):
        mounts = [{"name": f"v{n}", "mountPath": path, "readOnly": True} for n, path in enumerate(volumes)]
        sources = [{"name": f"v{n}", "hostPath": {"path": path}} for n, path in enumerate(volumes.values())]
        main = container({GPU: gpus}, image=f"localhost/{image}:latest", volumeMounts=mounts, **fields)
        return Pod(node.plane, name, main, volumes=sources)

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


def test_in_pods_a_slim_image_gets_the_whole_tree_and_one_with_its_own_gets_none(new_pod):
    slim, torch = new_pod("slim", 1, securityContext={"runAsUser": 0}), new_pod("torch", 1, image="torch")
    assert_a_stranger_can_use_the_whole_tree(slim.running().run)
    assert_torch_maps_only_its_own_rocm(torch.running().run)


def test_in_a_pod_without_rocport_hip_finds_no_gpu(new_pod):
    pod = new_pod("by-hand", 0, SYS | BY_HAND | {"/dev/kfd": "/dev/kfd", "/dev/dri": "/dev/dri"}).running()
    assert listed(pod.run(*LIST_BY_HAND)) == []
