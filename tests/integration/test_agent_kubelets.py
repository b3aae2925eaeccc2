"""How rocport-agent finds a kubelet whose root folder is not the usual one."""

import os
import socket

import pytest

from lab.agent import Agent
from lab.machine import GIB
from lab.pod_resources import KUBELET, Grant, PodResources

GRANTS = [Grant("train", ["0000:3d:00.0"])]


def leave_socket(host, path):
    host.path(path).parent.mkdir(parents=True, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as left:
        left.bind(str(host.path(path)))
    os.utime(host.path(path), (1, 1))


@pytest.mark.parametrize("root", ["/var/lib/k0s/kubelet", "/var/snap/microk8s/common/var/lib/kubelet"])
def test_a_known_root_is_found_beside_what_an_earlier_kubelet_left(host, root):
    leave_socket(host, f"{KUBELET}/pod-resources/kubelet.sock")
    agent = Agent(host)
    with PodResources(host, GRANTS, root):
        agent.wait_for_value(16 * GIB, "container_gpu_memory_booked_bytes", pod="train")


def test_an_unknown_root_fails_a_task_until_it_is_named(host):
    leave_socket(host, f"{KUBELET}/device-plugins/kubelet.sock")
    with PodResources(host, GRANTS, "/data/kubelet"):
        agent = Agent(host)
        assert agent.scrape().value("agent_task_up", task="kubelet") == 0
        assert "--kubelet-dir, or in the chart as node.kubeletFolder" in agent.daemon.log()
        agent.daemon.stop()
        Agent(host, "--kubelet-dir=/data/kubelet").wait_for_value(1, "agent_task_up", task="kubelet")
