"""What rocport-dra publishes, on a real API server with the feature gates that 1.34 has by default."""

import shutil
import signal
import time

import pytest

from lab import dra, machine
from lab.bundles import SETTINGS
from lab.dra import API, DRIVER
from lab.dra_rig import KUBECONFIG, REGISTRY, Connection
from lab.host import wait_for
from lab.kubelet import Refused
from lab.machine import TOPOLOGY, Card, Machine
from lab.plugin_node import FIRST, FIRST_NAME, SECOND, SECOND_NAME, SPEC, Node, instincts
from lab.pod_resources import KUBELET, Grant, PodResources

FIRST_DEVICE, SECOND_DEVICE = map(dra.device_name, (FIRST_NAME, SECOND_NAME))


def attributes(device):
    return {key: value for key, typed in device["attributes"].items() for value in typed.values()}


def partitions(card, count):
    return [f"pci-0000-{0x10 + card:02x}-00.0-p{n}" for n in range(count)]


def let_pulses_pass(rig, count=2):
    with PodResources(rig.host) as kubelet:
        kubelet.wait_for_calls(count + 1)


def test_a_gpu_has_amds_attributes_and_ours(new_rig):
    rig = new_rig(Machine([Card(FIRST, 1, hive=0xFEDCBA9876543210, files={"product_name": "AMD Instinct MI210 (OAM)"}),
                           Card(SECOND, -1, files={"product_name": "é" * 200})]))
    kubelet = rig.start()
    assert (kubelet.type, kubelet.name) == ("DRAPlugin", DRIVER)
    assert kubelet.endpoint == f"{KUBELET}/plugins/{DRIVER}/dra.sock"
    first, second = rig.offers(FIRST_NAME, SECOND_NAME).values()
    assert attributes(first) == {
        "type": "amdgpu", "productName": "AMD_Instinct_MI210_OAM", "deviceID": "0x740f", "driverVersion": "6.10.5",
        "driverVersionFull": "6.10.5", "numaNode": 1, "name": FIRST_NAME, "gfxTarget": "gfx90a", "sharing": "none",
        "xgmiHive": "0xfedcba9876543210", "resource.kubernetes.io/pciBusID": FIRST,
        "resource.kubernetes.io/pcieRoot": "pci0000:3d", "resource.kubernetes.io/numaNode": 1}
    assert first["capacity"] == {"memory": {"value": "17179869184"}, "computeUnits": {"value": "104"},
                                 "simdUnits": {"value": "416"}}
    assert set(first["attributes"]) - set(second["attributes"]) == {"resource.kubernetes.io/numaNode"}
    assert (attributes(second)["numaNode"], attributes(second)["xgmiHive"]) == (-1, f"none-{SECOND}")
    only, = rig.slices()
    assert (only["spec"]["driver"], only["spec"]["pool"]["name"]) == (DRIVER, rig.name)
    assert [(each["kind"], each["uid"], each["controller"]) for each in only["metadata"]["ownerReferences"]] == [
        ("Node", rig.node_uid, True)]
    rig.wait_for_readiness(200, "2 of 2 GPUs")


def test_any_version_of_the_kernels_driver_gives_a_slice(rig):
    rig.start()
    for text, version in ("6.19.14.31400000", "6.19.14"), ("6.8", "6.8.0"), ("6.08.1", "6.8.1"), ("dev", None):
        rig.replace("/sys/module/amdgpu/version", text + "\n")
        device = wait_for(lambda: (found := rig.devices().get(FIRST_DEVICE)) and
                          attributes(found)["driverVersionFull"] == text and found, f"the version {text}")
        assert attributes(device).get("driverVersion") == version
    # The kernel's own amdgpu has no such file.
    rig.host.path("/sys/module/amdgpu/version").unlink()
    wait_for(lambda: "driverVersionFull" not in rig.devices()[FIRST_DEVICE]["attributes"], "no version")


def test_real_machines_give_slices_that_the_server_takes(new_rig, dumps):
    """Among them are cards with no partition files, and partitions that each have a unique id of their own."""
    rig = new_rig()
    for sys, _ in dumps.values():
        gpus = Node(rig.host).load_dump(sys)
        rig.start()
        rig.wait_for_readiness(200, f"{len(gpus)} of {len(gpus)} GPUs")
        devices = [attributes(each) for each in rig.offers(*(gpu["id"] for gpu in gpus)).values()]
        assert [each["resource.kubernetes.io/pciBusID"] for each in devices] == [gpu["pci_address"] for gpu in gpus]
        assert [each["type"] for each in devices] == ["amdgpu" + "-partition" * ("-p" in gpu["id"]) for gpu in gpus]
        rig.daemon.stop()
        shutil.rmtree(rig.host.path("/run/rocport-node"))
        rig.host.sh("rm -f /dev/kfd")


def test_cards_that_come_late_or_are_split_anew_need_no_restart(new_rig):
    rig = new_rig(machine.no_driver())
    kubelet = rig.start()
    rig.wait_for_readiness(200, "0 of 0 GPUs")
    # Old pods must be able to end before the kernel's driver is installed.
    early = rig.claim("pci-0000-10-00.0")
    kubelet.unprepare(early)
    with pytest.raises(Refused, match="this node has no device .*amdgpu"):
        kubelet.prepare(early)
    rig.host.set_machine(instincts(1, 2))
    devices = rig.offers("pci-0000-10-00.0", *partitions(1, 2))
    assert [attributes(each)["partitionProfile"] for each in devices.values()] == ["spx_nps1", "dpx_nps1", "dpx_nps1"]
    kubelet.prepare(early)
    rig.host.set_machine(instincts(8, 2))
    rig.offers(*partitions(0, 8), *partitions(1, 2))
    with pytest.raises(Refused, match="is split otherwise"):
        kubelet.prepare(early)


def test_more_gpus_than_fit_a_slice_are_one_pool_of_one_generation(new_rig):
    rig = new_rig(instincts(*[8] * 9), name="n" * 60 + ".n" * 96)
    rig.start()
    names = [name for card in range(9) for name in partitions(card, 8)]
    rig.offers(*names)
    first = rig.slices()[0]["spec"]["pool"]
    assert [(len(each["spec"]["devices"]), each["spec"]["pool"]) for each in rig.slices()] == [(64, first), (8, first)]
    assert first["resourceSliceCount"] == 2
    rig.count_errors("0000:10:00.0", 1)
    rig.offers(*names[8:])
    assert [each["spec"]["pool"] for each in rig.slices()] == [
        {"name": rig.name, "generation": first["generation"] + 1, "resourceSliceCount": 1}]


@pytest.mark.parametrize("path", ["/dev/dri/renderD128", f"/sys/{TOPOLOGY}/nodes/2"])
def test_a_gpu_that_is_half_there_is_left_out_until_it_is_whole(rig, path):
    aside = rig.host.path(path).rename(rig.host.path(path).parents[1] / "aside")
    kubelet = rig.start()
    assert attributes(rig.offers(SECOND_NAME)[SECOND_DEVICE])["resource.kubernetes.io/pciBusID"] == SECOND
    with pytest.raises(Refused, match=f"{FIRST_NAME} is not available"):
        kubelet.prepare(rig.claim(FIRST_NAME))
    aside.rename(rig.host.path(path))
    rig.offers(FIRST_NAME, SECOND_NAME)


def test_with_no_taints_an_unhealthy_gpu_is_left_out_and_shared_ones_are_whole(rig):
    rig.api.claim_version(35)
    rig.configure('[[pool]]\ngpus = "all"\nshare = "memory"\n')
    health = rig.start().health()
    assert next(health) == {FIRST_DEVICE: (1, ""), SECOND_DEVICE: (1, "")}
    assert attributes(rig.offers(FIRST_NAME, SECOND_NAME)[FIRST_DEVICE])["sharing"] == "none"
    rig.daemon.wait_for_log("shared pools are offered whole")
    rig.count_errors(FIRST, 2)
    rig.offers(SECOND_NAME)
    state, message = next(each[FIRST_DEVICE] for each in health if each[FIRST_DEVICE][0] != 1)
    assert state == 2 and "umc_err_count counts 2" in message
    rig.count_errors(FIRST, 0)
    rig.offers(FIRST_NAME, SECOND_NAME)


def test_slices_that_are_deleted_changed_or_left_by_another_driver_are_put_right(rig):
    def foreign(name, driver):
        rig.plane.request("POST", f"{API}/resourceslices", {"metadata": {"name": f"{rig.name}-{name}"}, "spec": {
            "driver": driver, "nodeName": rig.name,
            "pool": {"name": rig.name, "generation": 7, "resourceSliceCount": 1},
            "devices": [{"name": name}]}})

    foreign("gpu-1-128", DRIVER)
    rig.start()
    rig.offers(FIRST_NAME, SECOND_NAME)
    path = f"{API}/resourceslices/{rig.slices()[0]['metadata']['name']}"
    rig.plane.request("DELETE", path)
    rig.offers(FIRST_NAME, SECOND_NAME)
    foreign("nic", "nic.example.com")
    rig.plane.request("PATCH", path, {"spec": {"devices": [{"name": "other"}]}})
    rig.offers(FIRST_NAME, SECOND_NAME, "nic")


def test_nothing_is_written_while_nothing_changes_even_by_a_new_driver(rig):
    rig.start()
    rig.wait_for_readiness(200, "2 of 2")
    let_pulses_pass(rig)
    assert [each.split("/")[-1] for each in rig.api.writes()] == ["resourceslices?dryRun=All", "resourceslices"]
    assert rig.daemon.stop() == 0
    assert not list(rig.host.path(KUBELET).glob("plugins*/**/*.sock"))
    rig.api.requests.clear()
    rig.start()
    rig.wait_for_readiness(200, "2 of 2")
    let_pulses_pass(rig, 1)
    assert rig.api.writes() == [f"POST {API}/resourceslices?dryRun=All"]


def test_the_first_slice_waits_a_moment_for_a_kubelet_to_register_the_driver(rig):
    started = time.monotonic()
    rig.spawn()
    rig.offers(FIRST_NAME, SECOND_NAME)
    assert time.monotonic() - started >= 3


def test_a_server_that_changes_what_it_is_given_is_not_written_to_for_ever(rig):
    def add_attribute(method, path, body):
        body["spec"]["devices"][0].setdefault("attributes", {})["added"] = {"bool": True}
        return body

    rig.api.rewrite_request = add_attribute
    rig.start()
    rig.wait_for_readiness(200, "2 of 2")
    let_pulses_pass(rig)
    assert len(rig.api.writes()) == 2


def test_the_driver_is_unready_while_its_slice_is_refused_or_the_kubelet_refuses_it(rig):
    rig.api.rewrite_request = lambda method, path, body: body if "dryRun" in path else body | {"spec": {}}
    kubelet = rig.start()
    rig.wait_for_readiness(503, "spec.driver: Required value")
    rig.api.rewrite_request = lambda method, path, body: body
    rig.wait_for_readiness(200, "2 of 2")
    kubelet.notify("too old\nforged line")
    rig.wait_for_readiness(503, "The kubelet refuses the driver: too old\\x0aforged")
    kubelet.notify()
    rig.wait_for_readiness(200, "2 of 2")


def test_with_no_credentials_or_api_server_at_the_start_it_registers_unprepares_and_waits(rig):
    rig.host.path(KUBECONFIG).unlink()
    rig.api.down = True
    kubelet = rig.start()
    claim = rig.claim(FIRST_NAME)
    rig.wait_for_readiness(503, KUBECONFIG)
    rig.replace(KUBECONFIG, rig.api.kubeconfig)
    rig.wait_for_readiness(503, "no answer from")
    kubelet.unprepare(claim)
    with pytest.raises(Refused, match="no answer from"):
        kubelet.prepare(claim)
    assert rig.cdi_edits(f"amd.com/gpu={FIRST_NAME}")
    rig.api.down = False
    rig.offers(FIRST_NAME, SECOND_NAME)
    assert kubelet.prepare(claim)


def test_it_stands_by_until_it_is_chosen_and_afterwards_only_lets_pods_end(rig):
    rig.configure(api="")
    rig.spawn()
    rig.wait_for_readiness(200, "Standing by")
    assert not rig.api.requests and not rig.host.path(SPEC).exists()
    assert list(rig.host.path(KUBELET).rglob("*")) == [rig.host.path(REGISTRY)]
    rig.configure()
    rig.offers(FIRST_NAME, SECOND_NAME)
    old = rig.claim(FIRST_NAME)
    Connection(rig.host).prepare(old)

    rig.replace(SETTINGS, 'kubernetes = "DRA"\n')
    rig.daemon.wait_for_log('kubernetes must be "device-plugin" or "dra"; the earlier settings stay in force')
    rig.configure(api="")
    rig.offers()
    rig.daemon.stop(signal.SIGKILL)
    kubelet = rig.start()
    with pytest.raises(Refused, match="stands by"):
        kubelet.prepare(rig.claim(SECOND_NAME))
    assert kubelet.prepare(old)
    kubelet.unprepare(old)
    assert not rig.slices()


def test_a_gpu_that_a_pod_has_from_the_device_plugin_is_offered_once_it_is_free(new_rig):
    rig = new_rig(instincts(1, 1, 1, 1))
    names = [f"pci-0000-1{n}-00.0" for n in range(4)]
    grants = [Grant("whole", ["0000:10:00.0"]), Grant("share", [f"{names[1]}_gib0"], resource="amd.com/gpu-mem"),
              Grant("slice", [f"{names[2]}_slice1of4"])]
    with PodResources(rig.host, grants) as pods:
        kubelet = rig.start()
        rig.offers(names[3])
        claim = rig.claim(names[0])
        with pytest.raises(Refused, match="held by pod default/whole, which has it from the device plugin"):
            kubelet.prepare(claim)
        # A kubelet that has just started answers before it has heard of its pods.
        socket = f"{KUBELET}/pod-resources/kubelet.sock"
        rig.host.run("touch", socket)
        pods.list_only([])
        with pytest.raises(Refused, match="default/whole"):
            kubelet.prepare(claim)
        rig.host.run("touch", "--date=1 minute ago", socket)
        assert kubelet.prepare(claim)
        rig.offers(*names)


def test_two_drivers_share_the_node_during_an_update_and_one_of_them_writes(rig):
    old = rig.start()
    old_daemon = rig.daemon
    rig.offers(FIRST_NAME, SECOND_NAME)
    before = rig.slices()
    new = rig.start(f"{DRIVER}-1-reg.sock")
    assert new.endpoint != old.endpoint
    rig.wait_for_readiness(200, "Another rocport-dra publishes")
    first, second = rig.claim(FIRST_NAME), rig.claim(FIRST_NAME)
    assert old.prepare(first) == new.prepare(first)
    with pytest.raises(Refused, match=f"held by the claim default/{first.name}"):
        new.prepare(second)
    new.unprepare(first)
    old.prepare(second)
    old_daemon.stop()
    rig.wait_for_readiness(200, "2 of 2")
    assert rig.slices() == before

    # The sockets of one that was killed are cleared away.
    rig.daemon.stop(signal.SIGKILL)
    rig.start()
    assert [each.name for each in rig.host.path(REGISTRY).iterdir()] == [f"{DRIVER}-reg.sock"]


def test_it_comes_back_after_the_kubelets_folder_was_emptied(rig):
    rig.start()
    rig.offers(FIRST_NAME, SECOND_NAME)
    rig.host.sh(f"mv {KUBELET} /var/lib/old; mkdir -p {REGISTRY}")
    assert Connection(rig.host).prepare(rig.claim(FIRST_NAME))
