"""One table: a container sees the same result through every door of every engine."""

import pytest

from lab import images
from lab.doors import WAYS, Door
from lab.images import IMAGE_RENDER_GID, OPENS, Seen, opens, parse_probe, results


def host_state(host):
    return host.sh("stat -c '%n %u %g %a %t %T %Z' /dev/kfd /dev/dri/*; grep -E 'rocm|rocport|/dev' "
                   "/proc/1/mounts").stdout


def owned(uid, gid, *minors):
    return {path: Seen(OPENS, uid, gid, 0o666 if uid == 0 else 0o660) for path in opens(*minors)}


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_any_user_opens_the_gpus_asked_for_and_no_other(new_host, way):
    host = new_host(way.release, way.cgroup)
    door = Door(host, way)
    image = images.busybox(host)
    before = host_state(host)

    if (way.engine, way.release) != ("ctr", "debian12"):  # that ctr cannot set a user
        assert parse_probe(door.run("1", image, "probe").stdout) == owned(65534, IMAGE_RENDER_GID, 129)
        bare = images.busybox(host, "bare", groups=None)
        assert parse_probe(door.run("all", bare, "probe", user="1000770000:0").stdout) == owned(1000770000, 0, 128, 129)

    # A root entrypoint: it drops to a member of render, then to a stranger, and makes the other GPU's node itself.
    script = (f"probe --as 1000 1000 {IMAGE_RENDER_GID}; echo; probe --as 1000 1000 1000; echo; "
              "probe --make /dev/other 226 129 /dev/other")
    extra = ["--cap-add=MKNOD"] if way.engine == "podman" else []
    output = door.run("pci-0000-3d-00.0", image, "sh", "-c", script, user="0:0", extra=extra).stdout
    member, stranger, forged = output.split("\n\n")
    assert parse_probe(member) == parse_probe(stranger) == owned(0, IMAGE_RENDER_GID, 128)
    assert results(forged) == {"/dev/other": "EPERM"}
    assert host_state(host) == before
