"""The image's rocport-burn on the ROCm that a host lends. The stand-in answers for the driver, and runs no kernel."""

import json

from lab import hip, packages
from lab.engines import Docker
from lab.gpu_node import four_gpus
from lab.host import wait_for


def test_it_finds_exactly_the_granted_gpus_on_the_lent_rocm_and_says_so_when_none_is_lent(new_host, rocm_name):
    host = new_host(machine=four_gpus(), binds={hip.ROCM: hip.rocm_tree(rocm_name), "/lab/dist": packages.folder()})
    docker = Docker(host)
    image = docker("load", f"--input=/lab/dist/{packages.image().name}").stdout.split()[-1]
    options = ["--network=none", "--runtime=rocport", "--env=AMD_VISIBLE_DEVICES=1,3", "--volume=/sys:/sys:ro",
               "--volume=/lab/tests:/tests:ro", "--env=LD_PRELOAD=/tests/libstand-in.so"]

    docker("run", "--detach", "--name=burn", *options, image, "rocport-burn", "--json", "--memory=4")
    wait_for(lambda: docker("logs", "burn").stdout or "GPU 1: " in docker("logs", "burn").stderr, "the GPUs")
    # It is the container's first process, which no signal ends by default.
    docker("stop", "--time=60", "burn")
    report = json.loads(docker("logs", "burn").stdout)
    assert [(each["name"], each["pci_address"], each["result"]) for each in report["devices"]] == [
        ("gfx90a", "0000:da:00.0", "interrupted"), ("gfx90a", "0000:dc:00.0", "interrupted")], report
    assert len(report["problems"]) == 1 and docker("wait", "burn").stdout == "1\n"

    ran = docker("run", "--rm", *options, "--env=ROCPORT_ROCM=none", image, "rocport-burn", check=False)
    assert ran.returncode == 1 and "OpenCL shows 0 of the 2 GPUs" in ran.stderr and "libamdocl64.so" in ran.stderr
    assert "/dev/rocport/report says" in ran.stderr and "GPU: 3 (pci-0000-dc-00.0" in ran.stderr
