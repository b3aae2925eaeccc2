"""Each program that writes a file, killed before each of its system calls in turn, and run on a full disk."""

import collections
import json
import re
from dataclasses import dataclass

import pytest

from lab import bundles, rocm
from lab.engines import SHIM, new_id
from lab.images import opens, results

# Only these can change what a later reader finds.
CHANGING_CALLS = "openat,write,fchmod,fchown,fsync,linkat,rename,renameat,renameat2,unlink,unlinkat,mkdir,mkdirat,chmod"


@dataclass
class Writer:
    file: str
    before: str
    command: tuple


WRITERS = {
    "shim": Writer("/srv/config.json", json.dumps(bundles.spec("root", annotations={"rocport.gpus": "all"})),
                   (SHIM, "create", "-b", "/srv", "box")),
    "cdi": Writer("/srv/rocport.json", '{"old": true}',
                  ("rocport", "cdi", "generate", "--output", "/srv/rocport.json")),
    "docker": Writer("/srv/daemon.json", '{"debug": true}\n',
                     ("rocport", "configure", "docker", "--config", "/srv/daemon.json")),
    "containerd": Writer("/srv/config.toml", "version = 2\n# kept\n",
                         ("rocport", "configure", "containerd", "--config", "/srv/config.toml")),
}


def kill_points(trace):
    """One strace option for each call of a traced run."""
    seen = collections.Counter()
    for call in re.findall(r"^(\w+)\(", trace, re.MULTILINE):
        seen[call] += 1
        yield f"-einject={call}:signal=KILL:when={seen[call]}"


def files_in(host, folder):
    return {path.name: path.read_bytes() for path in host.path(folder).iterdir() if path.is_file()}


@pytest.fixture(params=WRITERS)
def writer(request, host):
    host.write(bundles.SETTINGS, 'runtime = "/bin/true"\n')
    host.run("mount", "-t", "tmpfs", "-o", "size=64k", "lab", "/srv")
    return WRITERS[request.param]


def test_a_kill_leaves_the_old_file_or_the_new(host, writer):
    def attempt(*options):
        host.sh("find /srv -type f -delete; rm -rf /var/lib/rocport /run/rocport-node")
        host.write(writer.file, writer.before)
        return host.run("strace", "-o/tmp/trace", f"-etrace={CHANGING_CALLS}", *options, *writer.command, check=False)

    assert attempt().returncode == 0
    whole = {writer.before.encode(), host.path(writer.file).read_bytes()}
    outcomes = set()
    for point in list(kill_points(host.path("/tmp/trace").read_text())):
        assert attempt(point).returncode != 0
        assert set(files_in(host, "/srv").values()) <= whole, point
        outcomes.add(host.path(writer.file).read_bytes())
        if "configure" in writer.command:
            host.run(*writer.command, "--remove")
            assert host.path(writer.file).read_text() == writer.before, point
    assert outcomes == whole and len(whole) == 2


def test_a_full_disk_is_an_error_that_changes_nothing(host, writer):
    host.write(writer.file, writer.before)
    host.sh("cat /dev/zero >/srv/ballast", check=False)
    before = files_in(host, "/srv")
    result = host.run(*writer.command, check=False)
    assert result.returncode == 1 and "No space left" in result.stderr
    assert files_in(host, "/srv") == before


def traced_start(host, image, *options):
    config = bundles.wrap_hook(bundles.spec(image, annotations={"rocport.gpus": "0"}), "strace", "-o/tmp/trace",
                               f"-etrace={CHANGING_CALLS},move_mount,mknodat,symlinkat,bpf", *options)
    return host.run("runc", "run", "-b", bundles.write(host, config), new_id(), check=False)


def test_a_killed_hook_stops_the_container_and_harms_no_later_one(host):
    rocm.install(host)
    image = rocm.slim_image(host)
    fresh = f"rm -rf /lab/images/copy /run/rocport* /var/lib/rocport; cp -a {image} /lab/images/copy"
    host.sh(fresh)
    assert traced_start(host, "/lab/images/copy").returncode == 0
    whole = {*files_in(host, f"{image}/etc").values(), *files_in(host, "/lab/images/copy/etc").values()}
    mounts = host.path("/proc/1/mountinfo").read_text()
    points = list(kill_points(host.path("/tmp/trace").read_text()))
    for point in (point for point in points if "=openat:" not in point):
        host.sh(fresh)
        assert traced_start(host, "/lab/images/copy", point).returncode != 0, point
        assert set(files_in(host, "/lab/images/copy/etc").values()) <= whole, point
        config = bundles.spec("/lab/images/copy", *rocm.ROCMINFO, annotations={"rocport.gpus": "0"})
        config["mounts"].append(bundles.bind("/sys", "/sys", "ro"))
        assert len(rocm.listed_gpus(bundles.run(host, config).stdout)) == 1, point
    assert host.path("/proc/1/mountinfo").read_text() == mounts


def test_the_hook_on_full_disks_still_gives_the_devices(host):
    rocm.install(host)
    image = rocm.slim_image(host)
    host.sh(f"mkdir /run/rocport; mount -t tmpfs -o size=4k lab /run/rocport; mount -t tmpfs -o size=12m lab /srv;"
            f"cp -a {image}/. /srv; for disk in /srv /run/rocport; do cat /dev/zero >$disk/ballast || true; done")
    before = files_in(host, "/srv/etc")
    config = bundles.spec("/srv", annotations={"rocport.gpus": "0"})
    host.sh("mount -o remount,nr_inodes=$(df --output=iused /srv | tail -n1 | tr -d ' ') /srv")
    assert results(bundles.run(host, config).stdout) == opens(128)
    assert files_in(host, "/srv/etc") == before
    # With room for names and none for bytes, the cache can move aside.
    host.sh("mount -o remount,nr_inodes=10000 /srv")
    assert results(bundles.run(host, config).stdout) == opens(128)
    assert files_in(host, "/srv/etc") == before | {"ld.so.cache.image": before["ld.so.cache"]}
