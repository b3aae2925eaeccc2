"""User namespaces: rootful ones get nodes of their own, rootless ones the host's."""

import pytest

from lab import bundles, images, rocm
from lab.doors import Door, Way, add_podman_hook
from lab.engines import SHIM, Podman, new_id
from lab.images import IMAGE_RENDER_GID, OPENS, Seen, opens, parse_probe, results
from lab.machine import RENDER_GID
from lab.rocm import ROCMINFO, listed_gpus

SCRIPT = ("sh", "-ec", f"probe; {' '.join(ROCMINFO)} >&2")
REPORT = ("cat", "/dev/rocport/report")
SECOND = ["GPU-0123456789abcdef"]


def host_state(host):
    return host.sh("stat -c '%n %u %g %a %z' /dev/kfd /dev/dri/*; grep -E ' /dev|^rocport' /proc/1/mounts").stdout


@pytest.mark.parametrize("way", [
    Way("debian13", 2, "podman", "runc", "hook"), Way("debian13", 2, "podman", "crun", "hook"),
    Way("debian13", 2, "podman", "crun", "cdi"), Way("debian12", 1, "podman", "runc", "cdi"),
    Way("debian13", 2, "podman", "runc", "hook+shim"), Way("debian13", 2, "docker", "runc", "shim"),
    Way("debian13", 1, "docker", "runc", "cdi")], ids=str)
def test_a_remapped_container_gets_nodes_of_its_own(new_host, way):
    host = new_host(way.release, way.cgroup)
    rocm.install(host)
    host.sh("useradd remap; echo remap:100000:65536 | tee /etc/subuid >/etc/subgid")
    door = Door(host, way, {"userns-remap": "remap"})
    before = host_state(host)
    extra = ["--uidmap=0:100000:65536", "--gidmap=0:100000:65536"] if way.engine == "podman" else []
    result = door.run("1", rocm.slim_image(host), *SCRIPT, extra=extra, sysfs=True, wishes={"rocm": "host"})
    assert parse_probe(result.stdout) == dict.fromkeys(opens(129), Seen(OPENS, 65534, IMAGE_RENDER_GID, 0o660))
    assert listed_gpus(result.stderr) == SECOND
    assert host_state(host) == before


def test_a_group_outside_the_map_is_passed_over_or_refused(host):
    image = images.busybox(host, groups="render:x:70000:\nvideo:x:39:\n")
    config = bundles.add_user_namespace(bundles.spec(image, annotations={"rocport.gpus": "0"}))
    assert parse_probe(bundles.run(host, config).stdout)["/dev/kfd"] == Seen(OPENS, 65534, 39, 0o660)
    config["annotations"]["rocport.group"] = "render"
    assert "gid 70000 for the GPU nodes is not mapped" in bundles.run(host, config, check=False).stderr


class Rootless:
    def __init__(self, host, door, runtime):
        self.host, self.door = host, door
        rocm.install(host)
        host.sh(f"groupdel render || true; groupadd -g {RENDER_GID} render || groupmod -n render $(getent group "
                f"{RENDER_GID} | cut -d: -f1); useradd -m -u 1500 ada")
        host.sh("echo ada:100000:65536 | tee /etc/subuid >/etc/subgid")
        host.run("rocport", "cdi", "generate")
        host.write(bundles.SETTINGS, f'runtime = "{runtime}"')
        self.podman = Podman(host, SHIM if door == "shim" else runtime, "ada")
        if door == "hook":
            add_podman_hook(self.podman)

    def run(self, *options):
        request = "--device=amd.com/gpu=1" if self.door == "cdi" else "--annotation=rocport.gpus=1"
        return self.podman.run([request, "--volume=/sys:/sys:ro", *options],
                               rocm.slim_image(self.host), *SCRIPT, check=False)

    def works(self, *options):
        result = self.run(*options)
        assert result.returncode == 0, result.stderr
        return results(result.stdout) == opens(129) and listed_gpus(result.stderr) == SECOND


@pytest.mark.parametrize("door", ["hook", "cdi", "shim"])
def test_rootless_with_crun_works_once_the_remedy_is_followed(host, door):
    rootless = Rootless(host, door, "crun")
    refusal = rootless.run().stderr
    assert "(`stat -c %G /dev/kfd` names it) is not mapped" in refusal and "join that group" in refusal
    host.run("usermod", "-aG", "render", "ada")
    if door == "shim":
        assert rootless.works("--user=65534")
    else:
        assert "Either run with --runtime crun --group-add keep-groups" in rootless.run().stderr
    assert rootless.works("--group-add=keep-groups", "--user=65534")
    assert not host.path("/run/rocport").exists()


def test_rootless_denials_name_their_true_cause(new_host):
    host = new_host(cgroup=1)
    rootless = Rootless(host, "shim", "crun")
    podman, image = rootless.podman, images.busybox(host)
    host.sh("chgrp video /dev/kfd /dev/dri/render*; usermod -aG render ada")
    refusal = rootless.run().stderr
    assert "join that group" in refusal and "render group" not in refusal
    host.sh("usermod -aG video ada; chmod 600 /dev/kfd")
    assert "mode 0600 lets no group in" in rootless.run().stderr
    host.sh("chmod 660 /dev/kfd")
    listed = ["--device=/dev/kfd", "--device=/dev/dri", "--userns=keep-id"]
    assert results(podman.run(listed, image, "probe", *opens(129)).stdout) == opens(129)
    report = podman.run(["--device=amd.com/gpu=1"], image, *REPORT).stdout
    assert "set HIP_VISIBLE_DEVICES=0\n" in report and "a process that becomes another user" in report

    # A batch system's job that may use only the second GPU.
    host.sh("mkdir /sys/fs/cgroup/devices/job; echo 'c 226:128 rwm' >/sys/fs/cgroup/devices/job/devices.deny")
    podman.client = ("sh", "-c", 'echo $$ >/sys/fs/cgroup/devices/job/cgroup.procs; exec "$@"', "sh", *podman.client)
    refusal = podman.run(["--device=amd.com/gpu=0"], image, "true", check=False).stderr
    assert "cannot open /dev/dri/renderD128: the device cgroup of the job" in refusal and "keep-groups" not in refusal
    assert "denies /dev/dri/renderD128" in podman.run(["--device=amd.com/gpu=all"], image, *REPORT).stdout


def test_rootless_keeps_its_runtime_when_the_settings_break(host):
    host.sh("mkdir -p /run/user/1500; chown 1500 /run/user/1500; chmod 700 /run/user/1500")
    rootless = Rootless(host, "shim", "crun")
    container = rootless.podman.start([], images.busybox(host))
    host.write(bundles.SETTINGS, 'runtime = "crun')
    assert rootless.podman("exec", container, "echo", "found").stdout == "found\n"


def test_rootless_with_runc_needs_an_acl(host):
    rootless = Rootless(host, "hook", "runc")
    host.run("usermod", "-aG", "render", "ada")
    for options, uid in (["--group-add=keep-groups"], 1500), (["--user=1000"], 100999):
        refusal = rootless.run(*options).stderr
        assert f"setfacl -m u:{uid}:rw" in refusal and ("runc ignores" in refusal) == (uid == 1500)
        host.sh(f"setfacl -m u:{uid}:rw /dev/kfd /dev/dri/renderD*")
        assert rootless.works(*options)
    assert rootless.works("--userns=keep-id")


def test_a_namespace_that_maps_every_id_is_still_one(new_host):
    """As systemd's PrivateUsers=full makes it."""
    host = new_host(cgroup=1)
    everyone = f"0:0:{2**32 - 1}"

    def run():
        config = bundles.spec(images.busybox(host), annotations={"rocport.gpus": "1"})
        del config["linux"]["cgroupsPath"], config["linux"]["resources"]
        return host.run("unshare", f"--map-users={everyone}", f"--map-groups={everyone}", "--mount", SHIM,
                        "--rootless=true", "run", "-b", bundles.write(host, config), new_id(), check=False)

    result = run()
    assert results(result.stdout) == opens(129), result.stderr
    host.sh("chgrp root /dev/kfd")
    assert "not one that it can join; have root run `setfacl -m u:65534:rw" in run().stderr
