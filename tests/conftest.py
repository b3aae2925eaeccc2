import json
import os
import subprocess
from pathlib import Path

import pytest

from lab import cgroups, faults, hip, quirks
from lab.host import Host
from lab.node import Node
from lab.units import journal


def pytest_addoption(parser):
    parser.addoption("--every-rocm", action="store_true", help="run the HIP programs on every ROCm tree, not on one")


def pytest_generate_tests(metafunc):
    if "rocm_name" in metafunc.fixturenames:
        names = hip.TREES if metafunc.config.getoption("every_rocm") else hip.TREES[:1]
        metafunc.parametrize("rocm_name", names, scope="module")


@pytest.fixture
def new_host():
    """Makes test hosts that end with the test; takes Host's arguments."""
    hosts = []

    def make(release="debian13", cgroup=2, **more):
        if not cgroups.has_version(cgroup):
            pytest.skip(f"this machine has no cgroup v{cgroup}")
        hosts.append(Host(release, cgroup, **more))
        return hosts[-1]

    yield make
    for host in hosts:
        host.close()


@pytest.fixture
def host(new_host):
    """Debian 13 with cgroup v2 and the two GPUs of the reference machine."""
    return new_host()


@pytest.fixture
def system_log(host):
    """Returns the lines of `host`'s system log that have come since its last call."""
    with faults.system_log(host) as log:
        yield log


@pytest.fixture(scope="session", params=["generated"] + ["real"] * ("ROCPORT_DUMPS" in os.environ))
def dumps(request, tmp_path_factory):
    """Machines' sysfs, as {name: (its sys folder, what is known of it)}. Real ones are not part of the project."""
    if request.param == "generated":
        return quirks.write_all(tmp_path_factory.mktemp("quirks"))
    archives = sorted(Path(os.environ["ROCPORT_DUMPS"]).glob("*/sysfs.tar.gz"))
    assert archives, "ROCPORT_DUMPS names a folder with no NAME/sysfs.tar.gz"
    found = {}
    for archive in archives:
        target = tmp_path_factory.mktemp(archive.parent.name)
        subprocess.run(["tar", "-C", target, "-xzf", archive], check=True)
        found[archive.parent.name] = (target / "sys", json.loads(archive.with_name("expected.json").read_text()))
    return found


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skipped test is a failure. A failure on a node comes with what its services and the cluster last said."""
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    if report.failed and report.when == "call" and isinstance(node := item.funcargs.get("node"), Node):
        events = node.plane.kubectl("get", "events", "--all-namespaces", "--sort-by=.metadata.resourceVersion").stdout
        for title, text in (("services", journal(node.system, "rocport-*")),
                            ("kubelet", journal(node.system, "kubelet")), ("events", events)):
            report.sections.append((title, "\n".join(text.splitlines()[-40:])))
