"""`rocport doctor`, on a sound host and on hosts with one thing wrong."""

import json

import pytest

from lab import images, rocm
from lab.bundles import SETTINGS
from lab.doctor import findings, pretend, said
from lab.engines import HOOK, SHIM, Containerd, Docker, Podman
from lab.machine import RENDER_GID, TOPOLOGY, Card, Machine, no_driver, partitioned

NODES = "/dev/kfd, /dev/dri/renderD128, /dev/dri/renderD129"
DEVICE_PLUGINS = "/var/lib/kubelet/device-plugins"
NO_DRIVER = "ENXIO: the owner and the device cgroup both let it through, and no driver answered"


def trials(host, **options):
    """{route: (level, outcome)}"""
    found = [each for each in findings(host, "--run", **options) if each["check"] == "run" and each["level"] != "note"]
    parts = [(each["level"], *each["message"].partition(": ")) for each in found]
    return {route: (level, outcome) for level, route, _, outcome in parts}


def set_up(host, engines=("docker", "containerd", "podman")):
    host.run("rocport", "cdi", "generate")
    for engine in engines:
        host.run("rocport", "configure", engine)


def test_a_host_that_was_set_up_has_nothing_to_mend(host):
    assert {each["check"] for each in findings(host) if each["level"] == "warning"} == {"docker", "cdi"}
    set_up(host)
    rocm.install(host, "6.2.0")
    found = findings(host)
    assert [each for each in found if each["level"] in ("warning", "problem")] == []
    text = host.run("rocport", "doctor").stdout
    assert all(each["message"] in text and (each["remedy"] or "") in text for each in found)
    for part in "offer 2 devices", "cgroup v2", "docker 26.1", "containerd 1.7", "podman 5.4", "ROCm 6.2.0":
        assert part in text
    assert text.endswith("0 problems, 0 warnings\n")


@pytest.mark.parametrize("damage, check, level, part", [
    ("rm /dev/char/242:0", "nodes", "warning", "missing link: /dev/char/242:0 for /dev/kfd;"),
    ("ln -sf ../dri/renderD128 /dev/char/226:129", "nodes", "warning", "/dev/char/226:129 for /dev/dri/renderD129"),
    ("rm /dev/kfd; mknod /dev/kfd c 235 0", "nodes", "problem", "/dev/kfd (242:0)"),
    ("chmod 666 /dev/dri/renderD129", "nodes", "warning", "every user of this host can open /dev/dri/renderD129 ->"),
    ("rm /dev/dri/renderD129", "driver", "problem", "pci-0000-da-00.0 is not offered"),
    (f"cd /sys/{TOPOLOGY}/nodes/2; rm properties; mkdir properties", "driver", "problem", "nodes/2/properties"),
    ("cd /sys/bus/pci/devices/0000:da:00.0; mkdir ras; printf 'ue: 2\\nce: 0\\n' >ras/umc_err_count",
     "driver", "problem", "0000:da:00.0 is unhealthy"),
    ("echo 5.4.0-1 >/tmp/old; mount --bind /tmp/old /proc/sys/kernel/osrelease", "driver", "problem", "5.10 or later"),
    ("mount -t tmpfs none /sys/fs/cgroup", "cgroups", "problem", "nothing limits devices"),
    (f"mount --bind /dev/null {HOOK}", "programs", "problem", f"{HOOK} is missing"),
    (f"mkdir -p /etc/rocport; echo 'runtme = 1' >{SETTINGS}", "settings", "problem", "runtme"),
    (f"mkdir -p /etc/rocport; echo 'runtime = \"youki\"' >{SETTINGS}", "programs", "problem", "youki is not installed"),
    (f"mkdir -p /etc/rocport; echo 'runtime = \"{SHIM}\"' >{SETTINGS}", "programs", "problem", "is the shim itself"),
    (f"mkdir -p /etc/rocport; cp {SHIM} /usr/bin/copy; echo 'runtime = \"copy\"' >{SETTINGS}",
     "programs", "problem", "copy is the shim itself"),
    (f"cd /usr/local/sbin; printf '#!/bin/sh\\nexec {SHIM} \"$@\"' >runc; chmod +x runc",
     "programs", "problem", "in an endless loop"),
    ("rocport cdi generate; sed -i s/D129/D130/ /run/cdi/rocport.json", "cdi", "problem", "/dev/dri/renderD130"),
    ("rocport cdi generate; cp /run/cdi/rocport.json /run/cdi/amd.json", "cdi", "problem", "amd.json also claims"),
    ("rocport cdi generate; cp -r /run/cdi /etc", "cdi", "warning", "ranks lower"),
    ("rocport cdi generate; mkdir -p /etc/docker; echo "
     """'{"features": {"cdi": true}, "cdi-spec-dirs": ["/etc/cdi"]}' >/etc/docker/daemon.json""",
     "cdi", "warning", "only from /etc/cdi"),
    ("mkdir -p /etc/docker; echo '{,}' >/etc/docker/daemon.json", "docker", "problem", "line 1"),
    ("""mkdir -p /etc/docker; echo '{"runtimes": {"rocport": {"path": "/gone"}}}' >/etc/docker/daemon.json""",
     "docker", "problem", "names /gone"),
    ("""mkdir -p /etc/docker; echo '{"runtimes": {"rocport": {"path": "runc"}}}' >/etc/docker/daemon.json""",
     "docker", "warning", "runc, which is not the shim"),
    ("mkdir -p /opt/rocm-5.7.1/lib", "rocm", "warning", "/opt/rocm-5.7.1 has no libhsa-runtime64"),
    ("ln -s /opt/rocm-5.4.0 /opt/rocm", "rocm", "warning", "/opt/rocm leads nowhere"),
    ("ln -s /bin/true /usr/bin/nvidia-container-runtime-hook", "gpus-flag", "warning", "NVIDIA's toolkit")])
def test_one_fault_is_found_and_named(host, damage, check, level, part):
    assert part not in said(host, check, level)
    host.sh(damage)
    assert part in said(host, check, level)


def test_a_missing_driver_is_a_problem_unless_every_gpu_is_passed_through(host):
    host.set_machine(no_driver())
    assert "modprobe amdgpu" in said(host, "driver", "problem")
    assert trials(host) == {"there is no GPU to try, or other containers hold them all exclusively": ("problem", "")}
    host.set_machine(Machine([Card("0000:3d:00.0", driver="vfio-pci")], has_kfd=False))
    assert "passed through" in said(host, "driver", "note")
    assert host.run("rocport", "doctor", check=False).returncode == 0


def test_other_vendors_gpus_are_left_out(new_host):
    others = {"0000:00:02.0": (0x8086, "i915"), "0000:01:00.0": (0x10DE, "nvidia")}
    host = new_host(machine=Machine([Card("0000:3d:00.0")], others))
    host.sh("chmod 666 /dev/dri/renderD128 /dev/dri/renderD129; rm /dev/char/226:128")
    assert "offer 1 device " in said(host, "driver", "ok")
    assert said(host, "nodes", "warning", "problem") == said(host, "driver", "warning", "problem") == ""


def test_udev_rules_that_open_the_gpu_are_found_unless_they_are_hidden(host):
    host.write("/etc/udev/rules.d/70-amdgpu.rules", "\r\n".join([
        '# KERNEL=="kfd", MODE="0666"', 'KERNEL=="kfd", MODE="0660"', 'SUBSYSTEM=="tty", KERNEL!="kfd", MODE="0666"',
        'KERNEL=="kfd", MODE="0666"', 'SUBSYSTEM == "drm", KERNEL=="renderD*", \\', '  MODE:="666"']))
    host.write("/etc/udev/rules.d/70-amdgpu.rules.bak", 'KERNEL=="kfd", MODE="0666"')
    host.write("/usr/lib/udev/rules.d/71-vendor.rules", 'KERNEL=="kfd", MODE="0666"')
    assert [line.split(", opens")[0] for line in said(host, "udev", "warning").splitlines()] == [
        "/etc/udev/rules.d/70-amdgpu.rules, line 4", "/etc/udev/rules.d/70-amdgpu.rules, line 5",
        "/usr/lib/udev/rules.d/71-vendor.rules, line 1"]
    host.run("ln", "-s", "/dev/null", "/etc/udev/rules.d/71-vendor.rules")
    assert "71-vendor" not in said(host, "udev", "warning")


def test_containerd_that_would_ignore_the_kubelet_is_found(host, new_host):
    host.path("/usr/sbin/dockerd").unlink()
    assert "ignores the kubelet's requests in silence" in said(host, "containerd", "warning")
    host.path(DEVICE_PLUGINS).mkdir(parents=True)
    assert "rocport configure containerd" in said(host, "containerd", "problem")
    host.write("/etc/containerd/config.toml", 'disabled_plugins = ["cri"]')
    assert said(host, "containerd", "warning", "problem") == ""
    old, new = new_host("debian12"), new_host("testing")
    for each in old, new:
        pretend(each, "kubelet", "1.34.0")
        set_up(each, ["containerd"])
    assert "too old for CDI" in said(old, "containerd", "warning") and said(old, "containerd", "ok") == ""
    assert "is set up for CDI" in said(new, "containerd", "ok")


def test_the_containerd_inside_k3s_is_not_taken_for_the_installed_one(host):
    config = "/var/lib/rancher/k3s/agent/etc/containerd/config.toml"
    host.write(config, "version = 3\n")
    set_up(host, [])
    assert f"containerd of {config} is set up for CDI" in said(host, "containerd", "ok")
    assert "containerd 1.7" in said(host, "containerd", "warning")


def test_an_overwritten_configuration_is_reported_and_the_remedy_works(host):
    config = host.path("/etc/containerd/config.toml")
    original = config.read_text()
    set_up(host)
    config.write_text(original)
    drift = said(host, "containerd", "problem")
    assert "/etc/containerd/config.toml has lost" in drift
    host.run(*drift.split("`")[1].split())
    assert said(host, "containerd", "warning", "problem") == ""


def test_where_access_can_be_lost_is_said_with_the_door_to_use(host):
    set_up(host, ["podman"])
    assert "`podman update` hands crun 1.21" in said(host, "access", "note")
    assert said(host, "access", "warning") == ""
    host.path("/run/systemd/system").mkdir(parents=True)
    warning = said(host, "access", "warning")
    assert "the hook alone loses it" in warning and "use CDI" in warning and "daemon-reload" not in warning
    pretend(host, "crun", "1.28")
    assert "daemon-reload" in said(host, "access", "warning")
    host.run("rocport", "configure", "podman", "--default")
    assert "hook alone" not in said(host, "access", "warning")


@pytest.mark.parametrize("harden, restrict", [(2, 2), (1, 2), (2, 1)])
def test_a_kernel_that_hides_device_filters_is_found(host, harden, restrict):
    set_up(host, ["podman"])
    # Mounted over, since both settings are the whole machine's.
    host.sh(f"mount -t tmpfs none /proc/sys/net/core; echo {harden} >/proc/sys/net/core/bpf_jit_harden;"
            f"echo {restrict} >/tmp/restrict; mount --bind /tmp/restrict /proc/sys/kernel/kptr_restrict")
    assert ("cannot read a device filter" in said(host, "access", "warning")) == (harden == restrict)


@pytest.mark.parametrize("version, accept, warns", [("4.3.1", "false", True), ("4.5.1", "false", False),
                                                    ("4.3.1", "true", False)])
def test_a_podman_that_lets_images_ask_by_annotation_is_found(host, version, accept, warns):
    set_up(host, ["podman"])
    pretend(host, "podman", version)
    host.write(SETTINGS, f"accept_variables = {accept}\n")
    assert ("copies an image's annotations" in said(host, "podman", "warning")) == warns


def test_selinuxs_boolean_is_advised_only_for_rootless_containers(host):
    for enforce, boolean, advised in ("1", "1 1", False), ("0", "0 0", False), ("1", "0 0", True):
        host.write("/sys/fs/selinux/enforce", enforce)
        host.write("/sys/fs/selinux/booleans/container_use_devices", boolean)
        assert ("setsebool" in said(host, "selinux", "note")) == advised
        assert said(host, "selinux", "warning") == ""
    assert "setsebool" in said(host, "selinux", "warning", user=["runuser", "-u", "nobody", "--"])
    host.sh("rm -f /usr/bin/podman /usr/bin/rootlesskit")
    assert "need no boolean" in said(host, "selinux", "ok")


def test_a_rootless_user_is_told_the_unmapped_group_and_the_remedies(host):
    set_up(host)
    host.sh(f"groupadd -f -o -g {RENDER_GID} gpu; useradd -m outside; useradd -m -G gpu member")
    refused = said(host, "rootless", "warning", user=["runuser", "-u", "outside", "--"])
    assert all(part in refused for part in (f"group {RENDER_GID}", "setfacl", "keep-groups"))
    assert "runc ignores" in said(host, "rootless", "note", user=["runuser", "-u", "member", "--"])
    host.sh("setfacl -m u:outside:rw /dev/kfd /dev/dri/renderD*")
    found = findings(host, user=["runuser", "-u", "outside", "--"])
    assert [each["level"] for each in found if each["check"] == "rootless" or each["level"] == "problem"] == ["ok"]


@pytest.mark.parametrize("release, cgroup, doors", [
    ("debian13", 2, ["docker CDI", "docker shim", "containerd shim", "podman CDI", "podman hook", "podman shim"]),
    ("debian12", 1, ["docker shim", "containerd shim", "podman CDI", "podman hook", "podman shim"])])
def test_run_tries_every_door_and_leaves_nothing_behind(new_host, release, cgroup, doors):
    host = new_host(release, cgroup)
    podman = Podman(host)
    set_up(host)
    Containerd(host)
    docker = Docker(host, settings=None)
    found = trials(host)
    assert set(found.values()) == {("warning", f"opening {NODES} as nobody gave {NO_DRIVER}")}, found
    assert [f"{route.split()[0]} {route.split()[-1]}" for route in found] == ["the engine", *doors]
    for engine in docker, podman:
        assert engine("ps", "--all", "--quiet").stdout == engine("images", "--quiet").stdout == ""
    assert host.run("ctr", "containers", "list", "--quiet").stdout == ""
    assert list(host.path("/var/lib").glob("rocport-doctor-*")) == []


@pytest.mark.parametrize("release", ["debian12", "debian13", "testing"])
def test_run_gets_the_answer_that_ctr_drops_and_says_why_there_is_none(new_host, release):
    host = new_host(release)
    host.run("rocport", "configure", "containerd")
    Containerd(host)

    def outcome(before_run):
        script = f'#!/bin/sh\n[ "$1" != run ] || {before_run}\nexec /usr/bin/ctr "$@"\n'
        host.write("/usr/local/sbin/ctr", script, 0o755)
        result, = [result for route, result in trials(host).items() if route.startswith("containerd")]
        return result

    # The real one does this only now and then, on a busy host.
    assert outcome("exec >/dev/null") == ("warning", f"opening {NODES} as nobody gave {NO_DRIVER}")
    level, text = outcome('{ /usr/bin/ctr "$@"; exit 3; }')
    assert level == "problem" and "ctr ended with status 3: 65534" in text
    level, text = outcome("exit 0")
    assert level == "problem" and text.endswith("it ended with no error, and printed ''")


def test_run_needs_no_engine_and_says_which_it_could_not_try(new_host):
    host = new_host(machine=partitioned())
    host.run("rocport", "configure", "docker")
    alone, docker = trials(host).items()
    assert alone[1][1].endswith(f"and 59 more as nobody gave {NO_DRIVER}")
    assert docker[0].endswith("was not tried") and docker[1][0] == "warning"


def test_run_fails_for_an_engine_that_was_not_restarted(host):
    Docker(host, settings={})
    host.run("rocport", "configure", "docker")
    (level, outcome), = [result for route, result in trials(host).items() if route.startswith("docker")]
    assert level == "problem" and "unknown or invalid runtime name: rocport" in outcome


@pytest.mark.parametrize("node, outcome", [
    ({"hostPath": "/dev/null"}, ("ok", "opened /dev/kfd, /dev/dri/renderD128 as nobody")),
    ({"uid": 0, "gid": 0}, ("problem", "gave EACCES")), ({"permissions": "r"}, ("problem", "gave EPERM")),
    ({"path": "/dev/other", "hostPath": "/dev/null"}, ("problem", "gave ENOENT"))],
    ids=["opens", "owner", "cgroup", "absent"])
def test_run_tells_the_outcomes_of_an_open_apart(new_host, node, outcome):
    host = new_host(machine=Machine([Card("0000:3d:00.0")]))
    Docker(host, settings={"features": {"cdi": True}})
    host.sh("rm /usr/bin/podman")
    nodes = [{"path": path, "fileMode": 0o660, "uid": 65534, "permissions": "rw"} | node
             for path in ("/dev/kfd", "/dev/dri/renderD128")]
    host.write("/run/cdi/rocport.json", json.dumps({"cdiVersion": "0.5.0", "kind": "amd.com/gpu", "devices": [
        {"name": "pci-0000-3d-00.0", "containerEdits": {"deviceNodes": nodes}}]}))
    (level, text), = [result for route, result in trials(host).items() if route.startswith("docker")]
    assert level == outcome[0] and outcome[1] in text


def test_run_leaves_an_exclusive_gpu_to_its_holder(host):
    host.write(SETTINGS, '[[pool]]\ngpus = "all"\nexclusive = true\n')
    Docker(host).start(["--runtime=rocport", "--annotation=rocport.gpus=0"], images.busybox(host))
    assert set(trials(host).values()) == {
        ("warning", f"opening /dev/kfd, /dev/dri/renderD129 as nobody gave {NO_DRIVER}")}


def test_run_tries_rootless_podman_for_a_user(host):
    host.sh(f"groupadd -f -o -g {RENDER_GID} gpu; useradd -m -G gpu member; useradd -m outside; rocport cdi generate")
    Podman(host)
    host.write("/etc/containers/storage.conf", '[storage]\ndriver = "vfs"\n')
    for user, expected, outcome in ("member", "warning", NO_DRIVER), ("outside", "problem", "rocport-hook"):
        (route, (level, text)), = trials(host, user=["runuser", "-u", user, "--"]).items()
        assert route.endswith("through CDI") and level == expected and outcome in text


def test_run_says_whether_the_hosts_rocm_arrives(host):
    tree = rocm.install(host)
    before = sorted(host.path(tree).rglob("*"))
    assert "the shim with no engine: got the host's ROCm" in host.run("rocport", "doctor", "--run").stdout
    assert sorted(host.path(tree).rglob("*")) == before
    # A spec with no hook gives the nodes alone.
    Podman(host)
    spec = json.loads(host.run("rocport", "cdi", "generate", "--output", "-").stdout)
    del spec["containerEdits"]["hooks"]
    host.write("/run/cdi/rocport.json", json.dumps(spec))
    assert "through CDI: did not get the host's ROCm" in host.run("rocport", "doctor", "--run", check=False).stdout


def test_run_tries_the_users_image_and_prints_its_report(host):
    rocm.install(host)
    podman = Podman(host)
    set_up(host)
    docker = Docker(host, settings=None)
    own = rocm.slim_image(host, "own")
    for file in "bin/serve", "lib/libamdhip64.so.6":
        host.write(f"{own}/a/b/{file}", "")
    host.sh(f"tar -C {own} -c . | docker import --change 'CMD [\"/a/b/bin/serve\"]' --change 'USER 1234' - own")

    def said(image):
        done = host.run("rocport", "doctor", "--run", "--image", image, "--json", check=False)
        return "\n".join(each["message"] for each in json.loads(done.stdout)["findings"] if each["check"] == "run")

    report = said("own")
    assert "through the shim: ROCm: the image's own (/a/b/lib/libamdhip64.so.6)" in report
    assert "through CDI: Nodes: owner 1234" in report and f"as the image's user gave {NO_DRIVER}" in report
    assert "through the hook: ROCm: none: the host's ROCm 6.1.2" in said(podman.image(images.busybox(host)))
    absent = host.run("rocport", "doctor", "--run", "--image=--absent", check=False)
    assert absent.returncode == 1 and "no engine could try the image '--absent'" in absent.stdout
    assert host.run("rocport", "doctor", "--image", "own", check=False).returncode == 2
    assert docker("ps", "--all", "--quiet").stdout == podman("ps", "--all", "--quiet").stdout == ""
