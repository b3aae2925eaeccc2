"""Owners, device rules and refusals of the hook, under real runtimes."""

import json
import os

import pytest

from lab import bundles, images, rocm
from lab.doors import Door, Way
from lab.engines import HOOK, Docker, Podman, new_id
from lab.images import IMAGE_RENDER_GID, IMAGE_VIDEO_GID, OPENS, Seen, opens, parse_probe, results
from lab.machine import RENDER_GID

DOORS = pytest.mark.parametrize("door", ["shim", "hook"])
NODES = ("/dev/kfd", "/dev/dri/renderD128")


def asking(image, *command, gpus="0", group=None, **more):
    return bundles.spec(image, *command,
                        annotations={"rocport.gpus": gpus} | ({"rocport.group": group} if group else {}),
                        **more)


def host_nodes(host):
    return host.sh("stat -c '%n %u %g %a %t %T %z' /dev/kfd /dev/dri /dev/dri/*; grep ' /dev' /proc/1/mounts").stdout


def test_without_rocport_nobody_is_denied(host):
    config = bundles.add_nodes(bundles.spec(images.busybox(host)), host, *NODES)
    assert results(bundles.run(host, config, "none").stdout) == dict.fromkeys(NODES, "EACCES")


@pytest.mark.parametrize("groups, wish, gid, mode", [
    (images.GROUPS, None, IMAGE_RENDER_GID, 0o660), (f"video:x:{IMAGE_VIDEO_GID}:", None, IMAGE_VIDEO_GID, 0o660),
    ("render\nrender:x:-1:\nprerender:x:5:\n\0\n", None, 65534, 0o660), (images.GROUPS, "staff", 50, 0o660),
    (images.GROUPS, "4242", 4242, 0o660), (images.GROUPS, "everyone", IMAGE_RENDER_GID, 0o666),
])
def test_the_group(host, groups, wish, gid, mode):
    seen = parse_probe(bundles.run(host, asking(images.busybox(host, groups=groups), group=wish)).stdout)
    assert seen == dict.fromkeys(NODES, Seen(OPENS, 65534, gid, mode))


@DOORS
def test_adopted_nodes_get_the_owner_and_nothing_more(host, door):
    def adopted(*groups):
        config = bundles.add_nodes(asking(images.busybox(host), gpus="all"), host, *NODES, "/dev/dri/card0",
                                   "/dev/dri/card1")
        config["process"]["user"]["additionalGids"] = groups
        return parse_probe(bundles.run(host, config, door).stdout)

    ours = Seen(OPENS, 65534, IMAGE_RENDER_GID, 0o660)
    foreign = {"/dev/dri/card0": Seen("EACCES", 0, 44, 0o660), "/dev/dri/card1": ours}
    assert adopted() == dict.fromkeys(NODES, ours) | foreign
    assert adopted(RENDER_GID) == dict.fromkeys(NODES, Seen(OPENS, 65534, RENDER_GID, 0o660)) | foreign


@DOORS
def test_a_privileged_container_is_edited_only_on_request(host, door):
    for gpus, result in ("none", "EACCES"), ("0", OPENS):
        config = bundles.make_privileged(asking(images.busybox(host), gpus=gpus), host)
        seen = results(bundles.run(host, config, door).stdout)
        assert {seen[path] for path in opens(128, 129)} == {result}


@DOORS
@pytest.mark.parametrize("mounted", ["/dev/dri", "/dev/kfd", "/dev"])
def test_what_the_spec_mounts_from_the_host_is_covered_and_never_changed(host, door, mounted):
    config = asking(images.busybox(host), "probe", *opens(128, 129), uid=1000, gid=1000)
    config["mounts"][1 + (mounted != "/dev"):] = [bundles.bind(mounted, mounted)]
    before = host_nodes(host)
    seen = parse_probe(bundles.run(host, config, door).stdout)
    assert host_nodes(host) == before
    assert [seen[path].result for path in opens(128, 129)] == [OPENS, OPENS,
                                                               "ENOENT" if mounted == "/dev/kfd" else "EPERM"]
    assert all(seen[path].uid == 1000 for path in NODES)


@pytest.mark.parametrize("target", ["/dev", "/dev/dri", "/dev/kfd"])
@pytest.mark.parametrize("source", ["/dev", "/run/shared"])
def test_a_volume_that_a_link_steers_onto_dev_gets_no_node(host, source, target):
    image = images.busybox(host)
    host.sh(f"mkdir /run/shared; ln -s {target} {image}/data")
    config = asking(image)
    config["mounts"].append(bundles.bind(source, "/data"))
    before = host_nodes(host)
    result = bundles.run(host, config, "hook", check=False)
    assert result.returncode != 0 and "rocport-hook: " in result.stderr
    assert host_nodes(host) == before and not host.sh("find /run/shared -name kfd -o -name 'render*'").stdout


@pytest.mark.parametrize("make",
                         ["mkfifo kfd", "touch kfd", "mknod kfd c 1 3", "ln -s /canary/kfd kfd", "ln -s /canary dri"])
def test_something_else_in_a_nodes_place_is_refused(host, make):
    image = images.busybox(host)
    host.sh("mkdir /canary")
    config = bundles.add_hook(asking(image))
    # An earlier hook puts it there, between the runtime's set-up and ours.
    script = f"cd /proc/$(sed 's/.*\"pid\":\\([0-9]*\\).*/\\1/')/root{image}/dev && {make}"
    config["hooks"]["prestart"].insert(0, {"path": "/bin/sh", "args": ["sh", "-c", script]})
    assert "rocport-hook: the container's /dev/" in bundles.run(host, config, "none", check=False).stderr
    assert not list(host.path("/canary").iterdir())


def test_a_folder_swapped_for_a_link_at_any_moment_never_reaches_the_host(host):
    rocm.install(host)
    image = rocm.slim_image(host)
    host.sh(f"mkdir /canary {image}/opt")
    swap = "mv $d $d.real; ln -s /canary $d; rm -rf $d; mv -T $d.real $d"
    swapper = host.spawn("sh", "-c", f"cd {image}; while :; do for d in opt etc; do {swap}; done; done")
    starts = [bundles.run(host, asking(image), "hook", check=False) for _ in range(40)]
    served = [results(start.stdout) for start in starts if start.returncode == 0]
    assert served and served == [opens(128)] * len(served)
    # The hook may refuse an image that changes under it, but a start fails for no other cause.
    assert [start.stderr for start in starts if start.returncode != 0 and "rocport-hook: " not in start.stderr] == []
    assert swapper.running() and not list(host.path("/canary").iterdir())


@pytest.mark.parametrize("runtime", ["runc", "crun"])
@pytest.mark.parametrize("make, message", [
    ("mkfifo group", "not an ordinary file"), ("mknod group c 1 5", "not an ordinary file"),
    ("truncate -s 1T group", "limit of 16 MiB"), ("touch group", "'wheel', which the image's /etc/group lacks"),
])
def test_a_refusal_reaches_the_user(host, runtime, make, message):
    image = images.busybox(host, groups=None)
    host.sh(f"cd {image}/etc; {make}")
    result = bundles.run(host, asking(image, group="wheel"), "hook", runtime, check=False)
    assert result.returncode != 0 and message in result.stderr


def test_podman_shows_the_hooks_message(host):
    for runtime in "runc", "crun":
        door = Door(host, Way("debian13", 2, "podman", runtime, "hook"))
        assert "'5' matches no GPU" in door.run("5", images.busybox(host), "true", check=False).stderr


def test_the_hook_is_confined_and_starts_no_program(host):
    rocm.install(host)
    config = bundles.wrap_hook(asking(rocm.slim_image(host)), "strace", "-fo/tmp/trace")
    assert results(bundles.run(host, config, "none").stdout) == opens(128)
    calls = [line.split(maxsplit=1)[1] for line in host.path("/tmp/trace").read_text().splitlines()[1:]]
    first = {call.split("(")[0]: at for at, call in reversed(list(enumerate(calls)))}
    assert first["capset"] < first["seccomp"] < next(at for at, call in enumerate(calls) if call.startswith("read(0"))
    assert not {"execve", "execveat", "clone3", "vfork"} & set(first)
    assert first["seccomp"] < first["clone"], "the child that looks for ROCm is confined too"
    assert "CAP_NET_ADMIN" in calls[first["capset"]], "older kernels want it for BPF_PROG_QUERY"
    assert "CAP_SYS_MODULE" not in calls[first["capset"]] and not [call for call in calls if "EPERM" in call]


def test_the_nodes_carry_the_mount_label(host):
    config = bundles.add_hook(asking(images.busybox(host)))
    folder, name = bundles.write(host, config), new_id()
    config["linux"]["mountLabel"] = "system_u:object_r:container_file_t:s0:c1,c2"
    host.write("/tmp/labelled.json", json.dumps(config))
    # A runtime on a kernel without SELinux cannot mount with the label, so only the hook gets to see it.
    del config["linux"]["mountLabel"]
    config["hooks"]["prestart"].insert(0, {"path": "/bin/cp",
                                           "args": ["cp", "/tmp/labelled.json", f"{folder}/config.json"]})
    host.write(f"{folder}/config.json", json.dumps(config))
    host.run("runc", "create", "-b", folder, name)
    pid = json.loads(host.run("runc", "state", name).stdout)["pid"]
    assert os.getxattr(host.path(f"/proc/{pid}/root/dev/kfd"), "security.selinux").endswith(b":s0:c1,c2")


def test_a_dead_process_the_host_itself_and_a_false_cgroup_are_refused(host):
    folder = bundles.write(host, asking(images.busybox(host)))
    for pid, message in (30000, "cannot find the container's process"), (1, "no mount namespace of its own"):
        state = json.dumps({"id": "box", "pid": pid, "bundle": folder})
        assert message in host.run(HOOK, "prestart", stdin=state, check=False).stderr
    assert "not valid JSON" in host.run(HOOK, "prestart", check=False).stderr
    assert host.run(HOOK, "poststop", check=False).returncode == 2

    config = bundles.add_hook(asking(images.busybox(host)))
    leaf = f"/sys/fs/cgroup{config['linux']['cgroupsPath']}"
    config["hooks"]["prestart"][0] |= {"path": "/usr/bin/unshare", "args": [
        "unshare", "-m", "/bin/sh", "-c", f"/bin/mount -t tmpfs lab {leaf} && exec {HOOK} prestart"]}
    assert "an ordinary folder" in bundles.run(host, config, "none", check=False).stderr


@pytest.mark.parametrize("cgroup", [1, 2])
@DOORS
def test_access_is_the_same_after_an_update(new_host, cgroup, door):
    host = new_host(cgroup=cgroup)
    config = asking(images.busybox(host), "sleep", "600", uid=0, gid=0)
    name = new_id()
    host.run("rocport-runtime" if door == "shim" else "runc", "run", "-d", "-b",
             bundles.write(host, bundles.add_hook(config) if door == "hook" else config), name)
    host.run("runc", "exec", name, "probe", "--make", "/dev/other", "226", "129")
    for _ in range(2):
        seen = results(host.run("runc", "exec", name, "probe", *NODES, "/dev/other").stdout)
        assert seen == opens(128) | {"/dev/other": "EPERM"}
        host.run("runc", "update", "--resources=-", name, stdin="{}")


def test_docker_update_keeps_the_gpu(new_host):
    host = new_host(cgroup=1)
    docker = Docker(host)
    container = docker.start(["--runtime=rocport", "--annotation=rocport.gpus=1", "--user=65534"], images.busybox(host))
    docker("update", "--pids-limit=50", container)
    assert results(docker("exec", container, "probe").stdout) == opens(129)


def test_a_volume_of_dri_leaves_the_hosts_nodes(host):
    before = host_nodes(host)
    podman = Podman(host, "/usr/local/bin/rocport-runtime")
    output = podman.run(["--annotation=rocport.gpus=0", "-v", "/dev/dri:/dev/dri"], images.busybox(host),
                        "probe").stdout
    assert results(output)["/dev/dri/renderD128"] == OPENS and host_nodes(host) == before


def test_adopting_keeps_an_open_mode(host):
    config = bundles.add_nodes(bundles.spec(images.busybox(host), "probe", "--as", "5", "5", "5", uid=0), host, *NODES)
    for node in config["linux"]["devices"]:
        node["fileMode"] = 0o20666
    assert results(bundles.run(host, config).stdout) == opens(128)


@DOORS
def test_card_nodes_open_whatever_their_group_on_the_host(host, door):
    host.write(bundles.SETTINGS, "card_nodes = true")
    seen = parse_probe(bundles.run(host, asking(images.busybox(host)), door).stdout)
    assert seen == dict.fromkeys([*NODES, "/dev/dri/card1"], Seen(OPENS, 65534, IMAGE_RENDER_GID, 0o660))


def test_the_hook_alone_gives_a_pod_only_what_the_kubelet_granted(host):
    def pod(*nodes):
        config = bundles.add_nodes(asking(images.busybox(host), gpus="all", env=["AMD_VISIBLE_DEVICES=all"]), host,
                                   *nodes)
        config["annotations"]["io.kubernetes.pod.uid"] = "any"
        return results(bundles.run(host, config, "hook").stdout)

    assert pod() == {}
    assert pod(*NODES) == opens(128)


@pytest.mark.parametrize("target", ["/sys/kernel/uevent_seqnum", "/proc/version"])
def test_a_link_does_not_make_the_hook_read_the_kernels_files(host, target):
    image = images.busybox(host, groups=None)
    host.path(f"{image}/etc/group").symlink_to(target)
    config = asking(image)
    config["mounts"].append(bundles.bind("/lab/real-sys", "/sys", "ro"))
    assert "/etc/group is not an ordinary file" in bundles.run(host, config, "hook", check=False).stderr


def test_without_openat2_the_hook_refuses(host):
    config = bundles.wrap_hook(asking(images.busybox(host)), "strace", "-o/tmp/trace", "-einject=openat2:error=ENOSYS")
    assert "this kernel lacks openat2" in bundles.run(host, config, "none", check=False).stderr


def test_decoys_in_the_hooks_folder_and_environment_change_nothing(host):
    image = images.busybox(host)
    for decoy in "config.json", "etc/rocport/config.toml", "config.toml":
        host.write(f"{image}/{decoy}", "broken")
    config = bundles.wrap_hook(asking(image), "env", f"--chdir={image}", "AMD_VISIBLE_DEVICES=all", f"HOME={image}",
                               "ROCPORT_GROUP=everyone", "ROCPORT_DOOR=cdi")
    assert parse_probe(bundles.run(host, config, "none").stdout) == dict.fromkeys(
        NODES, Seen(OPENS, 65534, IMAGE_RENDER_GID, 0o660))
