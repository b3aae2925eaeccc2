"""Prepare and Unprepare, on a real API server with the alpha feature gates of 1.34 turned on."""

import shutil
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import dra, machine
from lab.control_plane import ControlPlane, kubernetes_host
from lab.dra import DRIVER, Claim, parameters
from lab.dra_rig import CLAIMS, Prepared
from lab.holders import Holders
from lab.host import wait_for
from lab.kubelet import Refused
from lab.machine import GIB, Card, Machine
from lab.partitions import Driver, splittable
from lab.plugin_node import FIRST, FIRST_NAME, SECOND, SECOND_NAME
from lab.pod_resources import hold_memory

FIRST_DEVICE, SECOND_DEVICE = map(dra.device_name, (FIRST_NAME, SECOND_NAME))
POOLS = f"""
[[pool]]
gpus = "{FIRST}"
share = "memory"
reserve_gib = 1

[[pool]]
gpus = "{SECOND}"
share = "time"
replicas = 2
"""


@pytest.fixture(scope="module")
def plane():
    with kubernetes_host() as host:
        yield ControlPlane(host, dra.ALPHA_GATES)


@pytest.fixture
def sharing(rig):
    """Kubernetes 1.35 cannot be had, so its version stands in for it. No scheduler takes part."""
    rig.api.claim_version(35)
    rig.configure(POOLS)
    rig.start()
    rig.offers(FIRST_NAME, SECOND_NAME)
    return rig


def nodes_of(rig, prepared):
    return [node["path"] for name in prepared.cdi_names for node in rig.cdi_edits(name).get("deviceNodes", [])]


def requests_of(rig, prepared):
    """What the hook is told."""
    return [word for name in prepared.cdi_names for hook in rig.cdi_edits(name).get("hooks", []) for word in hook["env"]
            if word.startswith("rocport.")]


def test_each_claim_of_a_call_gets_its_own_answer_and_other_drivers_devices_are_skipped(rig):
    kubelet = rig.start()
    nic = rig.result("eth0", request="nic", driver="nic.example.com", pool="elsewhere")
    foreign = {"opaque": {"driver": "nic.example.com", "parameters": {"vlan": 7}}}
    amds = parameters({"apiVersion": "gpu.resource.amd.com/v1alpha1", "kind": "GpuConfig"})
    good = rig.claim(nic, SECOND_NAME, config=[foreign, amds])
    wanted = [Prepared(["gpu"], rig.name, SECOND_DEVICE, [f"amd.com/gpu={SECOND_NAME}"], "")]
    assert kubelet.prepare(good) == kubelet.prepare(good) == wanted

    unallocated, elsewhere = Claim(rig.plane, rig.name), rig.claim(rig.result(FIRST_NAME, pool="other"))
    asked = {good.uid: (good.name, ""), unallocated.uid: (unallocated.name, "it is not allocated"),
             elsewhere.uid: (elsewhere.name, "in the pool 'other'"),
             "1": (good.name, "another claim has taken its name"),
             "2": ("gone", "not found"), "3": ("../../pods\n", "\\x0a"), "../../x": (good.name, "is no UID"),
             "": (good.name, "is no UID")}
    claims = [("default", uid, name) for uid, (name, _) in asked.items()]
    errors = {uid: b"".join(each[2]).decode() for uid, each in kubelet.call("NodePrepareResources", *claims).items()}
    assert errors.keys() == asked.keys() and not errors[good.uid]
    assert all(words in errors[uid] for uid, (_, words) in asked.items()), errors

    good.delete()
    kept = rig.host.write(f"{CLAIMS}/../../x", "")
    assert {uid: each[1] for uid, each in kubelet.call("NodeUnprepareResources", *claims).items()} == dict.fromkeys(
        asked, [])
    assert not list(rig.host.path(CLAIMS).iterdir()) and kept.exists()


def test_the_last_parameters_for_a_request_win(rig):
    kubelet = rig.start()
    claim = rig.claim(rig.result(FIRST_NAME, request="one"), rig.result(SECOND_NAME, request="two"), config=[
        parameters({"rocm": "none", "group": "video"}, source="FromClass"),
        parameters({"apiVersion": "gpu.resource.amd.com/v1alpha1", "kind": "GpuConfig", "rocm": " 6.10"},
                   requests=["two"]), parameters({"group": 44}, requests=["one"])])
    assert [requests_of(rig, each) for each in kubelet.prepare(claim)] == [
        ["rocport.rocm=none", "rocport.group=44"], ["rocport.rocm=6.10", "rocport.group=video"]]
    assert rig.host.run("rocport", "cdi", "validate").returncode == 0
    kubelet.unprepare(claim)
    assert [each.name for each in rig.host.path("/run/cdi").iterdir()] == ["rocport.json"]


def test_parameters_that_make_no_sense_are_named_and_book_nothing(rig):
    kubelet = rig.start()
    for values, words in [({"rocm": "latest"}, "rocm is 'latest'; use auto, none, host or a version"),
                          ({"rocm": 6.10}, "in quotes"), ({"rocm": False}, "rocm is 'false'"),
                          ({"Rocm": "host"}, "no parameter 'Rocm'; did you mean rocm"),
                          ({"group": ["video"]}, "group is"), ({"group": -1}, "group is '-1'"),
                          ({"group": 1 << 32}, "group is"), ({"group": ""}, "group is ''"),
                          ({"group": "a\nLD_PRELOAD=x"}, "group is 'a.x0aLD"), ({"group": "g" * 9000}, "group is"),
                          ({"kind": "VfioDeviceConfig"}, "use GpuConfig"),
                          ({"apiVersion": "v2"}, "apiVersion is 'v2'")]:
        with pytest.raises(Refused, match=f"the parameters of its config are wrong: .*{words}") as refusal:
            kubelet.prepare(rig.claim(FIRST_NAME, config=[parameters(values)]))
        assert len(str(refusal.value)) < 500
    with pytest.raises(Refused, match="parameters of its DeviceClass"):
        kubelet.prepare(rig.claim(FIRST_NAME, config=[parameters({"x": 1}, source="FromClass")]))
    assert kubelet.prepare(rig.claim(FIRST_NAME))


def test_after_a_reboot_a_claim_gets_todays_nodes_or_a_refusal(rig):
    kubelet = rig.start(pulse=3600)
    claim = rig.claim(FIRST_NAME, config=[parameters({"rocm": "none"})])
    assert nodes_of(rig, *kubelet.prepare(claim)) == ["/dev/dri/renderD128"]

    def reboot(cards):
        rig.daemon.stop(signal.SIGKILL)
        rig.host.sh("rm -rf /run/cdi /run/rocport*")
        rig.host.set_machine(Machine(cards))
        return rig.start(pulse=3600)

    prepared, = reboot([Card(SECOND), Card(FIRST)]).prepare(claim)
    assert (nodes_of(rig, prepared), requests_of(rig, prepared)) == (["/dev/dri/renderD129"], ["rocport.rocm=none"])
    # Prepare does not wait for the next pulse.
    shutil.rmtree(rig.host.path("/run/cdi"))
    rig.host.set_machine(machine.reference())
    prepared, = rig.kubelet.prepare(claim)
    assert (nodes_of(rig, prepared), requests_of(rig, prepared)) == (["/dev/dri/renderD128"], ["rocport.rocm=none"])
    with pytest.raises(Refused, match=f"{FIRST_NAME} is not available: .*vfio"):
        reboot([Card(FIRST, driver="vfio-pci"), Card(SECOND)]).prepare(claim)
    rig.kubelet.unprepare(claim)


def test_the_specs_of_prepared_claims_outlast_a_lost_run_with_or_without_a_restart(sharing):
    rig = sharing
    prepared, = rig.kubelet.prepare(rig.claim(rig.share(FIRST_NAME, memory="3Gi")))
    wanted = [rig.cdi_edits(name) for name in prepared.cdi_names]
    rig.host.sh("mv /run/cdi /run/rocport-node /tmp")
    wait_for(lambda: [rig.cdi_edits(name) for name in prepared.cdi_names] == wanted, "the specs")
    rig.daemon.stop(signal.SIGKILL)
    shutil.rmtree(rig.host.path("/run/cdi"))
    # What a crash leaves of a file that was never flushed.
    rig.host.write(f"{CLAIMS}/{uuid.uuid4()}", "")
    rig.api.down = True
    rig.start()
    assert [rig.cdi_edits(name) for name in prepared.cdi_names] == wanted


def test_a_gpu_is_prepared_for_one_of_many_claims_that_race(rig):
    kubelet = rig.start()

    def succeeds(claim):
        try:
            return bool(kubelet.prepare(claim))
        except Refused as refusal:
            assert "is still held by the claim" in str(refusal)
            return False

    with ThreadPoolExecutor(40) as pool:
        assert sum(pool.map(succeeds, [rig.claim(FIRST_NAME, SECOND_NAME) for _ in range(40)])) == 1


def test_a_deleted_claim_keeps_its_gpu_while_anything_runs_on_it_and_no_longer(rig):
    kubelet = rig.start()
    pod = str(uuid.uuid4())
    old, new = rig.claim(FIRST_NAME, pod_uid=pod), rig.claim(FIRST_NAME)

    def assert_held():
        with pytest.raises(Refused, match=f"{FIRST_NAME} is still held by the claim default/{old.name}"):
            kubelet.prepare(new)

    kubelet.prepare(old)
    assert_held()
    containers = Holders(rig.host)
    containers.start("first", pod_uid=pod)
    # Of a pod that joined the claim later, which the driver never heard of.
    containers.start("second", pod_uid=str(uuid.uuid4()))
    old.delete()
    assert_held()
    containers.kill("first")
    assert_held()
    containers.kill("second")
    hold_memory(rig.host, 4242, rig.host.machine.devices()[0], GIB)
    assert_held()
    hold_memory(rig.host, 4242, rig.host.machine.devices()[0], 0)
    assert kubelet.prepare(new)
    assert [each.name for each in rig.host.path(CLAIMS).iterdir()] == [new.uid]


def test_a_running_pod_keeps_its_gpu_when_the_drivers_records_are_lost(rig):
    pod = str(uuid.uuid4())
    containers = Holders(rig.host)
    containers.start("first", pod_uid=pod)
    kubelet = rig.start()
    rig.offers(SECOND_NAME)
    with pytest.raises(Refused, match=f"{FIRST_NAME} is still held by"):
        kubelet.prepare(rig.claim(FIRST_NAME))
    assert kubelet.prepare(rig.claim(FIRST_NAME, pod_uid=pod))
    rig.offers(FIRST_NAME, SECOND_NAME)


def test_an_unhealthy_gpu_is_tainted_and_prepared_only_for_those_who_accept_that(rig):
    rig.plane.request("PATCH", "/api/v1/namespaces/default",
                      {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}})
    rig.count_errors(FIRST, 1)
    kubelet = rig.start()
    first, second = rig.offers(FIRST_NAME, SECOND_NAME).values()
    assert [(each["key"], each["value"], each["effect"]) for each in first["taints"]] == [
        (f"{DRIVER}/unhealthy", "uncorrectable_errors", "NoSchedule")] and "taints" not in second

    def tolerating(**toleration):
        return rig.claim(rig.result(FIRST_NAME, tolerations=[{"key": f"{DRIVER}/unhealthy", **toleration}]))

    for claim in rig.claim(FIRST_NAME), tolerating(operator="Equal", value="lasting_reset"):
        with pytest.raises(Refused, match="is unhealthy: ras/umc_err_count counts 1"):
            kubelet.prepare(claim)
    admins = [rig.claim(rig.result(FIRST_NAME, adminAccess=True)) for _ in range(2)]
    for claim in admins[0], tolerating(operator="Exists"), admins[1]:
        assert kubelet.prepare(claim)

    # The server has given the taint a time, which is no reason to write.
    rig.daemon.stop()
    before = rig.slices()
    rig.start()
    rig.wait_for_readiness(200, "1 of 2 GPUs")
    assert rig.slices() == before
    rig.count_errors(FIRST, 0)
    wait_for(lambda: "taints" not in rig.devices()[FIRST_DEVICE], "the taint to go")


def test_kubernetes_1_34_is_offered_no_shares_even_with_the_gate_on(rig):
    rig.configure(POOLS)
    kubelet = rig.start()
    assert not any("allowMultipleAllocations" in each for each in rig.offers(FIRST_NAME, SECOND_NAME).values())
    rig.daemon.wait_for_log("shares need Kubernetes 1.35")
    assert [each.cdi_names for each in kubelet.prepare(rig.claim(FIRST_NAME))] == [[f"amd.com/gpu={FIRST_NAME}"]]


def test_a_server_that_drops_what_another_accepted_gets_slices_that_are_safe_without_it(rig):
    def drop(method, path, body):
        for device in body["spec"]["devices"] if "dryRun" not in path else []:
            device.pop("taints", None)
        return body

    rig.api.rewrite_request = drop
    rig.count_errors(FIRST, 1)
    rig.start()
    rig.daemon.wait_for_log("has dropped fields")
    rig.offers(SECOND_NAME)


def test_shares_of_memory_fill_a_gpu_and_no_more(sharing):
    rig, kubelet = sharing, sharing.kubelet
    device = rig.devices()[FIRST_DEVICE]
    assert device["allowMultipleAllocations"] and device["attributes"]["sharing"] == {"string": "memory"}
    assert device["capacity"]["memory"] == {
        "value": "15Gi", "requestPolicy": {"default": "15Gi", "validRange": {"min": "1Gi", "step": "1Gi"}}}
    assert device["capacity"]["simdUnits"]["requestPolicy"]["default"] == "0"
    result = rig.share(FIRST_NAME, memory="10240Mi", computeUnits="0", simdUnits="0")
    ten, six = rig.claim(result), rig.claim(rig.share(FIRST_NAME, memory="6Gi"))
    prepared, = kubelet.prepare(ten)
    assert prepared.share_id == result["shareID"] and ten.uid in prepared.cdi_names[1]
    assert rig.cdi_edits(prepared.cdi_names[1]) == {
        "env": ["ROCPORT_GPU_MEM_SHARE_GIB=10", "ROCPORT_GPU_MEM_TOTAL_GIB=16"]}
    for claim in six, rig.claim(FIRST_NAME), rig.claim(rig.share(FIRST_NAME, memory="16Gi")):
        with pytest.raises(Refused, match="is still held by|now offers 15"):
            kubelet.prepare(claim)
    kubelet.prepare(rig.claim(rig.share(FIRST_NAME, memory="5Gi")))
    kubelet.unprepare(ten)
    kubelet.prepare(six)


def test_time_slices_are_counted_and_a_request_for_two_gets_two_gpus_or_a_refusal(sharing):
    rig, kubelet = sharing, sharing.kubelet
    capacity = rig.devices()[SECOND_DEVICE]["capacity"]
    assert capacity["slices"] == {"value": "2", "requestPolicy": {"default": "1", "validValues": ["1"]}}
    assert capacity["memory"]["requestPolicy"] == {"default": "0", "validValues": ["0"]}

    def slices(count=1):
        return rig.claim(*(rig.share(SECOND_NAME, slices="1", memory="0") for _ in range(count)))

    with pytest.raises(Refused, match=f"was given {SECOND_NAME} twice; add the constraint distinctAttribute"):
        kubelet.prepare(slices(2))
    for _ in range(2):
        prepared, = kubelet.prepare(slices())
        assert rig.cdi_edits(prepared.cdi_names[1]) == {"env": ["ROCPORT_GPU_REPLICAS=2"]}
    with pytest.raises(Refused, match="is still held by"):
        kubelet.prepare(slices())


def test_a_gpu_changes_its_pool_once_it_is_free(sharing):
    rig, kubelet = sharing, sharing.kubelet
    memory, time = rig.claim(rig.share(FIRST_NAME, memory="1Gi")), rig.claim(rig.share(SECOND_NAME, slices="1"))
    kubelet.prepare(memory)
    kubelet.prepare(time)
    rig.configure(f'[[pool]]\ngpus = "{SECOND}"\nshare = "time"\nreplicas = 8\n')
    rig.offers()
    rig.daemon.wait_for_log(f"{FIRST_NAME} changes its pool once the claim default/{memory.name} has ended")
    kubelet.unprepare(memory)
    assert "allowMultipleAllocations" not in rig.offers(FIRST_NAME)[FIRST_DEVICE]
    # The kubelet never says that this one has ended.
    time.delete()
    rig.daemon.stop()
    rig.start()
    assert rig.offers(FIRST_NAME, SECOND_NAME)[SECOND_DEVICE]["capacity"]["slices"]["value"] == "8"


def test_a_claim_keeps_its_card_from_changing_and_a_card_that_changes_or_is_kept_back_takes_none(new_rig):
    rig = new_rig(splittable(1, 1))
    first, second = "pci-0000-10-00.0", "pci-0000-11-00.0"
    kubelet = rig.start()
    held = rig.claim(second)
    kubelet.prepare(held)
    wait_for(lambda: f"in use by the claim default/{held.name}" in rig.host.run(
        "rocport", "partition", second, "DPX", "--dry-run", check=False).stderr, "the refusal")
    with Driver(rig.host) as driver:
        driver.may_go_on.clear()
        command = rig.host.spawn("rocport", "partition", first, "DPX")
        wait_for(lambda: driver.changes, "the change to begin")
        rig.offers(second)
        with pytest.raises(Refused, match="is changing its partition mode"):
            kubelet.prepare(rig.claim(first))
        driver.may_go_on.set()
        assert command.wait() == 0
    rig.offers(f"{first}-p0", f"{first}-p1", second)

    rig.configure(f'[[pool]]\ngpus = "{first}-p0,{second}"\noffer = false\n')
    rig.offers(f"{first}-p1")
    with pytest.raises(Refused, match="offer = false"):
        kubelet.prepare(rig.claim(f"{first}-p0"))
    assert kubelet.prepare(held)
