"""The RPMs' life under the real rpm and systemd, on Debian 12."""

import pytest

from lab import packages, rpms
from lab.bundles import SETTINGS
from lab.docker_host import access_of, docker_host, make_rocport_the_default, start_holder
from lab.host import wait_for
from lab.images import opens
from lab.packages import etc
from lab.units import unit_property

SERVICES = ("rocport-agent", "rocport-plugin", "rocport-dra")


@pytest.fixture
def rpm_host():
    with docker_host("debian12") as host:
        rpms.stage(host)
        yield host


def test_they_install_upgrade_under_a_running_container_and_leave_etc_as_it_was(rpm_host):
    host = rpm_host
    before = etc(host)
    assert "rocport-agent" in host.sh("rpm --install /lab/dist/rocport-kub*.rpm", check=False).stderr
    assert "scriptlet" not in host.sh("rpm --install /lab/dist/*.rpm").stderr
    assert '"/usr/bin/rocport-hook"' in host.read("/run/cdi/rocport.json")
    assert host.sh("rpm --verify --all").stdout == ""
    for unit in *SERVICES, "rocport-cdi.timer":
        assert [unit_property(host, unit, name) for name in ("ActiveState", "UnitFileState")] == ["active", "enabled"]
    make_rocport_the_default(host)
    start_holder(host, "job")
    wait_for(lambda: "job" in host.run("rocport", "usage", "--by=container", check=False).stdout, "the bill")

    settings = host.read(SETTINGS)
    processes = {unit_property(host, service, "MainPID") for service in SERVICES}
    # As in a release from before the DRA driver.
    host.sh("systemctl disable --now rocport-dra; rm /usr/lib/systemd/system/rocport-dra.service")
    assert "scriptlet" not in host.sh("rpm --upgrade /lab/next/*.rpm").stderr
    assert host.run("rpm", "--query", "--queryformat=%{VERSION}", "rocport").stdout == f"{packages.version()}.1"
    assert {"0", *processes}.isdisjoint(unit_property(host, service, "MainPID") for service in SERVICES)
    assert unit_property(host, "rocport-dra", "UnitFileState") == "enabled"
    assert host.read(SETTINGS) == settings and "rocport" in host.read("/etc/docker/daemon.json")
    assert access_of(host, "job") == opens(129)

    host.run("docker", "rm", "--force", "job")
    host.run("rpm", "--erase", *packages.NAMES)
    assert etc(host) == before
    assert host.read("/run/cdi/rocport.json") is None and host.run("pgrep", "rocport", check=False).stdout == ""
    assert "job" in host.sh("tar -xzf /lab/dist/*x86_64.tar.gz -C /root; /root/*/bin/rocport usage --by=container",
                            check=False).stdout


def test_a_first_install_loads_the_driver_and_removal_keeps_what_it_must(rpm_host):
    host = rpm_host
    host.sh("rm /dev/kfd")
    for folder in "/usr/sbin", "/sbin":
        host.path(f"{folder}/modprobe").unlink(missing_ok=True)
        host.write(f"{folder}/modprobe", '#!/bin/sh\necho "$@" >>/lab/modprobe.log\n', 0o755)
    host.run("rpm", "--install", f"/lab/dist/{rpms.rpm('rocport').name}")
    assert host.read("/lab/modprobe.log") == "--use-blacklist --quiet amdgpu\n"

    host.write(SETTINGS, 'rocm = "none"\n')
    host.sh("rocport configure docker; echo '}' >>/etc/docker/daemon.json")
    refused = host.run("rpm", "--erase", "rocport", check=False)
    assert refused.returncode != 0 and "rocport stays installed" in refused.stderr
    host.sh("sed -i '$s/}$//' /etc/docker/daemon.json; rpm --erase rocport")
    assert host.read(SETTINGS) == 'rocm = "none"\n'
