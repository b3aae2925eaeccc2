"""The name, image and owner of a holder, from real engines."""

import json
import re

import pytest

from lab import bundles
from lab.cri import Cri
from lab.doors import Door, Way
from lab.engines import SHIM, Containerd, new_id
from lab.images import IMAGE, busybox

HOSTILE = "eve\ngpu pci-0000-da-00.0\npod u\x1b[2J\x9b\u202e" + "é" * 5000
SHOWN = r"eve\x0agpu pci-0000-da-00.0\x0apod u\x1b[2J\xc2\x9b\xe2\x80\xae" + "é" * 96
WAYS = [Way("debian13", 2, "docker", "runc", "shim"), Way("debian13", 2, "docker", "runc", "cdi"),
        Way("debian12", 2, "docker", "runc", "shim"), Way("debian13", 2, "podman", "crun", "hook"),
        Way("debian13", 2, "podman", "runc", "hook+cdi"), Way("debian12", 2, "podman", "runc", "cdi")]


def names(host):
    """Of every holder of every GPU, oldest first."""
    gpus = json.loads(host.run("rocport", "list", "--json").stdout)["gpus"]
    return [(each["name"], each["image"], each["owner"]) for gpu in gpus for each in gpu["holders"]]


def start_bundle(host, config):
    """The container's report."""
    name = new_id()
    host.run(SHIM, "run", "--detach", f"--bundle={bundles.write(host, config)}", name)
    return host.run("runc", "exec", name, "cat", "/dev/rocport/report", check=False).stdout


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_an_engine_names_its_containers_from_their_first_start(new_host, way):
    host = new_host(way.release, way.cgroup)
    door = Door(host, way)
    image = door.engine.image(busybox(host))
    shown = image + ":latest" * (way.engine == "podman")

    def start(name, *options):
        door.engine("run", "--detach", "--stop-signal=KILL", f"--name={name}", *door.options("0"), *options, image,
                    "sleep", "3600")

    start("train", "--network=none", "--env=ROCPORT_OWNER=Vision lab")
    start("brief", "--network=host", "--rm")
    start("hostile", "--network=none", f"--env=ROCPORT_OWNER={HOSTILE}")
    assert names(host) == [("train", shown, "Vision lab"), ("brief", shown, None), ("hostile", shown, SHOWN)]
    table = host.run("rocport", "list").stdout
    assert re.search(r"SINCE +NAME +IMAGE +OWNER\n", table) and f"  {SHOWN}\n" in table
    assert re.search(rf"Z +train +{shown} +Vision lab\n.* brief +{shown} +-\n", table)
    assert "Note" not in door.engine("exec", "train", "cat", "/dev/rocport/report").stdout

    door.engine("rename", "train", "tune")
    door.engine("restart", "tune")
    assert names(host)[-1] == ("tune", shown, "Vision lab")


@pytest.mark.parametrize("way, options", [(WAYS[0], []), (WAYS[3], []), (WAYS[3], ["--uidmap=0:100000:65536"])],
                         ids=["docker", "podman", "podman-mapped"])
def test_annotations_give_the_owner_but_cannot_rename_a_container(host, way, options):
    door = Door(host, way)
    door.engine.start([*door.options("0", wishes={"owner": "ann"}), *options, "--env=ROCPORT_OWNER=bob", "--name=real",
                       "--annotation=nerdctl/name=forged"], busybox(host))
    [(name, _, owner)] = names(host)
    assert (name, owner) == ("real", "ann")


def test_an_owner_alone_leaves_a_container_untouched(host):
    config = bundles.spec(busybox(host), "ls", "/dev", env=["ROCPORT_OWNER=bob"], annotations={"rocport.owner": "ann"})
    folder = bundles.write(host, bundles.add_hook(config))
    before = host.read(f"{folder}/config.json")
    assert "rocport" not in host.run(SHIM, "run", f"--bundle={folder}", new_id()).stdout
    assert host.read(f"{folder}/config.json") == before


def test_ctr_tells_only_the_owner(host):
    Containerd(host)
    host.run("ctr", "run", "--detach", "--cpu-shares=0", f"--runc-binary={SHIM}", "--annotation=rocport.gpus=0",
             "--annotation=rocport.owner=ann", "--rootfs", busybox(host), "box", "/bin/sleep", "3600")
    assert names(host) == [(None, None, "ann")]


def test_containerd_names_a_pods_container_and_its_owner_is_ignored(host):
    host.write("/etc/containerd/config.toml",
               f'version = 2\n[plugins."io.containerd.grpc.v1.cri"]\nsandbox_image = "{IMAGE}"\n'
               "restrict_oom_score_adj = true\ndisable_cgroup = true\ndisable_apparmor = true\n")
    host.run("rocport", "configure", "containerd")
    Containerd(host)
    cri = Cri(host)
    report = cri.probe("rocport", {"rocport.owner": "ann"}, devices=["/dev/kfd", "/dev/dri/renderD128"])
    assert report and names(host) == [("work", IMAGE, None)]
    [holder] = json.loads(host.run("rocport", "list", "--json").stdout)["gpus"][0]["holders"]
    assert "rocport.owner='ann' is ignored" in host.read(f"/proc/{holder['pid']}/root/dev/rocport/report")


@pytest.mark.parametrize("annotations, expected", [
    ({"nerdctl/name": HOSTILE, "rocport.owner": "a\0b"}, (SHOWN, None, r"a\x00b")),
    ({"io.kubernetes.container.name": "main", "io.kubernetes.cri-o.ImageName": HOSTILE}, ("main", SHOWN, None)),
], ids=["nerdctl", "cri-o"])
def test_engines_that_the_lab_lacks_are_read_from_their_annotations(host, annotations, expected):
    config = bundles.spec(busybox(host), "sleep", "3600", annotations=annotations)
    start_bundle(host, bundles.add_nodes(config, host, "/dev/kfd", "/dev/dri/renderD128"))
    assert names(host) == [expected]


def test_the_variable_does_not_count_where_variables_are_off(host):
    host.write(bundles.SETTINGS, "accept_variables = false\n")
    config = bundles.spec(busybox(host), "sleep", "3600", env=["ROCPORT_OWNER=bob"], annotations={"rocport.gpus": "0"})
    assert "ROCPORT_OWNER='bob' is ignored" in start_bundle(host, config)
    assert names(host) == [(None, None, None)]
