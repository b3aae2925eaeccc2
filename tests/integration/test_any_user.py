"""Whoever a container's process is or becomes, and however it came by its nodes, it opens them or is told why not."""

import pytest

from lab import bundles, images, rocm
from lab.doors import Door, Way
from lab.engines import Docker
from lab.holders import holders
from lab.images import IMAGE_RENDER_GID, OPENS, Seen, opens, parse_probe, results
from lab.machine import RENDER_GID, Card, Machine

DOORS = pytest.mark.parametrize("door", ["shim", "hook"])
ENGINES = pytest.mark.parametrize("way", [Way("debian13", 2, "docker", "runc", "shim"),
                                          Way("debian13", 2, "docker", "runc", "cdi"),
                                          Way("debian13", 2, "podman", "crun", "hook")], ids=str)
NODES = tuple(opens(128))
REPORT = ("cat", "/dev/rocport/report")


def host_nodes(host):
    return host.sh("stat -c '%n %u %g %a %z' /dev/kfd /dev/dri /dev/dri/*; getfacl -p /dev/kfd /dev/dri/*;"
                   "grep ' /dev' /proc/1/mounts").stdout


@ENGINES
def test_exec_as_anyone_opens_the_gpu_of_a_container_that_starts_as_root(host, way):
    door = Door(host, way)
    for wishes, result in ({}, OPENS), ({"group": "render"}, "EACCES"):
        container = door.engine.start(door.options("0", "0:0", wishes), images.busybox(host))
        output = door.engine("exec", "--user=1000:1000", container, "probe").stdout
        assert results(output) == dict.fromkeys(NODES, result)


def test_listed_nodes_stay_open_to_those_who_could_open_them(host):
    host.run("rocport", "configure", "docker", "--default")
    docker = Docker(host, None)
    container = docker.start(["--device=/dev/kfd", "--device=/dev/dri", "--user=65534", "--cap-drop=all"],
                             images.busybox(host))
    for user, result in ("65534", OPENS), ("0", OPENS), (f"1000:{RENDER_GID}", OPENS), ("1000:1000", "EACCES"):
        seen = parse_probe(docker("exec", f"--user={user}", container, "probe", *NODES).stdout)
        assert seen == dict.fromkeys(NODES, Seen(result, 65534, IMAGE_RENDER_GID, 0o660))
    privileged = ["--privileged", "--user=65534"]
    for named, result in ([], "EACCES"), (["--device=/dev/kfd", "--device=/dev/dri"], OPENS):
        output = docker.run([*privileged, *named], images.busybox(host), "probe", *NODES).stdout
        assert results(output) == dict.fromkeys(NODES, result)


@DOORS
def test_render_nodes_alone_open_with_no_kfd_rocm_or_booking(new_host, door):
    host = new_host(machine=Machine([Card("0000:3d:00.0"), Card("0000:da:00.0", has_kfd_node=False)],
                                    {"0000:01:00.0": (0x8086, "i915")}))
    rocm.install(host)
    host.write(bundles.SETTINGS, '[[pool]]\ngpus = "all"\nexclusive = true\n')
    Docker(host).start(["--runtime=rocport", "--env=AMD_VISIBLE_DEVICES=0"], images.busybox(host))
    held = holders(host)
    config = bundles.spec(rocm.slim_image(host), "sh", "-c", "probe; ls /opt /dev/rocport >&2", uid=10001, gid=10001)
    bundles.add_nodes(config, host, *(f"/dev/dri/renderD{minor}" for minor in (128, 129, 130)))
    done = bundles.run(host, config, door, check=False)
    ours = Seen(OPENS, 10001, IMAGE_RENDER_GID, 0o660)
    assert parse_probe(done.stdout) == {"/dev/dri/renderD128": Seen("EACCES", 0, RENDER_GID, 0o660),
                                        "/dev/dri/renderD129": ours, "/dev/dri/renderD130": ours}
    assert "/opt: No such file" in done.stderr and "report" in done.stderr and holders(host) == held


@ENGINES
def test_a_request_opens_under_any_mount_over_its_nodes(host, way):
    door, before = Door(host, way), host_nodes(host)
    for mount in ("--volume=/dev/dri:/dev/dri", "--volume=/dev/dri:/dev/dri:ro,rshared", "--tmpfs=/dev/dri",
                  "--volume=/dev:/dev"):
        seen = results(door.run("0", images.busybox(host), "probe", *opens(128, 129), extra=[mount]).stdout)
        # ROCr passes over a node that gives either of these, and fails for all GPUs on EACCES.
        assert seen.pop("/dev/dri/renderD129") in ("EPERM", "ENOENT") and seen == opens(128), mount
    assert host_nodes(host) == before


@DOORS
def test_with_the_hosts_dev_the_report_goes_to_the_log(host, system_log, door):
    config = bundles.spec(images.busybox(host), annotations={"rocport.gpus": "0"})
    config["mounts"][1] = bundles.bind("/dev", "/dev")
    bundles.run(host, config, door)
    assert "GPU: 0 (pci-0000-3d-00.0" in system_log() and not host.path("/dev/rocport").exists()


@DOORS
def test_a_volume_that_lacks_the_node_is_refused_and_left_empty(host, door):
    host.sh("mkdir /srv/empty")
    config = bundles.spec(images.busybox(host), annotations={"rocport.gpus": "0"})
    config["mounts"].append(bundles.bind("/srv/empty", "/dev/dri"))
    assert "/dev/dri is a volume that lacks renderD128" in bundles.run(host, config, door, check=False).stderr
    assert not list(host.path("/srv/empty").iterdir())


def test_rocm_finds_a_renamed_node_or_the_report_says_why_not(host):
    rocm.install(host)
    host.sh("ln -s renderD129 /dev/dri/amd-dgpu")
    docker, image = Docker(host), rocm.slim_image(host)

    def run(devices, *command):
        options = ["--runtime=rocport", "--user=65534", "--volume=/sys:/sys:ro",
                   *(f"--device={each}" for each in devices)]
        return docker.run(options, image, *command).stdout

    for devices in (["/dev/kfd", "/dev/dri/renderD129:/dev/dri/renderD128"], ["/dev/kfd", "/dev/dri/amd-dgpu"],
                    ["/dev/kfd:/dev/compute", "/dev/dri/renderD129:/dev/gpu"]):
        assert rocm.listed_gpus(run(devices, *rocm.ROCMINFO)) == ["GPU-0123456789abcdef"]
    taken = ["/dev/kfd", "/dev/dri/renderD129:/dev/gpu", "/dev/null:/dev/dri/renderD129"]
    assert "ROCm will not find the device 226:129" in run(taken, *REPORT)


@ENGINES
def test_a_gpus_link_by_path_stays_when_its_number_moves(host, way):
    door = Door(host, way)
    link = "/dev/dri/by-path/pci-0000:0e:00.0-render"
    for others, minor in ({}, 128), ({"0000:01:00.0": (0x10DE, "nvidia")}, 129):
        host.set_machine(Machine([Card("0000:0e:00.0"), Card("0000:0f:00.0")], others))
        host.run("rocport", "cdi", "generate")
        script = f"busybox readlink -f /dev/dri/by-path/*; probe {link}"
        target, probed = door.run("pci-0000-0e-00.0", images.busybox(host), "sh", "-c", script).stdout.splitlines()
        assert target == f"/dev/dri/renderD{minor}" and results(probed) == {link: OPENS}


@DOORS
def test_the_settings_give_the_hosts_defaults(host, door):
    rocm.install(host)

    def run(settings, **wishes):
        host.write(bundles.SETTINGS, settings)
        annotations = {f"rocport.{key}": value for key, value in {"gpus": "0", **wishes}.items()}
        config = bundles.spec(rocm.slim_image(host), *REPORT, uid=0, annotations=annotations)
        return bundles.run(host, config, door).stdout

    assert run("") == ("GPU: 0 (pci-0000-3d-00.0, gfx90a), at /dev/dri/renderD128\n"
                       "Nodes: owner 0, group 109, mode 0666\n"
                       "ROCm: the host's ROCm 6.1.2 (/opt/rocm-6.1.2), read-only at /opt/rocm\n")
    assert "group 50, mode 0660\nROCm: none, as the host's setting" in run('rocm = "none"\ngroup = "staff"')
    assert "group 7, mode 0660\nROCm: the host's" in run('rocm = "none"\ngroup = 50', rocm="auto", group="7")
    assert "Note: the host's setting `group` is 'absent'" in run('group = "absent"')


LXC = r"""
mount -t tmpfs lxc /run; mount -t tmpfs lxc /var/lib/docker; mount -t cgroup2 cgroup2 /sys/fs/cgroup; export HOME=/run
dockerd --iptables=false --ip6tables=false --bridge=none --ip-forward=false --storage-driver=vfs >/run/log 2>&1 &
until docker info >/dev/null 2>&1; do kill -0 $! || exit; sleep 0.1; done
docker import /tmp/image.tar image >/dev/null; rocport cdi generate >/dev/null
while read -r options; do docker run --rm --network=none $options image /bin/probe 2>&1; echo ==; done </tmp/options
kill $!; wait
"""


@pytest.mark.parametrize("gid, outcomes", [
    (100992, {"--env=AMD_VISIBLE_DEVICES=1 --user=1000": OPENS, "--device=amd.com/gpu=1 --user=1000": OPENS,
              "--device=/dev/kfd --device=/dev/dri/renderD129 --user=1000": OPENS,
              "--runtime=runc --device=amd.com/gpu=1 --user=1000": "add --group-add 992",
              "--runtime=runc --device=amd.com/gpu=1 --user=1000 --group-add=992": OPENS}),
    (100000, {"--env=AMD_VISIBLE_DEVICES=1": OPENS,
              "--env=AMD_VISIBLE_DEVICES=1 --user=1000:1000": "On the outer host"}),
], ids=["a group", "root's group"])
def test_docker_in_an_unprivileged_lxc(host, gid, outcomes):
    host.write("/tmp/inside.sh", LXC)
    host.write("/tmp/options", "".join(f"{options}\n" for options in outcomes))
    host.sh(f"""tar -C {images.busybox(host)} -cf /tmp/image.tar .; rocport configure docker --default
        chown 100000:{gid} /dev/kfd /dev/dri/render*
        mkdir /sys/fs/cgroup/lxc; chown -R 100000:100000 /sys/fs/cgroup/lxc /etc/docker""")
    output = host.sh("echo $$ >/sys/fs/cgroup/lxc/cgroup.procs; exec unshare --user --map-users=0:100000:65536 "
                     "--map-groups=0:100000:65536 --setuid 0 --setgid 0 --mount --pid --net --ipc --uts --cgroup "
                     "--fork --mount-proc sh /tmp/inside.sh").stdout
    for outcome, seen in zip(outcomes.values(), output.split("==\n")[:-1], strict=True):
        assert results(seen) == opens(129) if outcome == OPENS else outcome in seen and "keep-groups" not in seen, seen


def test_configure_says_what_is_lent_and_how_to_stop_it(host):
    assert 'read-only; to turn that off, set rocm = "none"' in host.run("rocport", "configure", "podman").stderr
