"""One node's life under systemd, in order: it gets the packages, serves pods, upgrades, and is purged."""

import dataclasses
import re

import pytest

from lab import machine, packaged_node
from lab.bundles import SETTINGS
from lab.chart import Chart
from lab.gpu_node import GPU
from lab.host import BIN, REPOSITORY
from lab.images import busybox, opens, results
from lab.native_node import NativeNode
from lab.packaged_node import SERVICES, SPEC, cdi_names, dpkg, wait_for_gpus_in_spec, wait_for_plugin
from lab.packages import engine_files
from lab.pods import NOBODY, Pod, container, delete_all
from lab.units import unit_property

LEDGER = "/var/lib/rocport/ledger.db"
OTHER_SPEC = ('{"cdiVersion": "0.5.0", "kind": "vendor.example/card", '
              '"devices": [{"name": "0", "containerEdits": {"env": ["CARD=0"]}}]}')


@pytest.fixture(scope="module")
def node(plane):
    plane.start_scheduler()
    with NativeNode(plane) as node:
        node.host.run("umount", BIN)
        packaged_node.prepare(node)
        yield node


@pytest.fixture(scope="module")
def original(node):
    return engine_files(node.host)


@pytest.fixture(scope="module")
def without_kubernetes(node, original):
    packaged_node.install_without_kubernetes(node)
    return node.host


@pytest.fixture(scope="module")
def configured(node, without_kubernetes):
    packaged_node.install_the_rest_and_start(node)
    return node.host


def test_installing_writes_the_spec_and_edits_no_engine(without_kubernetes, original):
    host = without_kubernetes
    assert cdi_names(host) == {"0", "1", "all", "pci-0000-3d-00.0", "pci-0000-da-00.0", "GPU-0123456789abcdef",
                               "GPU-9a1b2c3d4e5f6071"}
    assert '"/usr/bin/rocport-hook"' in host.read(SPEC)
    assert engine_files(host) == original
    assert host.read(SETTINGS) == (REPOSITORY / "deploy/config.toml").read_text()
    assert host.run("amd-container-runtime", "--version").stdout == host.run("rocport-runtime", "--version").stdout


@pytest.fixture
def quick_timer(without_kubernetes):
    """The timer repeats five times a second. Afterwards it is as shipped, and so are the GPUs."""
    host, override = without_kubernetes, "/run/systemd/system/rocport-cdi.timer.d/quick.conf"
    assert "OnUnitInactiveUSec=15s" in unit_property(host, "rocport-cdi.timer", "TimersMonotonic")
    host.write(override, "[Timer]\nOnUnitInactiveSec=200ms\nAccuracySec=10ms\n")
    host.run("systemctl", "daemon-reload")
    yield
    host.set_machine(machine.reference())
    host.sh(f"rm {override}; systemctl daemon-reload; systemctl restart rocport-cdi.timer rocport-cdi.service")


@pytest.mark.usefixtures("quick_timer")
def test_the_spec_follows_repartitioning_and_goes_with_the_driver(node):
    host = node.host
    first, second = host.machine.cards
    # Twice, because the first run after the install may still be to come.
    for partitions in 4, 2:
        host.set_machine(dataclasses.replace(
            host.machine, cards=[first, dataclasses.replace(second, partitions=partitions)]))
        wait_for_gpus_in_spec(node, 1 + partitions)

    # As a boot with no driver leaves things.
    host.set_machine(machine.no_driver())
    host.sh("systemctl restart rocport-cdi.timer rocport-cdi.service")
    assert host.read(SPEC) is None
    assert unit_property(host, "rocport-cdi.timer", "ActiveState") == "inactive"


def test_the_services_are_confined_and_watched(configured):
    for service in SERVICES:
        assert unit_property(configured, service, "ActiveState") == "active"
        assert unit_property(configured, service, "WatchdogUSec") == "1min"
        verdict = configured.run("systemd-analyze", "security", service).stdout
        assert float(re.search(r"Overall exposure level .*: ([\d.]+)", verdict)[1]) < 3
        status = configured.read(f"/proc/{unit_property(configured, service, 'MainPID')}/status")
        assert "CapEff:\t0000000000000000" in status


@pytest.mark.usefixtures("configured")
def test_the_charts_runtime_class_leads_a_pod_through_the_shim(node):
    plane = node.plane
    Chart(plane).install({"node": {"enabled": False},
                          "runtimeClass": {"enabled": True, "nodeSelector": {"gpu": "amd"}}})
    filtered = {"securityContext": {"runAsUser": NOBODY, "seccompProfile": {"type": "RuntimeDefault"}}}
    plain = Pod(plane, "plain", container({GPU: 1}), **filtered)
    classed = Pod(plane, "classed", container({GPU: 1}), runtimeClassName="rocport", **filtered)
    assert "didn't match Pod's node affinity/selector" in classed.refusal()
    plane.request("PATCH", f"/api/v1/nodes/{node.name}", {"metadata": {"labels": {"gpu": "amd"}}})
    assert [pod.running().access() for pod in (plain, classed)] in ([opens(128), opens(129)], [opens(129), opens(128)])
    # Only the shim can amend the seccomp filter.
    assert set(results(plain.run("probe", "--memory-policy")).values()) == {"EPERM"}
    assert "EPERM" not in results(classed.run("probe", "--memory-policy"))["mbind"]
    delete_all(plane)


def test_containers_keep_their_gpus_through_an_upgrade(node, configured):
    host = configured
    pod = Pod(node.plane, "before", container({GPU: 1}))
    host.sh(f"systemctl start docker; tar -C {busybox(host)} -c . | docker import - busybox; "
            "docker run --detach --name=old --network=none --user=65534 --stop-signal=KILL "
            "--env=AMD_VISIBLE_DEVICES=1 busybox /bin/sleep 86400")
    access = pod.running().access()
    assert access in (opens(128), opens(129))
    host.write(SETTINGS, host.read(SETTINGS) + "# The operator's note.\n")
    settings = host.read(SETTINGS)
    assert re.search("^runtime = ", settings, re.MULTILINE)
    processes = {unit_property(host, service, "MainPID") for service in SERVICES}
    holdings = host.sh("find /run/rocport -type f").stdout
    assert holdings

    dpkg(host, "--install /lab/debs/next/*.deb")

    assert host.run("dpkg-query", "--show", "--showformat=${Version}", "rocport").stdout.endswith("+1")
    assert processes.isdisjoint(unit_property(host, service, "MainPID") for service in SERVICES)
    assert host.read(SETTINGS) == settings
    assert host.sh("find /run/rocport -type f").stdout == holdings
    assert pod.access() == access
    assert results(host.run("docker", "exec", "old", "/bin/probe").stdout) == opens(129)
    host.run("docker", "rm", "--force", "old")
    wait_for_plugin(node)
    (other,) = (each for each in (opens(128), opens(129)) if each != access)
    assert Pod(node.plane, "after", container({GPU: 1})).running().access() == other


def test_purging_restores_the_engines_and_keeps_the_ledger(node, configured, original):
    host = configured
    delete_all(node.plane)
    host.write("/run/cdi/other.json", OTHER_SPEC)
    packaged_node.purge(node)
    assert engine_files(host) == original
    assert host.read("/run/cdi/other.json") == OTHER_SPEC
    left = host.sh("find /etc /run /var/lib /usr/bin /usr/lib/systemd /usr/lib/udev -xdev -path '*rocport*' "
                   "-not -path '/run/systemd/*'").stdout.split()
    assert {path for path in left if not path.startswith(LEDGER)} == {"/var/lib/rocport"}
    assert LEDGER in left
