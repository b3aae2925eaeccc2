"""Many starts at once, and GPUs that come and go under them."""

import contextlib
import ctypes
import os
import struct

from lab import bundles, rocm
from lab.engines import SHIM, Docker
from lab.host import wait_for
from lab.machine import TOPOLOGY

STARTS = int(os.environ.get("ROCPORT_STRESS_STARTS", 2000))
# Each container checks itself: its GPU opens, the other is absent, ROCm is there, and it inherited no descriptor.
SELF_CHECK = ("test \"$(probe | grep -c ENXIO)\" = 2; test -c /dev/dri/renderD129; test -e /opt/rocm/bin/rocminfo; "
              "test \"$(echo $(ls /proc/self/fd))\" = '0 1 2 3'; echo served")


def our_device_programs():
    """The ids of the loaded eBPF programs named rocport."""
    def bpf(command, request):
        number = {"x86_64": 321, "aarch64": 280}[os.uname().machine]
        return ctypes.CDLL(None).syscall(number, command, request, len(request))

    next_id, fd_by_id, info_by_fd = 11, 13, 15
    found, cursor = set(), ctypes.create_string_buffer(12)
    while bpf(next_id, cursor) == 0:
        cursor[:4] = cursor[4:8]
        descriptor = bpf(fd_by_id, ctypes.create_string_buffer(cursor[:4], 12))
        if descriptor >= 0:
            info = ctypes.create_string_buffer(80)
            bpf(info_by_fd, ctypes.create_string_buffer(struct.pack("IIQ", descriptor, 80, ctypes.addressof(info)), 16))
            os.close(descriptor)
            found |= {cursor[:4]} if info[64:].startswith(b"rocport") else set()
    return found


def open_files(pid):
    """Sockets are left out, since Docker keeps a pool of them that grows with load."""
    count = 0
    for entry in os.scandir(f"/proc/{pid}/fd"):
        with contextlib.suppress(FileNotFoundError):
            count += not os.readlink(entry).startswith("socket:")
    return count


def bundle_start(host, image, door, script):
    config = bundles.spec(image, "sh", "-ec", script, annotations={"rocport.gpus": "pci-0000-da-00.0"})
    config["linux"]["rootfsPropagation"] = "rshared"
    config["mounts"].append(bundles.bind("/srv", "/data", "rshared"))
    folder = bundles.write(host, bundles.add_hook(config) if door == "hook" else config)
    return f"{SHIM if door == 'shim' else 'runc'} run -b {folder} {os.path.basename(folder)}"


def run_32_at_a_time(host, commands):
    return host.run("xargs", "--max-procs=32", "--delimiter=\n", "--max-args=1", "sh", "-c", stdin="\n".join(commands),
                    check=False, timeout=1800)


def test_starts_through_all_doors_fail_nowhere_and_leak_nothing(host):
    rocm.install(host)
    image = rocm.slim_image(host)
    host.write(f"{image}/self-check", SELF_CHECK)
    host.run("rocport", "cdi", "generate")
    docker = Docker(host)
    by_cdi = (f"/usr/bin/docker run --rm --network=none --user=65534 --device=amd.com/gpu=1 {docker.image(image)} "
              "sh -e /self-check")
    host.sh(by_cdi)

    name = bundle_start(host, image, "hook", "").split()
    host.run("runc", "create", *name[2:])
    assert our_device_programs(), "the leak check would see nothing"
    host.run("runc", "delete", "--force", name[-1])
    programs = our_device_programs()
    mounts = host.path("/proc/1/mountinfo").read_text()
    descriptors = open_files(docker.daemon.pid)

    result = run_32_at_a_time(host, [by_cdi if number % 3 == 0 else
                                     bundle_start(host, image, ("shim", "hook")[number % 3 - 1], SELF_CHECK)
                                     for number in range(STARTS)])
    assert (result.returncode, result.stderr, result.stdout.count("served")) == (0, "", STARTS)

    wait_for(lambda: host.path("/proc/1/mountinfo").read_text() == mounts, "the mount table to be as before")
    wait_for(lambda: our_device_programs() <= programs, "our device programs to be freed")
    wait_for(lambda: open_files(docker.daemon.pid) <= descriptors, "Docker's descriptors")
    assert not host.sh("find /run/rocport /run/cdi /lab/bundles /lab/images /srv -name '.rocport*'").stdout
    # With no agent to take them, the holdings of ended containers are pruned.
    assert len(host.sh("find /run/rocport -type f").stdout.split()) < 200


def test_a_gpu_that_comes_and_goes_is_granted_whole_or_refused(host):
    image = rocm.slim_image(host)
    # As the driver does it: the generation moves, and a GPU's node appears and vanishes all at once.
    flapper = host.spawn("sh", "-c", f"""cd /sys/{TOPOLOGY}; n=1
        step() {{ n=$((n + 1)); echo $n >next; mv next generation_id; sleep 0.05; }}
        while :; do
          mv nodes/3 /sys/gone; mv /dev/dri/renderD129 /dev/gone; step
          mv /sys/gone nodes/3; step; mv /dev/gone /dev/dri/renderD129; sleep 0.2
        done""")
    script = "test \"$(probe | grep -c ENXIO)\" = 2 && test -c /dev/dri/renderD129 && echo served || echo WRONG"
    served, refusals = 0, []
    # Which outcome a start has is chance, so go on until both have come up.
    for _ in range(10):
        result = run_32_at_a_time(host, [bundle_start(host, image, door, script) for door in ("shim", "hook") * 150])
        refused = [line for line in result.stderr.splitlines() if "level=warning" not in line]
        assert flapper.running() and "WRONG" not in result.stdout
        assert result.stdout.count("served") + len(refused) == 300
        served, refusals = served + result.stdout.count("served"), refusals + refused
        if served and refusals:
            break
    assert served and refusals
    assert [line for line in refusals if not any(
        reason in line for reason in ("matches no GPU", "is not offered", "belong to no GPU"))] == []
