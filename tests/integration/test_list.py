"""`rocport list`, on real machines' dumps and on simulated ones."""

import json
import re
import shutil
import subprocess

import pytest

from lab.bundles import SETTINGS
from lab.holders import Holders
from lab.host import BUILD
from lab.machine import GIB, TOPOLOGY, Card, Machine, no_driver, partitioned, reference
from lab.pod_resources import hold_memory


def rocport_list(sys, *options):
    return subprocess.run([BUILD / "bin/rocport", "list", "--sysfs", sys, *options], capture_output=True, text=True)


def listed(sys):
    return json.loads(rocport_list(sys, "--json").stdout)


@pytest.fixture
def sysfs(tmp_path):
    def write(machine):
        machine.write_sysfs(tmp_path)
        return tmp_path
    return write


def test_dumps_agree_with_what_is_known_of_them(dumps):
    for name, (sys, expected) in dumps.items():
        found = listed(sys)
        gpus = {gpu["kfd_node"]: gpu for gpu in found["gpus"]}
        computing = [gpu for gpu in expected["gpus"] if gpu["kfd_node"] is not None]
        assert sorted(gpus) == sorted(gpu["kfd_node"] for gpu in computing), name
        assert [gpu["pci_address"] for gpu in found["not_offered"]] == [
            gpu["pci_address"] for gpu in expected["gpus"] if gpu not in computing], name
        for known in computing:
            gpu = gpus[known["kfd_node"]]
            for key in "render_minor", "gfx_target", "vram_bytes", "cu_count", "device_id":
                assert gpu[key] == known[key], (name, key)
            assert gpu["pci_address"] == (known["partition_parent"] or known["pci_address"]), name
            assert gpu["partition"] == known["partition_index"], name
            assert (gpu["uuid"] or "GPU-XX") == known["rocr_uuid"], name
            assert gpu["kfd_gpu_id"] == known["gpu_id"], name
            numa = known["closest_cpu_node"] if known.get("pci_numa_node") is None else known["pci_numa_node"]
            assert gpu["numa_node"] == (None if numa == -1 else numa), name
            assert gpu["unified_memory"] == name.endswith("apu"), name


def test_every_numbering_is_shown_when_they_all_differ(sysfs):
    sys = sysfs(Machine([Card("0001:03:00.0"), Card("0000:c1:00.0", 1, unique_id=2**64 - 2), Card("0000:03:00.0")],
                        {"0000:01:00.0": (0x10DE, "nvidia"), "0000:00:02.0": (0x8086, "i915")}))
    assert [(gpu["index"], gpu["id"], gpu["kfd_node"], gpu["render_minor"], gpu["card_minor"])
            for gpu in listed(sys)["gpus"]] == [
        (0, "pci-0000-03-00.0", 4, 132, 4), (1, "pci-0000-c1-00.0", 3, 131, 3), (2, "pci-0001-03-00.0", 2, 130, 2)]
    assert listed(sys)["not_offered"] == []
    heading, *rows = rocport_list(sys).stdout.splitlines()
    assert rows[1].split()[:7] == ["1", "pci-0000-c1-00.0", "0000:c1:00.0", "GPU-fffffffffffffffe", "3", "renderD131",
                                   "card3"]
    starts = [word.start() for word in re.finditer(r"\S+", heading)][1:]
    assert all(row[at - 1] == " " != row[at] for row in rows for at in starts)


@pytest.mark.parametrize("prefix", ["amdgpu_xcp_", "amdgpu_xcp."])
def test_partitions_inherit_mode_and_numa_node(sysfs, prefix):
    gpus = listed(sysfs(partitioned(prefix)))["gpus"]
    assert len(gpus) == 64
    assert {(gpu["compute_partition"], gpu["memory_partition"]) for gpu in gpus} == {("CPX", "NPS4")}
    assert [gpu["numa_node"] for gpu in gpus] == [0] * 32 + [1] * 32
    assert [(gpu["id"], gpu["plugin_id"]) for gpu in gpus[8:10]] == [
        ("pci-0000-20-00.0-p0", "0000:20:00.0"), ("pci-0000-20-00.0-p1", f"{prefix}7")]


@pytest.mark.parametrize("fault", ["no render minor", "no KFD node"])
def test_a_missing_partition_is_named(sysfs, fault):
    sys = sysfs(partitioned())
    node = sys / TOPOLOGY / "nodes/65"
    if fault == "no KFD node":
        shutil.rmtree(node)
    else:
        (node / "properties").write_text((node / "properties").read_text().replace("minor 191", "minor 0"))
    assert len(listed(sys)["gpus"]) == 63
    assert "Not offered: pci-0000-80-00.0-p7: " in rocport_list(sys).stdout


def test_a_missing_render_node_renumbers_nothing(host):
    host.path("/dev/dri/renderD128").unlink()
    found = json.loads(host.run("rocport", "list", "--json").stdout)
    assert [(gpu["index"], gpu["render_minor"]) for gpu in found["gpus"]] == [(1, 129)]
    assert "/dev/dri/renderD128 does not exist" in found["not_offered"][0]["reason"]


def test_gpus_at_functions_of_one_slot_are_not_partitions(sysfs):
    gpus = listed(sysfs(Machine([Card("0000:05:00.0"), Card("0000:05:00.1")])))["gpus"]
    assert [(gpu["pci_address"], gpu["partition"]) for gpu in gpus] == [("0000:05:00.0", None), ("0000:05:00.1", None)]


@pytest.mark.parametrize("machine, reason", [
    (Machine([Card("0000:03:00.0", has_kfd_node=False)]), "PCIe atomics"),
    (Machine([Card("0000:03:00.0", driver="radeon")]), "bound to radeon"),
    (Machine([Card("0000:03:00.0", driver="vfio-pci")]), "passed through"),
    (Machine([Card("0000:03:00.0", driver="")]), "no driver is bound"),
    (Machine([Card("0000:03:00.0")], has_kfd=False), "no KFD topology"),
])
def test_a_card_with_no_kfd_node_is_explained(sysfs, machine, reason):
    sys = sysfs(machine)
    assert listed(sys)["gpus"] == []
    assert re.search(f"Not offered: 0000:03:00.0: .*{reason}", rocport_list(sys).stdout)


def test_exit_statuses(sysfs, tmp_path):
    assert "modprobe amdgpu" in rocport_list(sysfs(no_driver())).stdout
    assert rocport_list(tmp_path, "--nonsense").returncode == 2
    assert rocport_list(tmp_path / "absent").returncode == 1
    properties = sysfs(reference()) / TOPOLOGY / "nodes/3/properties"
    properties.unlink()
    properties.mkdir()
    result = rocport_list(tmp_path)
    assert (result.returncode, result.stdout) == (1, "") and str(properties) in result.stderr


def test_a_loaded_card_with_errors_does_not_look_like_an_idle_one(new_host):
    loaded = {"gpu_busy_percent": "100", "ras/umc_err_count": "ue: 5\nce: 0", "product_name": "Big\x1b[2J one"}
    host = new_host(machine=Machine([Card("0000:3d:00.0", vram=64 * GIB, files=loaded),
                                     Card("0000:da:00.0", files={"mem_info_vram_used": str(GIB)})]))
    hold_memory(host, 1, host.machine.devices()[0], 60 * GIB)
    for options in [], ["--sysfs=/sys"]:
        heading, bad, idle, remark, *_ = host.run("rocport", "list", *options).stdout.splitlines()
        assert heading.split()[-4:] == ["HEALTH", "LOAD", "USED", "MODEL"]
        assert re.search(r" unhealthy +100% +60.0 GiB +Big\\x1b\[2J one$", bad)
        assert re.search(r" healthy +0% +1.0 GiB +Simulated Instinct$", idle)
        assert re.match("Unhealthy: GPU 0: .*5 uncorrectable errors", remark)
        gpus = json.loads(host.run("rocport", "list", "--json", *options).stdout)["gpus"]
        assert [(gpu["health"], gpu["fault"], gpu["busy_percent"], gpu["memory_used_bytes"]) for gpu in gpus] == [
            ("unhealthy", "uncorrectable_errors", 100, 60 * GIB), ("healthy", None, 0, GIB)]
        assert [gpu["health_reason"] for gpu in gpus] == [remark.split(": ", 2)[2], None]
        assert gpus[0]["offered"] is (None if options else True)


def test_a_board_with_no_name_gets_the_model_that_the_agent_gives_it(new_host):
    nameless = {"product_name": None}
    host = new_host(machine=Machine([Card("0000:10:00.0", device_id=0x73BF, files=nameless | {"revision": "0xc0"}),
                                     Card("0000:20:00.0", files=nameless | {"revision": "0xee"}),
                                     Card("0000:30:00.0", device_id=0x7777, files=nameless)]))
    gpus = json.loads(host.run("rocport", "list", "--json").stdout)["gpus"]
    assert [(gpu["product_name"], gpu["model"]) for gpu in gpus] == [
        (None, "AMD Radeon RX 6900 XT"), (None, "Instinct MI210"), (None, "1002:7777")]


def test_a_gpu_that_is_kept_back_or_has_vanished_says_so(host):
    host.write(SETTINGS, '[[pool]]\ngpus = "0"\noffer = false\n')
    Holders(host).start("stranded", "1")
    host.run("rocport", "list")
    shutil.rmtree(host.path(f"/sys/{TOPOLOGY}/nodes/3"))
    _, kept, lost, *remarks = host.run("rocport", "list").stdout.split("\n\n")[0].splitlines()
    assert " healthy " in kept and re.search(r"^1 .* - +- +- +gfx90a .* vanished +- +- +Simulated Instinct$", lost)
    assert [remark.split(": ")[:3] for remark in remarks] == [["Off offer", "GPU 0", "its pool has offer = false"],
                                                              ["Unhealthy", "GPU 1", "it has vanished"]]
    found = json.loads(host.run("rocport", "list", "--json").stdout)
    assert [(gpu["index"], gpu["offered"]) for gpu in found["gpus"]] == [(0, False)]
    [absent] = found["not_offered"]
    assert (absent["index"], absent["vanished"], absent["holders"][0]["container_id"]) == (1, True, "stranded")
