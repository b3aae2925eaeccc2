"""The Debian packages and the image, without a guest."""

import re
import shutil

import pytest

from lab import packages
from lab.bundles import SETTINGS
from lab.engines import Docker
from lab.host import BIN, REPOSITORY, wait_for
from lab.images import busybox, opens, results
from lab.packages import engine_files


def test_the_build_dependencies_are_those_that_check_installs():
    declared = set(re.findall(r"^ ([a-z0-9+.-]+),$", (REPOSITORY / "debian/control").read_text(), re.MULTILINE))
    listed = set(re.findall(r"^[^#\n]+", (REPOSITORY / "tools/packages/build.txt").read_text(), re.MULTILINE))
    assert declared - {"pkgconf"} == listed - {"g++", "pkg-config"}


@pytest.fixture
def installed(host):
    """A host with the packages in place of the build's programs. No systemd runs here."""
    packages.stage(host)
    host.write("/etc/docker/daemon.json", '{\r\n\t"runtimes": {"other": {"path": "/usr/bin/crun"}}\r\n}')
    host.original = engine_files(host)
    host.sh(f"umount {BIN}; {packages.FORGET_LENT_LIBRARIES}; dpkg --no-triggers --install /lab/debs/*.deb")
    assert engine_files(host) == host.original
    host.sh("rocport cdi generate; rocport configure docker --default; rocport configure containerd; "
            "rocport configure podman")
    return host


def test_an_upgrade_keeps_the_settings_and_a_purge_takes_only_what_is_ours(installed):
    host = installed
    docker = Docker(host, settings=None)
    container = docker.start(["--user=65534", "--env=AMD_VISIBLE_DEVICES=1"], busybox(host))
    settings = host.path(SETTINGS).read_text()
    assert re.search("^runtime = ", settings, re.MULTILINE)
    host.sh("dpkg --no-triggers --install /lab/debs/next/*.deb")
    assert host.path(SETTINGS).read_text() == settings
    assert results(docker("exec", container, "probe").stdout) == opens(129)
    docker("rm", "--force", container)

    kept = [host.write(path, "{}") for path in ("/run/cdi/other.json", "/var/lib/rocport/ledger.db")]
    for path in ("rocport/partitions.toml", "rocport/vfio-gpus", "modprobe.d/zz-rocport-vfio.conf",
                 "dracut.conf.d/rocport-vfio.conf"):
        host.write(f"/etc/{path}", "")
    said = host.run("dpkg", "--no-triggers", "--purge", *packages.NAMES).stdout
    assert "restart docker" in said and "rebuild the initramfs" in said
    assert engine_files(host) == host.original
    assert [path.read_text() for path in kept] == ["{}", "{}"]
    assert host.sh("find /etc /run /var/lib /usr/bin /usr/lib/systemd -xdev -path '*rocport*'").stdout.split() == [
        "/var/lib/rocport", "/var/lib/rocport/ledger.db"]


def test_removal_is_refused_while_an_engine_cannot_be_unconfigured(installed):
    host = installed
    host.sh("echo '}' >>/etc/docker/daemon.json")
    result = host.run("dpkg", "--no-triggers", "--remove", *packages.NAMES, check=False)
    assert result.returncode != 0 and "rocport stays installed" in result.stderr
    assert host.run("dpkg-query", "--show", "--showformat=${db:Status-Status}", "rocport").stdout == "installed"


@pytest.fixture
def in_image(host):
    """Runs the image under Docker, which reads the archive just as it is."""
    shutil.copy(packages.image(), host.path("/lab/image.tar"))
    docker = Docker(host)
    name = docker("load", "--input=/lab/image.tar").stdout.split()[-1]
    return lambda options, *command: docker("run", "--rm", "--network=none", *options, name, *command, check=False)


def test_the_image_holds_every_program_and_lists_its_packages(in_image):
    programs = "rocport rocport-plugin rocport-dra rocport-agent rocport-scheduler rocport-hook rocport-burn"
    result = in_image([], "sh", "-ec", f"for each in {programs}; do $each --help; done; "
                                       "cd /var/lib/dpkg/status.d; echo *")
    assert result.returncode == 0, result.stderr
    assert {"libc6", "rocport", "rocport-agent", "rocport-kubernetes"} <= set(result.stdout.splitlines()[-1].split())


def test_the_validation_fails_without_a_gpu_that_opens(in_image):
    result = in_image([], "check-gpus")
    assert result.returncode == 1 and "is CDI turned on" in result.stdout
    result = in_image(["--device=/dev/kfd", "--device=/dev/dri/renderD128"], "check-gpus")
    assert result.returncode == 1 and "/dev/kfd: Permission denied" in result.stderr


def test_a_hook_folder_that_is_noexec_is_named_with_its_remedy(in_image):
    result = in_image(["--user=0", "--tmpfs=/hook:noexec"], "deliver-hook", "/hook")
    assert result.returncode == 1 and "node.hookFolder" in result.stderr


def test_the_hook_is_delivered_and_withdrawn_with_the_spec(host, in_image):
    host.run("rocport", "cdi", "generate")
    spec = host.path("/run/cdi/rocport.json")
    assert spec.exists()
    hook = host.path("/opt/rocport/rocport-hook")
    started = in_image(["--detach", "--user=0", "--cap-drop=ALL", "--read-only", "--volume=/run/cdi:/run/cdi",
                        "--volume=/opt/rocport:/opt/rocport"], "deliver-hook", "/opt/rocport")
    wait_for(hook.exists, "the hook")
    assert "prestart" in host.run("/opt/rocport/rocport-hook", "--help").stdout
    host.run(*Docker.client, "stop", "--time=60", started.stdout.strip())
    assert not spec.exists() and not list(hook.parent.iterdir())
