"""Real engines, started on what `rocport configure` wrote."""

import tomllib

import pytest

from lab.bundles import SETTINGS
from lab.cri import Cri
from lab.doctor import findings
from lab.engines import SHIM, Containerd, Docker, Podman
from lab.host import wait_for
from lab.images import IMAGE, busybox, opens, parse_probe, results

ROOT = "/etc/containerd/config.toml"
V2, V3 = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"
REQUEST = ["--user=65534", "--env=AMD_VISIBLE_DEVICES=1"]


@pytest.mark.parametrize("release", ["debian12", "debian13"])
def test_docker_runs_a_gpu_container_through_the_runtime_that_was_its_default(new_host, release):
    host = new_host(release)
    host.write("/opt/old", '#!/bin/sh\necho "$@" >>/tmp/old.log\nexec runc "$@"\n', 0o755)
    host.write("/etc/docker/daemon.json", '{"default-runtime": "old",\r\n "runtimes": {"old": {"path": "/opt/old"}}}')
    host.run("rocport", "configure", "docker", "--default")
    docker = Docker(host, None)
    assert results(docker.run(REQUEST, busybox(host), "probe").stdout) == opens(129)
    assert " create " in host.path("/tmp/old.log").read_text()
    if release == "debian13":
        assert "/var/run/cdi" in docker("info", "--format={{.CDISpecDirs}}").stdout


@pytest.mark.parametrize("release", ["debian12", "debian13"])
def test_podman_finds_the_hook_and_the_runtime_with_no_flag(new_host, release):
    host = new_host(release)
    podman = Podman(host)
    podman.client = ("podman",)
    if release == "debian12":  # its crun wants a capability that a test host lacks
        host.write("/etc/containers/containers.conf.d/10-lab.conf", '[engine]\nruntime = "runc"\n')
    image = busybox(host)
    host.run("rocport", "configure", "podman")
    assert results(podman.run(REQUEST, image, "probe").stdout) == opens(129)
    version = "--format={{.Host.OCIRuntime.Version}}"
    assert podman("--runtime=rocport", "info", version).stdout == podman("info", version).stdout
    assert results(podman.run([], image, "probe").stdout) == {}

    replaced = podman("info", "--format={{.Host.OCIRuntime.Name}}").stdout.strip()
    host.run("rocport", "configure", "podman", "--default")
    assert host.path(SETTINGS).read_text() == f'runtime = "{replaced}"\n'
    assert podman("info", "--format={{.Host.OCIRuntime.Path}}").stdout.strip() == SHIM
    assert results(podman.run(REQUEST, image, "probe").stdout) == opens(129)

    host.run("rocport", "configure", "podman", "--remove")
    assert results(podman.run(REQUEST, image, "probe").stdout) == {}


@pytest.mark.parametrize("options", [[], ["--default"]], ids=["hook", "default"])
def test_rootless_containers_that_ask_for_nothing_still_start(host, options):
    host.run("useradd", "--create-home", "guest")
    host.run("rocport", "configure", "podman", *options)
    podman = Podman(host, user="guest")
    podman.client = tuple(word for word in podman.client if not word.startswith("--runtime"))
    assert podman.run([], busybox(host), "echo", "started").stdout == "started\n"


def flat(table, prefix=()):
    if not isinstance(table, dict):
        return {prefix: table}
    return {key: value for name, inner in table.items() for key, value in flat(inner, (*prefix, name)).items()}


def dump(host):
    """containerd's own view, with the CRI table's keys as dotted names."""
    keys = flat(tomllib.loads(host.run("containerd", "config", "dump").stdout))
    del keys["imports",]  # in no fixed order
    cri = V3 if keys["version",] >= 3 else V2
    return {".".join(key[2:] if key[:2] == ("plugins", cri) else key): value for key, value in keys.items()}


def with_runc(plugin, systemd="true"):
    return f'[plugins."{plugin}".containerd.runtimes.runc]\nruntime_type = "io.containerd.runc.v2"\n' \
           f'[plugins."{plugin}".containerd.runtimes.runc.options]\nSystemdCgroup = {systemd}\n'


MIRRORS = f'[plugins."{V2}".registry.mirrors."example.test"]\nendpoint = ["https://mirror.test"]\n'
PAUSE = f'[plugins."{V2}"]\nsandbox_image = "example.test/pause:1"\n'
IMPORTS = 'imports = ["/etc/containerd/own.d/*.toml"]\n'
# The root, and what it imports.
SHAPES = {
    "empty": ("", None),
    "no version": ('[debug]\nlevel = "warn"\n', None),
    "mirrors": (f"version = 2\n{PAUSE}{MIRRORS}{with_runc(V2)}", None),
    "dotted": (f'version = 2\n[plugins."{V2}"]\ncontainerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"\n',
               None),
    "inline": (f'version = 2\n[plugins]\n"{V2}" = {{ containerd = {{ no_pivot = false }} }}\n', None),
    "unrelated import": (f"version = 2\n{IMPORTS}{PAUSE}{with_runc(V2)}", 'version = 2\n[debug]\nlevel = "warn"\n'),
    "import without runtimes": (f"version = 2\n{IMPORTS}{PAUSE}{with_runc(V2)}", f"version = 2\n{MIRRORS}"),
    "import with runtimes": (f"version = 2\n{IMPORTS}{PAUSE}", f"version = 2\n{with_runc(V2)}"),
}
VERSION_1_SHAPES = {"version 1": ("[plugins.cri.cni]\nmax_conf_num = 2\n", None)}
VERSION_3_SHAPES = {
    "version 3": (f'version = 3\n[plugins."{V3}"]\nenable_cdi = false\n', None),
    "version 3 import": (f"version = 3\n{IMPORTS}{with_runc(V3, 'false')}",
                         f'version = 3\n[plugins."{V3}".containerd]\ndefault_runtime_name = "runc"\n{with_runc(V3)}'),
}
NEWER_DEFAULT = f'[plugins."{V3}".containerd]\ndefault_runtime_name = "runc"\n'
# Files of version 2 with a table of version 3.
MIXED_SHAPES = {
    "as on AKS": (f"version = 2\n{NEWER_DEFAULT}{with_runc(V3)}", None),
    "no runtime": (f'version = 2\n[plugins."{V3}"]\nenable_cdi = false\n', None),
    "runtimes in the newer": (f"version = 2\n{PAUSE}{with_runc(V3)}", None),
    "runtimes in the older": (f'version = 2\n{with_runc(V2)}[plugins."{V3}"]\nenable_cdi = false\n{NEWER_DEFAULT}',
                              None),
    "runtimes in both": (f"version = 2\n{with_runc(V2, 'false')}{with_runc(V3)}", None),
    "newer in an import": (f"version = 2\n{IMPORTS}{with_runc(V2, 'false')}", f"version = 2\n{with_runc(V3)}"),
}


@pytest.mark.parametrize("release", ["debian12", "debian13", "testing"])
def test_containerds_dump_differs_only_by_our_keys(new_host, release):
    host = new_host(release)
    shapes = SHAPES | (VERSION_3_SHAPES | MIXED_SHAPES if release == "testing" else VERSION_1_SHAPES)
    for shape, (root, imported) in shapes.items():
        host.write(ROOT, root)
        host.write("/etc/containerd/own.d/a.toml", imported or "")
        before = dump(host)
        host.run("rocport", "configure", "containerd", "--default")
        after = dump(host)
        changed = {key: after.get(key) for key in before | after
                   if before.get(key) != after.get(key) and not key.startswith("containerd.runtimes.rocport.")}
        assert changed.pop("containerd.default_runtime_name") == "rocport", shape
        changed.pop("enable_cdi", None)
        # Spelling out the built-in runc shows as new keys with empty values where a version has dropped them.
        assert {key: value for key, value in changed.items() if value or before.get(key)} == {}, shape
        assert after.get("enable_cdi", release == "debian12"), shape
        ours, runc = (f"containerd.runtimes.{name}.options" for name in ("rocport", "runc"))
        assert after[f"{ours}.BinaryName"] == SHIM, shape
        assert after.get(f"{ours}.SystemdCgroup", False) == before.get(f"{runc}.SystemdCgroup", False), shape
        host.run("rocport", "configure", "containerd", "--remove")
        assert host.path(ROOT).read_text() == root, shape


# What a test host cannot do: lower OOM scores, use the cpu and memory controllers, load AppArmor profiles.
LAB_LIMITS = "restrict_oom_score_adj = true\ndisable_cgroup = true\ndisable_apparmor = true\n"
LAB_V2 = f'version = 2\n[plugins."{V2}"]\nsandbox_image = "{IMAGE}"\n{LAB_LIMITS}'
LAB_V3 = f'version = 3\n[plugins."{V3}"]\n{LAB_LIMITS}' \
         f'[plugins."io.containerd.cri.v1.images".pinned_images]\nsandbox = "{IMAGE}"\n'


@pytest.mark.parametrize("release, config", [
    ("debian12", LAB_V2), ("debian13", LAB_V2), ("testing", LAB_V2), ("testing", LAB_V3)],
    ids=["1.6", "1.7", "2 with version 2", "2 with version 3"])
def test_containerd_runs_gpu_pods_by_our_handler_and_by_cdi(new_host, release, config):
    host = new_host(release)
    host.write(ROOT, config)
    host.run("rocport", "configure", "containerd")
    host.run("rocport", "cdi", "generate")
    Containerd(host)
    cri = Cri(host)
    nodes = list(opens(129))
    assert results(cri.probe(devices=nodes)) == dict.fromkeys(nodes, "EACCES")
    report = cri.probe("rocport", {"rocport.group": "staff"}, devices=nodes)
    assert results(report) == opens(129) and {seen.gid for seen in parse_probe(report).values()} == {50}
    if release != "debian12":
        assert results(cri.probe(cdi_names=["amd.com/gpu=1"])) == opens(129)


@pytest.mark.parametrize("config", [LAB_V2, LAB_V3], ids=["version 2", "version 3"])
def test_the_kubelet_is_told_the_same_cgroup_driver_after_default(new_host, config):
    host = new_host("testing")
    host.write(ROOT, config)
    host.write("/var/lib/kubelet/config.yaml", "cgroupDriver: systemd\n")
    containerd = Containerd(host)
    cri = Cri(host)
    before = cri.cgroup_driver()
    containerd.daemon.stop()
    host.run("rocport", "configure", "containerd", "--default")
    Containerd(host)
    assert wait_for(cri.is_ready, "the CRI plugin") and cri.cgroup_driver() == before == "cgroupfs"
    assert results(cri.probe(devices=list(opens(129)))) == opens(129)


def containerd_findings(host):
    return " ".join(str(each) for each in findings(host) if each["check"] == "containerd")


def test_a_file_like_aks_is_judged_and_mended_by_the_table_that_containerd_uses(new_host):
    host = new_host("testing")
    aks = LAB_V3.replace("version = 3", "version = 2") + NEWER_DEFAULT + with_runc(V3, "false")
    ignored = f'[plugins."{V2}".containerd.runtimes.rocport.options]\nBinaryName = "{SHIM}"\n'
    host.write(ROOT, aks + ignored)
    host.path("/var/lib/kubelet/device-plugins").mkdir(parents=True)
    assert "containerd.runtimes.rocport.options.BinaryName" not in dump(host)
    assert "has no runtime named rocport" in containerd_findings(host)

    host.write(ROOT, aks)
    host.run("rocport", "configure", "containerd", "--default")
    assert V2 not in host.read(ROOT) and "the shim (default runtime)" in containerd_findings(host)
    Containerd(host)
    assert results(Cri(host).probe(devices=list(opens(129)))) == opens(129)


def test_microk8s_keeps_our_keys_over_its_next_start(host):
    template = "/var/snap/microk8s/current/args/containerd-template.toml"
    text = f'{LAB_V2}[plugins."{V2}".containerd]\ndefault_runtime_name = "${{RUNTIME}}"\n' \
           f'[plugins."{V2}".containerd.runtimes.runc]\nruntime_type = "${{RUNTIME_TYPE}}"\n'
    generated = template.replace("-template", "")
    start = f"sed 's/${{RUNTIME}}/runc/; s/${{RUNTIME_TYPE}}/io.containerd.runc.v2/' {template} >{generated}"
    host.write("/snap/microk8s/current/bin/runc", '#!/bin/sh\necho "$@" >>/tmp/snap.log\nexec runc "$@"\n', 0o755)
    host.write(template, text)
    host.sh(f"{start}; rocport cdi generate")
    debians = host.read(ROOT)
    assert "snap restart microk8s.daemon-containerd" in host.run("rocport", "configure", "containerd").stdout
    assert host.read(ROOT) == debians
    assert host.run("rocport", "configure", "containerd", f"--config={generated}").stdout == "Nothing to change.\n"

    host.sh(start)
    host.spawn("containerd", f"--config={generated}").wait_for_log("successfully booted")
    cri = Cri(host)
    assert results(cri.probe(cdi_names=["amd.com/gpu=1"])) == opens(129)
    assert results(cri.probe("rocport", devices=list(opens(129)))) == opens(129)
    assert " create " in host.read("/tmp/snap.log")
    host.sh("rocport configure containerd --default; rocport configure containerd --remove")
    assert host.read(template) == text and host.read(SETTINGS) is None
