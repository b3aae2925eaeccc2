"""From the first release's debs to these, on a host that is at work."""

import shutil
import tempfile
from pathlib import Path

from lab import packages
from lab.bundles import SETTINGS
from lab.docker_host import access_of, docker_host, make_rocport_the_default, start_holder
from lab.host import REPOSITORY, wait_for
from lab.images import opens
from lab.packages import engine_files, run
from lab.trees import cached, tree
from lab.units import unit_property

RELEASED = "0ccc6c2"


def build_released_debs(target):
    """With the libraries that they need and that the Debian 12 tree lacks."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        run("git", "clone", "--no-checkout", REPOSITORY, source)
        run("git", "checkout", RELEASED, cwd=source)
        run("apt-get", "build-dep", "--yes", "--no-install-recommends", "./", cwd=source)
        run("dpkg-buildpackage", "--build=binary", "--no-sign", cwd=source,
            env={"DEB_BUILD_OPTIONS": "noautodbgsym", "DEB_CXXFLAGS_SET": ""})
        debs = list(Path(scratch).glob("*.deb"))
        packages.fetch_dependencies("debian12", target, debs)
        for deb in debs:
            shutil.copy(deb, target)


def test_settings_ledger_undo_records_and_running_containers_outlive_the_upgrade():
    released = cached("released-debs", f"{RELEASED} {tree('debian12')}", build_released_debs)
    with docker_host("debian12", {"/lab/released": released}) as host:
        ids = []

        def start_and_see_all_billed(name):
            start_holder(host, name)
            ids.append(host.run("docker", "inspect", "--format={{.Id}}", name).stdout[:12])
            bill = ("rocport", "usage", "--by=container", "--format=csv")
            wait_for(lambda: all(each in host.run(*bill, check=False).stdout for each in ids), f"{name} in the bill")

        original = engine_files(host)
        host.sh("dpkg --no-triggers --install /lab/released/*.deb")
        make_rocport_the_default(host)
        host.sh(f"rocport configure containerd; rocport configure podman; echo '# A note.' >>{SETTINGS}")
        for name in "ended", "running":
            start_and_see_all_billed(name)
        host.run("docker", "rm", "--force", "ended")
        settings, configured = host.read(SETTINGS), engine_files(host)

        host.sh("apt-get install --yes --no-install-recommends /lab/dist/*.deb")

        assert host.run("rocport", "--version").stdout == f"rocport {packages.version()}\n"
        assert (host.read(SETTINGS), engine_files(host)) == (settings, configured)
        for service in "rocport-agent", "rocport-plugin", "rocport-dra":
            assert unit_property(host, service, "UnitFileState") == "enabled"
            program = host.run("readlink", f"/proc/{unit_property(host, service, 'MainPID')}/exe").stdout
            assert program == f"/usr/bin/{service}\n"
        assert access_of(host, "running") == opens(129)
        start_and_see_all_billed("new")

        host.run("docker", "rm", "--force", "running", "new")
        host.run("dpkg", "--no-triggers", "--purge", *packages.NAMES)
        assert engine_files(host) == original
        assert host.sh("find /etc -name '*rocport*'").stdout == ""
