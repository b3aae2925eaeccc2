"""A kubelet or systemd in a test host cannot change the machine, and none starts where it could."""

from pathlib import Path

import pytest

from lab.native_node import NativeNode
from lab.seal import KUBELET_SYSCTLS, leaks, seal
from lab.units import unit_property

SYSCTLS = [f"/proc/sys/{name}" for name in KUBELET_SYSCTLS]


def test_a_host_leaks_until_it_is_sealed(host):
    assert set(leaks(host)) >= {*SYSCTLS, "/proc/sys/vm", "/lab/real-sys", "/dev/kmsg"}
    seal(host)
    assert leaks(host) == []
    assert host.run("test", "-w", "/proc/sys/vm/swappiness", check=False).returncode == 1
    assert host.run("test", "-w", "/proc/sys/net/ipv4/ip_forward", check=False).returncode == 0


def test_a_host_with_cgroup_v1_cannot_be_sealed(new_host):
    host = new_host(cgroup=1)
    seal(host)
    assert "/sys/fs/cgroup/devices" in leaks(host)


def test_no_kubelet_starts_behind_a_broken_seal(plane):
    with NativeNode(plane) as node:
        node.host.run("rm", "/dev/kmsg")
        with pytest.raises(RuntimeError, match="not sealed at /dev/kmsg"):
            node.start()
        assert unit_property(node.system, "kubelet", "ExecMainPID") == "0"


def test_a_kubelet_leaves_the_machines_settings_alone(plane):
    before = [Path(file).read_text() for file in SYSCTLS]
    with NativeNode(plane, 2) as node:
        node.start()
        assert leaks(node.host) == []
    assert [Path(file).read_text() for file in SYSCTLS] == before
