"""GPUs that rocport-plugin shares by time."""

import pytest

from lab.kubelet import Refused
from lab.machine import GIB
from lab.plugin_node import FIRST, FIRST_NAME, SECOND_NAME, instincts, slices


def test_busy_gpus_fill_evenly_and_two_slices_of_one_are_refused(node):
    node.slice(4)
    node.hold_memory(1, 0, GIB)
    plugin = node.start()
    assert plugin.healthy() == slices(FIRST_NAME, 4) + slices(SECOND_NAME, 4)
    first, second = (f"amd.com/gpu={name}" for name in (FIRST_NAME, SECOND_NAME))
    free = set(plugin.healthy())
    assert [plugin.admit(free, 1).cdi_names for _ in range(4)] == [[first], [second]] * 2
    both = plugin.admit(free, 2)
    assert (both.cdi_names, both.variables) == ([first, second], {"ROCPORT_GPU_REPLICAS": "4,4"})
    with pytest.raises(Refused, match=f"must be 2 different GPUs, but 2 of them are slices of {SECOND_NAME}"):
        plugin.admit(set(slices(SECOND_NAME, 4)), 2)


def test_whole_and_sliced_gpus_are_one_resource_with_no_numa_hints(node):
    node.slice(2, SECOND_NAME)
    plugin = node.start("--handover=device-specs")
    assert plugin.healthy() == [FIRST, *slices(SECOND_NAME, 2)]
    assert not any(each.numa_nodes for each in plugin.devices().values())
    free = set(plugin.healthy())
    sliced = "/dev/dri/renderD129", {"ROCPORT_GPU_REPLICAS": "2"}
    assert [(each.nodes[1][0], each.variables) for each in (plugin.admit(free, 1) for _ in range(3))] == [
        sliced, ("/dev/dri/renderD128", {}), sliced]


def test_partitions_are_sliced_under_the_name_of_their_mode(new_node):
    node = new_node(instincts(8, 1))
    node.slice(3)
    plugin = node.start("-resource_naming_strategy=mixed", resource="amd.com/cpx_nps4")
    assert (len(plugin.healthy()), len(node.kubelet.plugin("amd.com/spx_nps1").healthy())) == (24, 3)
    names = set(plugin.admit(set(plugin.healthy()), 8).cdi_names)
    assert len(names) == 8 and names <= node.cdi_names()
