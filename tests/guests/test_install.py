"""One node's life on a kernel of its own, in order: udev, opens that succeed, a reboot, and `helm test`."""

import dataclasses
import re
import shutil
import tarfile

import pytest

from lab import machine, packaged_node, packages
from lab.chart import CONTROLLERS, REACH_API_SERVER, Chart
from lab.control_plane import ControlPlane, kubernetes_host
from lab.gpu_node import GPU
from lab.guest import PATIENCE, Guest
from lab.guest_node import KUBELET_PORT, GuestNode
from lab.host import wait_for
from lab.images import OPENS, opens, results
from lab.packaged_node import SERVICES, SPEC, wait_for_gpus_in_spec, wait_for_plugin
from lab.pods import Pod, container, delete_all
from lab.units import unit_property

# The number of /dev/vcs, so that this /dev/kfd has a driver behind it and really opens.
MACHINE = dataclasses.replace(machine.reference(), kfd_major=7)


@pytest.fixture(scope="module")
def node():
    with kubernetes_host() as host:
        shutil.copy(packages.image(), host.path("/lab/image.tar"))
        plane = ControlPlane(host)
        plane.start_scheduler()
        with Guest(host, MACHINE, programs=False, ports=[KUBELET_PORT]) as guest:
            # The lab masks these units; an operator's host does not.
            guest.sh("cd /etc/systemd/system; rm timers.target modprobe@.service timers.target.wants/*")
            node = GuestNode(plane, guest)
            packaged_node.prepare(node)
            packaged_node.install_without_kubernetes(node)
            yield node


@pytest.fixture(scope="module")
def configured(node):
    # Under emulation the timer's runs are costly, and the agent now does their work.
    node.system.sh("modprobe vgem; systemctl stop rocport-cdi.timer")
    packaged_node.install_the_rest_and_start(node)
    return node.system


def swap_machine(guest, name, replacement):
    """As a driver would change sysfs and /dev, with no event."""
    staged = guest.host.path(f"/lab/machines/{name}")
    (staged / "dev").mkdir(parents=True)
    replacement.write_dev(staged / "dev")
    replacement.write_sysfs(staged / "sys")
    with tarfile.open(f"{staged}.tar", "w") as archive:
        archive.add(staged / "dev", "dev")
        for part in staged.glob("sys/devices/virtual/kfd"):
            archive.add(part, part.relative_to(staged))
    guest.sh("rm -rf /sys/devices/virtual/kfd /dev/kfd /dev/dri; "
             f"tar -C / --no-overwrite-dir -xf /lab/machines/{name}.tar")


def test_udev_brings_the_spec_and_the_timer_with_a_late_driver(node):
    guest = node.system
    # As a boot with no driver leaves things.
    swap_machine(guest, "none", machine.no_driver())
    guest.sh("systemctl restart rocport-cdi.timer rocport-cdi.service")
    assert guest.read(SPEC) is None
    assert unit_property(guest, "rocport-cdi.timer", "ActiveState") == "inactive"

    swap_machine(guest, "late", MACHINE)
    guest.run("modprobe", "vgem")
    wait_for_gpus_in_spec(node, 2)
    wait_for(lambda: unit_property(guest, "rocport-cdi.timer", "ActiveState") == "active", "the timer", PATIENCE)


@pytest.mark.parametrize("service", SERVICES)
def test_a_service_may_open_render_nodes_and_no_other_hardware(configured, service):
    """The kernel shows a GPU's topology only to a process whose device cgroup allows its render node."""
    cgroup = f"/sys/fs/cgroup{unit_property(configured, service, 'ControlGroup')}"
    report = configured.sh(f"echo $$ >{cgroup}/cgroup.procs; exec /lab/tests/probe /dev/kfd /dev/dri/renderD128")
    assert results(report.stdout) == {"/dev/kfd": "EPERM", "/dev/dri/renderD128": OPENS}


def test_the_doctor_runs_a_container(configured):
    configured.run("systemctl", "start", "docker")
    result = configured.run("rocport", "doctor", "--run", check=False)
    for way in "docker.* CDI", "docker.* shim", "containerd.* shim", "podman.* CDI", "podman.* hook", "podman.* shim":
        assert re.search(f"{way}: opened /dev/kfd, /dev/dri/renderD128 as nobody", result.stdout), result.stdout
    # vgem stands behind the first render node and nothing behind the second, which the doctor must notice.
    problems = re.findall("^problem.*", result.stdout, re.MULTILINE)
    assert problems and all("renderD129 as nobody gave 'No such device'" in line for line in problems), result.stdout
    configured.run("systemctl", "stop", "docker.socket", "docker")


def test_all_is_ready_before_the_kubelet_after_a_reboot(node, configured):
    guest = configured
    delete_all(node.plane)
    guest.reboot()

    def moment(unit, name):
        return int(unit_property(guest, unit, f"{name}TimestampMonotonic"))

    for service in SERVICES:
        assert 0 < moment(service, "ActiveEnter") <= moment("kubelet", "ExecMainStart")
    log = guest.run("journalctl", "--boot", "--output=cat", "--priority=warning", "--unit=rocport-*").stdout
    assert log == ""
    assert unit_property(guest, "rocport-cdi.timer", "ActiveState") == "active"
    guest.run("systemctl", "stop", "rocport-cdi.timer")
    wait_for_plugin(node)
    assert Pod(node.plane, "rebooted", container({GPU: 2})).running().access() == opens(128, 129)
    assert [unit_property(guest, service, "NRestarts") for service in SERVICES] == ["0"] * len(SERVICES)


def test_helm_test_opens_a_gpu(node, configured):
    plane = node.plane
    delete_all(plane)
    packaged_node.purge(node)
    node.turn_cdi_on()
    configured.sh("mount --bind -o ro /usr /usr; modprobe vgem")
    node.import_archive("/lab/image.tar")
    plane.start_controllers(*CONTROLLERS)
    chart = Chart(plane)
    # Only the first GPU's render node has a driver behind it.
    chart.install({"node": {"settings": '[[pool]]\ngpus = "1"\nshare = "memory"\n'}, **REACH_API_SERVER}, wait=True)
    node.wait_for_allocatable(GPU, 1)
    assert re.search(r"Phase:\s+Succeeded", chart.helm("test", "rocport", f"--timeout={PATIENCE}s").stdout)
