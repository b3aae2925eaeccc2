"""The image's rocport-burn on the ROCm that a host lends. The stand-in answers for the driver, and runs no kernel."""

import json

from lab import hip, packages
from lab.engines import Docker
from lab.gpu_node import four_gpus


def test_it_finds_exactly_the_granted_gpus_on_the_lent_rocm_and_says_so_when_none_is_lent(new_host):
    rocm = hip.rocm_tree("conda-forge")
    host = new_host(machine=four_gpus(), binds={hip.ROCM: rocm, "/lab/dist": packages.folder()})
    docker = Docker(host)
    image = docker("load", f"--input=/lab/dist/{packages.image().name}").stdout.split()[-1]
    options = ["--network=none", "--runtime=rocport", "--env=AMD_VISIBLE_DEVICES=1,3", "--volume=/sys:/sys:ro",
               "--volume=/lab/tests:/tests:ro", "--env=LD_PRELOAD=/tests/libstand-in.so"]

    ran = docker("run", "--rm", *options, image, "rocport-burn", "--json", check=False)
    report = json.loads(ran.stdout)
    assert ran.returncode == 1 and report["problems"] == []
    assert [(each["name"], each["pci_address"]) for each in report["devices"]] == [("gfx90a", "0000:da:00.0"),
                                                                                   ("gfx90a", "0000:dc:00.0")]
    # That is as far as conda-forge's tree goes: its compiler lacks OpenCL's header. tests/fleet goes further.
    assert ran.stderr.count("the compiler gives OpenCL's error") == 2

    ran = docker("run", "--rm", *options, "--env=ROCPORT_ROCM=none", image, "rocport-burn", check=False)
    assert ran.returncode == 1 and "OpenCL shows 0 of the 2 GPUs" in ran.stderr and "libamdocl64.so" in ran.stderr
    assert "/dev/rocport/report says" in ran.stderr and "GPU: 3 (pci-0000-dc-00.0" in ran.stderr
