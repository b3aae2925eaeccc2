"""What Podman does after `rocport configure podman`, and does not with its own defaults."""

import tomllib

import pytest

from lab.engines import Podman
from lab.images import busybox, opens, results
from lab.machine import RENDER_GID

OURS = "/etc/containers/containers.conf.d/99-rocport.conf"
VENDORS = "/usr/share/containers/containers.conf.d/10-vendor.conf"
REQUEST = ["--user=65534", "--env=AMD_VISIBLE_DEVICES=1"]


@pytest.fixture
def podman(host):
    engine = Podman(host)
    engine.client = ("podman",)
    return engine


def test_a_build_finds_the_cdi_spec(host, podman):
    host.write("/srv/Containerfile", f"FROM {podman.image(busybox(host))}\nRUN probe >/tmp/seen\n")
    build = ("build", "--network=none", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024", "--tag=built",
             "--device=amd.com/gpu=1", "/srv")
    host.sh("rocport cdi generate")
    assert "unresolvable CDI devices" in podman(*build, check=False).stderr
    host.sh("rocport configure podman")
    podman(*build)
    assert results(podman("run", "--rm", "--network=none", "built", "cat", "/tmp/seen").stdout) == opens(129)


def test_the_shim_as_default_can_do_what_crun_can(host, podman):
    def outcomes():
        return [(done.returncode, done.stdout, done.stderr.replace("rocport:", "crun:")) for done in (
            podman.run(["--cgroups=disabled"], busybox(host), "echo", "ran", check=False),
            podman.run([], busybox(host), "missing", check=False))]

    plain = outcomes()
    host.sh("rocport configure podman --default")
    assert outcomes() == plain and plain[0][1] == "ran\n"

    host.write("/etc/rocport/config.toml", 'runtime = "runc"\n')
    host.sh("rocport configure podman")
    assert "not compatible with NoCgroups" in outcomes()[0][2]


def test_rootless_keeps_its_groups_under_the_runtime_rocport(host):
    host.sh(f"groupadd --non-unique --gid={RENDER_GID} gpu; useradd --create-home --groups=gpu ada")
    host.sh("rocport configure podman")
    assert results(Podman(host, "rocport", "ada").run(REQUEST, busybox(host), "probe").stdout) == opens(129)


def test_beside_drop_ins_for_podman_6_our_lists_add_to_those_in_force(host, podman):
    host.write(VENDORS, "[engine]\n")
    host.sh("rocport configure podman --default")
    host.write("/etc/containers/containers.conf.d/50-later.conf", '[engine]\nhooks_dir = ["/srv/hooks"]\n')
    host.write("/srv/hooks/theirs.json", '{"version": "1.0.0", "when": {"always": true}, "stages": ["prestart"], '
                                         '"hook": {"path": "/usr/bin/touch", "args": ["touch", "/tmp/theirs"]}}')
    assert results(podman.run(["--runtime=crun", *REQUEST], busybox(host), "probe").stdout) == opens(129)
    assert host.path("/tmp/theirs").exists()
    assert podman.run(["--cgroups=disabled"], busybox(host), "echo", "ran").stdout == "ran\n"


def test_podman_6_is_read_as_its_source_says(host):
    """No Podman 6 can be had, so a script gives its version."""
    host.write("/usr/local/sbin/podman", "#!/bin/sh\necho podman version 6.0.0\n", 0o755)
    host.write("/usr/share/containers/containers.conf", '[engine]\nruntime = "unread"\n')
    host.write("/etc/containers/containers.conf", "")
    host.write(VENDORS, '[engine]\nruntime = "hidden"\n')
    host.write("/etc/containers/containers.rootful.conf.d/10-vendor.conf", "")
    host.write("/usr/share/containers/containers.rootful.conf.d/05-vendor.conf",
               '[engine]\nruntime = "runc"\nhooks_dir = ["/srv/hooks"]\n[engine.runtimes_flags]\nrunc = ["debug"]\n')
    late = host.write("/usr/share/containers/containers.conf.d/zz.conf", '[engine]\nruntime = "runc"\n')
    assert "zz.conf is read after" in host.sh("rocport configure podman --default", check=False).stderr
    late.unlink()
    host.sh("rocport configure podman --default")
    ours = tomllib.loads(host.read(OURS))["engine"]
    assert host.read("/etc/rocport/config.toml") == 'runtime = "runc"\n'
    assert ours["hooks_dir"] == [{"append": True}, "/etc/containers/oci/hooks.d"]
    assert ours["runtimes_flags"] == {"rocport": ["debug"]}


def test_a_later_list_of_cdi_folders_is_named_and_left(host):
    host.write("/etc/containers/containers.conf.d/zz.conf", '[engine]\ncdi_spec_dirs = ["/srv"]\n')
    assert "zz.conf has the last word on cdi_spec_dirs" in host.sh("rocport configure podman").stderr
    assert "cdi_spec_dirs" not in host.read(OURS)
