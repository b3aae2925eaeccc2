"""What rocport-plugin offers and answers for whole GPUs and partitions, and its flags."""

import itertools
import json
import re
import stat

import pytest

from lab import machine
from lab.bundles import SETTINGS
from lab.host import wait_for
from lab.kubelet import FOLDER, Refused
from lab.machine import GIB, TOPOLOGY, Card, Machine
from lab.plugin_node import FIRST, FIRST_NAME, SECOND, SECOND_NAME, SPEC, instincts
from lab.pod_resources import Grant, PodResources, start_process


def test_with_no_flag_it_offers_each_gpu_under_amds_names(node):
    node.start_kubelet()
    node.start_plugin()
    plugin = node.kubelet.plugin()
    assert (plugin.version, plugin.endpoint, plugin.options) == ("v1beta1", "amd.com_gpu", {2: [1]})
    assert {name: (each.health, each.numa_nodes) for name, each in plugin.devices().items()} == {
        FIRST: ("Healthy", [0]), SECOND: ("Healthy", [1])}
    assert stat.S_IMODE(node.host.path(f"{FOLDER}/amd.com_gpu").stat().st_mode) == 0o600


def test_allocate_answers_with_cdi_names_in_the_field_and_the_annotation_alone(node):
    one, both = node.start().allocate_each([SECOND], [SECOND, FIRST])
    assert one.cdi_names == [f"amd.com/gpu={SECOND_NAME}"]
    assert both.cdi_names == [f"amd.com/gpu={FIRST_NAME}", f"amd.com/gpu={SECOND_NAME}"]
    assert both.annotations == {"cdi.k8s.io/rocport_gpu": ",".join(both.cdi_names)}
    assert (both.variables, both.mounts, both.nodes) == ({}, [], [])
    assert f"allocated {FIRST_NAME}, {SECOND_NAME}" in node.daemon.log()


@pytest.mark.parametrize("prefix", ["amdgpu_xcp_", "amdgpu_xcp."])
def test_every_partition_has_amds_id_and_a_name_that_the_spec_holds(new_node, prefix):
    node = new_node(machine.partitioned(prefix))
    plugin = node.start()
    assert list(plugin.devices()) == [device.owner for device in node.host.machine.devices()]
    names = {name for each in plugin.devices() for name in plugin.allocate(each).cdi_names}
    assert len(names) == 64 and names <= node.cdi_names()


def test_bad_ids_are_a_grpc_error_and_the_plugin_goes_on(node):
    plugin = node.start()
    for ids, message in ((["0000:99:00.0"], "no device .0000:99:00.0"), ([FIRST, "x\nforged"], "no device"),
                         ([FIRST, FIRST], "twice"), ([], "names no device"), ([f"{FIRST_NAME}_gib0"], "no device")):
        with pytest.raises(Refused, match=f"FAILED_PRECONDITION.*{message}"):
            plugin.allocate(*ids)
    for size, must_include in (3, []), (-1, []), (1, [FIRST, SECOND]), (1, ["unknown"]):
        with pytest.raises(Refused, match="FAILED_PRECONDITION"):
            plugin.prefer([FIRST, SECOND], size, must_include)
    with pytest.raises(Refused):
        plugin.call("Allocate", b"\xff\xff\xff")
    assert plugin.allocate(FIRST).cdi_names
    assert "\nforged" not in node.daemon.log()


@pytest.mark.parametrize("settings, card", [("", []), ("card_nodes = true", ["/dev/dri/card2"])])
def test_device_specs_list_nodes_for_an_engine_without_cdi(node, settings, card):
    node.replace(SETTINGS, settings)
    allocation = node.start("--handover=device-specs").allocate(SECOND)
    assert allocation.nodes == [[path, path, "rw"] for path in ["/dev/kfd", "/dev/dri/renderD129", *card]]
    assert (allocation.cdi_names, allocation.annotations) == ([], {})
    assert not node.host.path(SPEC).exists()


def test_a_gpu_on_no_numa_node_has_no_hint(new_node):
    assert new_node(Machine([Card(FIRST, numa=-1)])).start().devices()[FIRST].numa_nodes == []


def test_the_flags_of_amds_manifests_parse(node):
    node.start_kubelet()
    node.start_plugin("-logtostderr=true", "-stderrthreshold=INFO", "-v=5", "-pulse", "0",
                      "-resource_naming_strategy=mixed")
    assert node.kubelet.plugin().healthy() == [FIRST, SECOND]


def test_wrong_flags_are_usage_errors(host):
    for flag, message in (("--handover=mounts", "device-specs"), ("-pulse=-1", "pulse"), ("-bogus", "bogus"),
                          ("--hook-path=hook", "absolute"), ("--memory-unit=MiB", "4 MiB.*use GiB")):
        result = host.run("rocport-plugin", flag, check=False)
        assert result.returncode == 2 and re.search(message, result.stderr), result


def test_the_folder_the_spec_and_the_hook_can_be_elsewhere(node):
    node.start_kubelet(folder="/run/k/plugins")
    node.start_plugin("--plugin-dir=/run/k/plugins", "--cdi-spec=/etc/cdi/gpus.json", "--hook-path=/opt/bin/hook")
    assert node.kubelet.plugin().healthy() == [FIRST, SECOND]
    spec = json.loads(node.host.path("/etc/cdi/gpus.json").read_text())
    assert [hook["path"] for hook in spec["containerEdits"]["hooks"]] == ["/opt/bin/hook"]


def test_mixed_names_one_resource_for_each_partition_mode(new_node):
    gpus = instincts(8, 1, 8)
    gpus.cards.append(Card(SECOND))
    node = new_node(gpus)
    assert node.start("-resource_naming_strategy=mixed").healthy() == [SECOND]
    assert node.kubelet.plugin("amd.com/spx_nps1").healthy() == ["0000:11:00.0"]
    split = node.kubelet.plugin("amd.com/cpx_nps4")
    assert (split.endpoint, len(split.healthy())) == ("amd.com_cpx_nps4", 16)
    with pytest.raises(Refused, match="no device"):
        split.allocate(SECOND)


def test_a_mode_that_cannot_be_read_for_a_while_moves_no_gpu_to_another_resource(new_node):
    node = new_node(instincts(1, 1))
    plugin = node.start("-resource_naming_strategy=mixed", resource="amd.com/spx_nps1")
    node.host.path("/sys/bus/pci/devices/0000:10:00.0/current_compute_partition").unlink()
    node.host.path("/dev/dri/renderD129").unlink()
    wait_for(lambda: "0000:11:00.0" not in plugin.healthy(), "the next look at the GPUs")
    assert plugin.healthy() == ["0000:10:00.0"]


def test_single_offers_the_cards_of_one_mode_and_says_which_it_leaves_out(new_node):
    node = new_node(instincts(8, 1))
    assert node.start().healthy() == ["0000:11:00.0"]
    assert re.search("spx_nps1, and not 0000:10:00.0 in cpx_nps4.*resource_naming_strategy=mixed", node.daemon.log())


def test_a_mode_that_reads_as_unknown_is_no_resource(new_node):
    node = new_node(instincts(1))
    node.set_attribute("0000:10:00.0", "current_compute_partition", "UNKNOWN")
    assert node.start("-resource_naming_strategy=mixed").healthy() == ["0000:10:00.0"]


def test_a_gpu_that_is_kept_back_leaves_the_offer_and_the_specs_all(node):
    plugin = node.start("--hook-path=/opt/hook")
    node.replace(SETTINGS, f'[[pool]]\ngpus = "{FIRST}"\noffer = false\n')
    wait_for(lambda: list(plugin.devices()) == [SECOND], "the shorter list")
    with pytest.raises(Refused, match="no device"):
        plugin.allocate(FIRST)
    spec = json.loads(node.host.read(SPEC))
    assert [each["path"] for each in spec["devices"][-1]["containerEdits"]["deviceNodes"]] == ["/dev/dri/renderD129"]
    assert node.host.run("rocport", "cdi", "generate", "--output", "-").stdout == node.host.read(SPEC)


def test_partitions_come_from_few_gpus_of_one_numa_node(new_node):
    node = new_node(machine.partitioned())
    plugin = node.start()
    card_of = {device.owner: device.card for device in node.host.machine.devices()}
    ids = list(plugin.devices())
    chosen = plugin.prefer(ids[1:], 32)
    assert len(set(chosen)) == 32 and {card_of[each].numa for each in chosen} == {1}
    # The GPU that is already begun, so that whole ones remain.
    assert set(plugin.prefer(ids[:16] + ids[21:], 3)) == set(ids[21:24])
    assert set(plugin.prefer(ids, 8, [ids[45]])) == set(ids[40:48])


def test_on_two_hives_it_equals_the_exhaustive_best_by_link_weight(node, dumps):
    sys, _ = dumps["mi210-x8"]
    nodes = {gpu["plugin_id"]: gpu["kfd_node"] for gpu in node.load_dump(sys)}
    weights = {}
    for link in (sys / TOPOLOGY).glob("nodes/*/*_links/*/properties"):
        values = {key: int(value) for key, value in map(str.split, link.read_text().splitlines())}
        weights[values["node_from"], values["node_to"]] = values["weight"]

    def cost(ids):
        # The dump has direct links only. Any other path goes through the CPUs.
        return sum(weights.get((nodes[one], nodes[other]), 72) for one, other in itertools.combinations(ids, 2))

    plugin = node.start()
    assert len(nodes) == 8 and cost(list(nodes)[:2]) == 15
    for free in (set(each) for count in range(1, 9) for each in itertools.combinations(nodes, count)):
        for size in range(1, len(free) + 1):
            chosen = set(plugin.prefer(free, size))
            assert len(chosen) == size and chosen <= free
            assert (cost(chosen), cost(free - chosen)) == min(
                (cost(each), cost(free - set(each))) for each in itertools.combinations(free, size))


def test_a_gpu_with_a_leftover_process_is_avoided_and_then_refused_by_pid(node):
    plugin = node.start()
    assert plugin.prefer([FIRST, SECOND], 1) == [FIRST]
    node.hold_memory(4242, 0, 2 << 20)
    assert plugin.prefer([FIRST, SECOND], 1) == [SECOND]
    assert "process 4242 of the node holds 2 MiB on it; preferring others" in node.daemon.log()
    assert plugin.allocate(FIRST).cdi_names
    node.hold_memory(4242, 0, 5 * GIB)
    assert plugin.prefer([FIRST, SECOND], 2) == [FIRST, SECOND]
    with pytest.raises(Refused, match=f"{FIRST_NAME} is not free: process 4242 .* 5120 MiB"):
        plugin.allocate(FIRST)
    assert plugin.allocate(SECOND).cdi_names
    node.daemon.stop()
    assert node.start("--allow-occupied").allocate(FIRST).cdi_names


def test_a_refused_gpu_is_withheld_until_its_memory_is_free(node):
    node.hold_memory(4242, 0, GIB)
    plugin = node.start()
    # The process may be a pod's.
    assert plugin.healthy() == [FIRST, SECOND]
    with pytest.raises(Refused, match="is not free"):
        plugin.allocate(FIRST)
    plugin.wait_for_healthy([SECOND])
    assert "holds 1024 MiB on it; listing it as unhealthy meanwhile" in node.daemon.log()
    node.hold_memory(4242, 0, 0)
    plugin.wait_for_healthy([FIRST, SECOND])


def test_a_gpu_that_the_host_uses_is_withheld_unless_a_pod_has_it(node):
    grant = Grant("train", [SECOND])
    node.hold_memory(1, 0, GIB)
    node.hold_memory(start_process(node.host, grant), 1, GIB)
    plugin = node.start()
    assert plugin.healthy() == [SECOND]
    with PodResources(node.host, [grant, Grant("beside", [FIRST])]):
        plugin.wait_for_healthy([FIRST, SECOND])
    node.daemon.stop()
    assert node.start("--allow-occupied").healthy() == [FIRST, SECOND]
