"""rocport-plugin while GPUs that pods hold move to another pool, or between it and the DRA driver."""

import contextlib
import fcntl
import json
import os
import socket
import struct

import pytest

from lab.bundles import SETTINGS
from lab.host import wait_for
from lab.kubelet import FOLDER, Refused
from lab.plugin_node import FIRST, FIRST_NAME, SECOND, SECOND_NAME, instincts, slices
from lab.pod_resources import KUBELET, Grant, PodResources, share

SHARES = "amd.com/gpu-mem"
DRA = 'kubernetes = "dra"\n'


def age(node, *sockets):
    """Makes a kubelet look as if it had run for long."""
    for path in sockets:
        os.utime(node.host.path(path), (0, 0))


@pytest.fixture
def pods(node):
    """The pod-resources API of a kubelet that has run for long."""
    node.start_kubelet()
    with PodResources(node.host) as resources:
        age(node, f"{FOLDER}/kubelet.sock", f"{KUBELET}/pod-resources/kubelet.sock")
        yield resources


def start(node, *flags, resource="amd.com/gpu"):
    node.start_plugin("-pulse=1", *flags)
    return node.kubelet.plugin(resource)


def units(*names):
    return [f"{name}_gib{unit}" for name in names for unit in range(16)]


def test_a_share_never_lands_on_a_gpu_that_a_pod_has_whole(node, pods):
    pods.set([Grant("train", [FIRST])])
    whole = start(node)
    node.share()
    shares = node.kubelet.plugin(SHARES)
    whole.wait_for_healthy([])
    assert list(whole.devices()) == [FIRST]
    assert f"{FIRST_NAME} waits until it is free: pod default/train has it whole" in node.daemon.log()
    with pytest.raises(Refused, match=f"{FIRST_NAME} is changing pool"):
        whole.allocate(FIRST)
    assert {tuple(each) for each in shares.lists} == {tuple(units(SECOND_NAME))}
    pods.list_only([])
    shares.wait_for_healthy(units(FIRST_NAME, SECOND_NAME))
    wait_for(lambda: not whole.devices(), "the earlier id to go")


def test_a_new_plugin_waits_for_each_holder_and_a_new_kubelet_finds_their_ids_healthy(node, pods):
    old = Grant("old", slices(FIRST_NAME, 4)[3:])
    pods.set([old, share("small", SECOND_NAME, range(2))])
    node.slice(2)
    plugin = start(node)
    assert (list(plugin.devices()), plugin.healthy()) == (old.ids, [])
    pods.set([old])
    # With other ids free, the scheduler must count the held one, or it would leave one of them unused.
    plugin.wait_for_healthy(old.ids + slices(SECOND_NAME, 2))
    pods.set([old, Grant("a", slices(SECOND_NAME, 2)[:1]), Grant("b", slices(SECOND_NAME, 2)[1:])])
    plugin.wait_for_healthy(slices(SECOND_NAME, 2))

    node.stop_kubelet()
    pods.list_only([])
    pods.wait_for_calls(2)
    plugin = node.start_kubelet().plugin()
    plugin.devices()
    pods.wait_for_calls(2)
    assert {(*each, each[old.ids[0]].health) for each in plugin.lists} == {
        (*slices(SECOND_NAME, 2), *old.ids, "Healthy")}


def test_what_only_the_checkpoint_has_is_held_until_a_repeated_list_clears_it(node, pods):
    pods.set([Grant("starter", [FIRST], container="setup")])
    pods.list_only([Grant("starter", [])])
    node.slice(2, FIRST)
    plugin = start(node)
    assert list(plugin.devices()) == [SECOND, FIRST]
    assert "container setup of the pod with UID" in node.daemon.log()
    lists = len(plugin.lists)
    pods.list_only([])
    wait_for(lambda: any(one == other for one, other in zip(plugin.lists[lists - 1:], plugin.lists[lists:])),
             "a list to be repeated")
    pods.set([])
    plugin.wait_for_healthy([*slices(FIRST_NAME, 2), SECOND])


def test_a_grant_that_the_kubelet_has_not_booked_counts_until_it_answers(node, pods):
    plugin = start(node)
    pods.stop()
    node.host.write(f"{KUBELET}/pod-resources/kubelet.sock", "")
    age(node, f"{KUBELET}/pod-resources/kubelet.sock")
    plugin.allocate(FIRST)
    node.slice(2)
    plugin.wait_for_healthy(slices(SECOND_NAME, 2))
    node.daemon.wait_for_log("the kubelet does not answer")
    assert f"{FIRST_NAME} waits until it is free: a pod that was admitted lately" in node.daemon.log()
    node.host.path(f"{KUBELET}/pod-resources/kubelet.sock").unlink()
    pods.start()
    plugin.wait_for_healthy(slices(FIRST_NAME, 2) + slices(SECOND_NAME, 2))


def test_another_naming_waits_too_and_the_kubelets_root_can_be_named(new_node):
    node = new_node(instincts(1, 1))
    with PodResources(node.host, [Grant("train", ["0000:10:00.0"])], root="/srv/kubelet") as pods:
        plugin = node.start("-resource_naming_strategy=mixed", "--kubelet-dir=/srv/kubelet",
                            resource="amd.com/spx_nps1")
        assert list(plugin.devices()) == ["0000:11:00.0"]
        assert "pod default/train has it whole, as amd.com/gpu" in node.daemon.log()
        pods.set([])
        plugin.wait_for_healthy(["0000:10:00.0", "0000:11:00.0"])


def lock_path(node, kind):
    return node.host.path(f"/run/rocport-node/offered-by-{kind}")


@contextlib.contextmanager
def driver_offering(node):
    with node.host.write("/run/rocport-node/offered-by-dra", "").open() as file:
        fcntl.lockf(file, fcntl.LOCK_SH)
        yield


def plugin_has_lock(node):
    with lock_path(node, "device-plugin").open() as file:
        found = fcntl.fcntl(file, fcntl.F_GETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
    return struct.unpack_from("h", found)[0] != fcntl.F_UNLCK


def test_under_dra_it_never_registers_even_where_it_could_not_offer(new_node):
    node = new_node(instincts(8, 1))
    node.replace(SETTINGS, DRA)
    node.start_kubelet()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(node.host.path("/run/notify")))
        systemd.settimeout(60)
        node.start_plugin(env={"NOTIFY_SOCKET": "/run/notify", "WATCHDOG_USEC": "100000"})
        assert [systemd.recv(1024) for _ in range(3)] == [
            b'STATUS=Standing by: the settings say kubernetes = "dra"', b"READY=1", b"WATCHDOG=1"]
    assert node.kubelet.registrations == [] and not lock_path(node, "device-plugin").exists()


def test_it_follows_the_setting_both_ways_and_waits_for_the_driver_to_let_go(node, pods):
    pods.set([Grant("train", [FIRST])])
    plugin = start(node)
    assert plugin_has_lock(node)
    node.replace(SETTINGS, DRA)
    plugin.wait_for_healthy([])
    assert list(plugin.devices()) == [FIRST] and not plugin_has_lock(node)
    with pytest.raises(Refused, match='stands by: the settings say kubernetes = "dra"'):
        plugin.allocate(SECOND)
    pods.set([])
    wait_for(lambda: not plugin.watching(), "the plugin to leave")
    assert not plugin.devices() and f"amd.com/gpu={FIRST_NAME}" in node.cdi_names()

    with driver_offering(node):
        node.replace(SETTINGS, "")
        node.daemon.wait_for_log("standing by: rocport-dra offers")
        pods.wait_for_calls(2)
        assert len(node.kubelet.registrations) == 1
    assert node.kubelet.plugin(registration=2).allocate(FIRST, SECOND).cdi_names
    assert plugin_has_lock(node)


def test_a_gpu_is_not_offered_while_a_pod_has_a_claim_on_it(node, pods):
    def prepare(uid, gpu, pod, **device):
        node.replace(f"{KUBELET}/plugins/gpu.amd.com/claims/{uid}", json.dumps({
            "version": 1, "uid": uid, "namespace": "default", "name": uid, "pods": {f"uid-{pod}": pod},
            "devices": [{"request": "gpu", "gpu": gpu, **device}]}))

    prepare("used", FIRST_NAME, "train")
    prepare("admin", SECOND_NAME, "monitor", admin_access=True)
    prepare("stale", SECOND_NAME, "gone")
    pods.set([Grant("train", []), Grant("monitor", [])])
    plugin = start(node)
    assert list(plugin.devices()) == [SECOND]
    assert f"{FIRST_NAME} waits until it is free: the ResourceClaim default/used has it" in node.daemon.log()
    # The pod that is listed is then a later one of the same name.
    node.host.path(f"{KUBELET}/pods/uid-other").mkdir(parents=True)
    plugin.wait_for_healthy([FIRST, SECOND])
