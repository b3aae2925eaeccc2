"""CRI-O cannot be had, so these run the handler's program as it would, and read our drop-in."""

import tomllib

import pytest

from lab.bundles import SETTINGS

FOLDER = "/etc/crio/crio.conf.d"
CRUN = '[crio.runtime.runtimes.crun]\nruntime_path = "/usr/libexec/crio/crun"\nruntime_root = "/run/crun"\n'
PACKAGED = f'[crio.runtime]\ndefault_runtime = "crun"\n{CRUN}allowed_annotations = ["io.containers.trace-syscall"]\n'


def handler(host):
    return tomllib.loads(host.read(f"{FOLDER}/99-rocport.conf"))["crio"]["runtime"]["runtimes"]["rocport"]


@pytest.mark.parametrize("system_runc", [False, True])
def test_the_handler_calls_the_crun_of_crios_own_packages(host, system_runc):
    host.sh("mkdir /usr/libexec/crio; mv /usr/bin/crun /usr/libexec/crio")
    if not system_runc:
        host.sh("rm -f /usr/bin/runc /usr/sbin/runc")
    host.write(f"{FOLDER}/10-crio.conf", PACKAGED)
    host.sh("rocport configure crio")
    assert host.run(handler(host)["runtime_path"], "--version").stdout.startswith("crun version")
    host.sh("rocport configure crio --remove")
    assert host.read(SETTINGS) is None


def test_what_a_later_file_takes_from_the_default_handler_ours_loses_too(host):
    host.write(f"{FOLDER}/10-crio.conf", PACKAGED)
    host.sh("rocport configure crio")
    assert "allowed_annotations" in handler(host)
    host.write(f"{FOLDER}/20-strict.conf", CRUN)
    host.sh("rocport configure crio")
    assert set(handler(host)) == {"runtime_path", "runtime_root", "runtime_type"}
    host.write(f"{FOLDER}/zz.conf", '[crio.runtime.runtimes.rocport]\nmonitor_path = "/m"\n')
    assert "zz.conf is read after" in host.sh("rocport configure crio", check=False).stderr


@pytest.mark.parametrize("version, runtime, devices, memory", [
    ("1.28.4", "runc", [], None), ("1.30.0", "runc", ["io.kubernetes.cri-o.Devices"], None),
    ("1.31.0", "crun", ["io.kubernetes.cri-o.Devices"], "500KiB"), ("1.35.1", "crun", ["devices.crio.io"], "500KiB")])
def test_with_no_table_the_handler_is_that_releases_built_in_one(host, version, runtime, devices, memory):
    host.write("/usr/bin/crio", f"#!/bin/sh\necho crio version {version}\n", 0o755)
    host.sh("rocport configure crio --default")
    ours = handler(host)
    assert host.run(ours["runtime_path"], "--version").stdout.startswith(runtime)
    assert ours["runtime_root"] == f"/run/{runtime}" and ours.get("container_min_memory") == memory
    assert ours["allowed_annotations"] == ["io.containers.trace-syscall", *devices]
    assert ours["monitor_env"][0].startswith("PATH=/")
    assert host.sh("rocport configure crio --default").stdout == "Nothing to change.\n"
