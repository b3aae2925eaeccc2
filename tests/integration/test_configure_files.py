"""`rocport configure` on the files of a test host. test_configure_engines.py starts the engines that read them."""

import json
import os
import tomllib

import pytest

from lab.bundles import SETTINGS
from lab.engines import HOOK, SHIM
from lab.host import Host

DAEMON = "/etc/docker/daemon.json"
CONTAINERD = "/etc/containerd/config.toml"
RECORDS = "/var/lib/rocport/configure/undo.json"
HOOK_FILE = "/etc/containers/oci/hooks.d/rocport.json"
CRIO = "/etc/crio/crio.conf.d/99-rocport.conf"
PODMAN = "/etc/containers/containers.conf.d/99-rocport.conf"
K3S = "/var/lib/rancher/k3s/agent/etc/containerd"
V2, V3 = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"
BASE = '{{ template "base" . }}\n'
WATCHED = "/etc/docker /etc/containerd /etc/containers /etc/crio /etc/rocport /etc/cdi /etc/k0s /var/lib/rancher " \
          f"/srv {RECORDS}"

DOCKER_TEXT = '{\n    "log-level": "warn",\n    "features": {"containerd-snapshotter": true},\n' \
              '    "runtimes": {\n        "other": {"path": "/opt/é/other"}\n    }\n}\n'


def containerd_text(version=2, plugin=V2):
    return f'# Ours, é.\nversion = {version}\n\n[plugins."{plugin}".containerd.runtimes.runc]  # the default\n' \
           f'  runtime_type = "io.containerd.runc.v2"\n  pod_annotations = ["team.*"]\n' \
           f'[plugins."{plugin}".containerd.runtimes.runc.options]\n  SystemdCgroup = true\n'


@pytest.fixture(scope="module")
def shared_host():
    with Host() as host:
        yield host


@pytest.fixture
def host(shared_host):
    shared_host.sh(f"rm -rf {WATCHED} /var/lib/rocport /var/lib/kubelet")
    return shared_host


def configure(host, *arguments, check=True):
    return host.run("rocport", "configure", *arguments, check=check)


def snapshot(host):
    found = {}
    for path in (path for top in WATCHED.split() for path in [host.path(top), *host.path(top).rglob("*")]):
        if path.is_symlink():
            found[path] = os.readlink(path)
        elif path.exists():
            status = path.stat()
            found[path] = (status.st_mode, status.st_uid, status.st_gid, path.is_file() and path.read_bytes())
    return found


def refused(host, *arguments):
    before = snapshot(host)
    result = configure(host, *arguments, check=False)
    assert result.returncode == 1
    assert snapshot(host) == before
    return result.stderr


def read(host, file):
    text = host.path(file).read_bytes().decode("utf-8-sig")
    return json.loads(text) if file.endswith(".json") else tomllib.loads(text)


def runtimes(host, file=CONTAINERD, plugin=V2):
    return read(host, file)["plugins"][plugin]["containerd"]["runtimes"]


SAVED = {
    "plain": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "no final newline": str.rstrip,
    "empty": lambda text: "",
    "missing": lambda text: None,
}
TOML_LAYOUTS = [
    f'version = 2\nplugins = {{ "{V2}" = {{ containerd = {{ runtimes = {{ runc = {{ options = {{}} }} }} }} }} }}\n',
    f'version = 2\nplugins."{V2}".containerd.runtimes.runc.options.SystemdCgroup = true\n',
    containerd_text().replace('"', "'"),
]


@pytest.mark.parametrize("engine, file, text", [
    *(pytest.param("docker", DAEMON, save(DOCKER_TEXT), id=f"docker {name}") for name, save in SAVED.items()),
    *(pytest.param("containerd", CONTAINERD, save(containerd_text()), id=name) for name, save in SAVED.items()),
    *(pytest.param("containerd", CONTAINERD, text, id="layout") for text in TOML_LAYOUTS),
    ("crio", CRIO, None), ("podman", PODMAN, None)])
def test_the_diff_is_what_happens_once_and_remove_gives_back_the_bytes(host, engine, file, text):
    if text is not None:
        os.chown(host.write(file, text, 0o640), 12, 34)
    before = snapshot(host)
    host.sh(f"rocport configure {engine} --default --dry-run >/tmp/diff")
    assert snapshot(host) == before

    configure(host, engine, "--default")
    after = snapshot(host)
    assert SHIM in str(read(host, file))
    if text:
        written = host.path(file).read_bytes().decode()
        assert after[host.path(file)][:3] == before[host.path(file)][:3]
        assert written.count("\r\n") == (written.count("\n") if "\r" in text else 0)
        assert written.endswith("\n") == text.endswith("\n") and written[0] == text[0]
    assert configure(host, engine, "--default").stdout == "Nothing to change.\n"
    assert snapshot(host) == after

    configure(host, engine, "--remove")
    assert snapshot(host) == before

    host.sh("cd / && /lab/usr/bin/patch --binary --fuzz=0 --no-backup-if-mismatch -p1 </tmp/diff")
    del after[host.path(RECORDS)]
    assert {path: seen[3] for path, seen in snapshot(host).items()} == {path: seen[3] for path, seen in after.items()}


@pytest.mark.parametrize("target_exists", [True, False])
def test_a_symbolic_link_stays_one(host, target_exists):
    host.sh(f"mkdir /etc/docker /srv; ln -s ../../srv/real.json {DAEMON}")
    if target_exists:
        host.write("/srv/real.json", DOCKER_TEXT)
    before = snapshot(host)
    configure(host, "docker")
    assert host.path(DAEMON).is_symlink() and "rocport" in read(host, "/srv/real.json")["runtimes"]
    configure(host, "docker", "--remove")
    assert snapshot(host) == before


@pytest.mark.parametrize("engine, file, text, message", [
    ("docker", DAEMON, '{\n  "debug": true,\n}\n', "line 3, column 1"),
    ("docker", DAEMON, '{"features": "cdi"}', "features must be an object"),
    ("docker", DAEMON, '{"default-runtime": "kata", "runtimes": {"kata": {"runtimeType": "k"}}}', "has no path"),
    ("containerd", CONTAINERD, "version = 2\n[plugins\n", "line 2, column 9"),
    ("containerd", CONTAINERD, "version = 5\n", "1 to 4"),
    ("containerd", CONTAINERD, f'[plugins."{V2}"]\n', "add version = 2"),
    ("containerd", CONTAINERD, f'version = 2\n[plugins."{V2}".containerd]\ndefault_runtime_name = "gone"\n', "gone"),
    ("containerd", CONTAINERD, BASE, "Go template"),
    ("crio", "/etc/crio/crio.conf", "[crio]\nroot = /var\n", "line 2, column 8"),
    ("crio", "/etc/crio/crio.conf.d/zz/late", '[crio.runtime]\ndefault_runtime = "runc"\n', "is read after"),
    ("podman", HOOK_FILE, '{"hook": {"path": "/bin/theirs"}}', "not rocport's hook file"),
    ("docker", SETTINGS, "\ncard_node = true\n", "card_nodes")])
def test_a_file_that_will_not_do_is_refused_untouched(host, engine, file, text, message):
    host.write(file, text)
    error = refused(host, engine, "--default")
    assert file in error and message in error
    before = snapshot(host)
    assert configure(host, engine, "--remove").stdout == "Nothing to change.\n"
    assert snapshot(host) == before


def test_wrong_usage(host):
    for arguments in [], ["lxc"], ["docker", "--remove", "--default"]:
        assert configure(host, *arguments, check=False).returncode == 2
    assert "not an ordinary file" in refused(host, "docker", "--config", "/etc")


def test_docker_keeps_its_other_features_runtimes_and_cdi_specs(host):
    host.write(DAEMON, DOCKER_TEXT)
    host.write("/etc/cdi/vendor.json", "{}")
    assert configure(host, "docker").stdout == f"Changed {DAEMON}\nTo apply it, run: systemctl restart docker\n"
    assert read(host, DAEMON) == {"log-level": "warn", "features": {"containerd-snapshotter": True, "cdi": True},
                                  "runtimes": {"other": {"path": "/opt/é/other"}, "rocport": {"path": SHIM}}}
    assert host.path(RECORDS).stat().st_mode & 0o777 == 0o600
    configure(host, "docker", "--remove")
    assert host.path("/etc/cdi/vendor.json").read_text() == "{}"


@pytest.mark.parametrize("engine, file, text, old, new", [
    ("docker", DAEMON, DOCKER_TEXT, '"warn"', '"debug"'),
    ("containerd", CONTAINERD, containerd_text(), "# Ours", "oom_score = 1\n# Theirs")], ids=["docker", "containerd"])
@pytest.mark.parametrize("again", [False, True])
def test_remove_keeps_later_edits(host, engine, file, text, old, new, again):
    path = host.write(file, text)
    configure(host, engine)
    path.write_text(path.read_text().replace(old, new))
    if again:
        configure(host, engine, "--default")
    configure(host, engine, "--remove")
    assert path.read_text() == text.replace(old, new)


def test_a_file_that_another_tool_wrote_anew_is_the_new_original(host):
    configure(host, "docker")
    theirs = host.write(DAEMON, '{"features": {"cdi": true}}')
    configure(host, "docker")
    configure(host, "docker", "--remove")
    assert theirs.read_text() == '{"features": {"cdi": true}}'


def test_remove_undoes_every_file_of_that_engine_or_only_the_one_named(host):
    before = snapshot(host)
    host.sh("cd / && for name in a b c; do rocport configure docker --config srv/$name/daemon.json; done")
    configure(host, "docker", "--remove", "--config", "/srv/c/daemon.json")
    assert sorted(os.listdir(host.path("/srv"))) == ["a", "b"]
    configure(host, "docker", "--remove")
    assert snapshot(host) == before


@pytest.mark.parametrize("engine", ["docker", "containerd", "crio", "podman"])
def test_remove_with_nothing_of_ours_touches_nothing(host, engine):
    assert configure(host, engine, "--remove").stdout == "Nothing to change.\n"
    assert snapshot(host) == {} and not host.path("/var/lib/rocport").exists()


def test_without_records_remove_goes_by_our_name(host):
    host.write(DAEMON, DOCKER_TEXT)
    configure(host, "docker", "--default")
    configure(host, "podman")
    host.write(RECORDS, '{"format": 2}')
    assert "format 2" in configure(host, "docker", "--remove", check=False).stderr
    host.path(RECORDS).unlink()
    configure(host, "docker", "--remove")
    configure(host, "podman", "--remove")
    assert "rocport" not in host.path(DAEMON).read_text() + host.path(PODMAN).read_text()
    assert "other" in read(host, DAEMON)["runtimes"] and not host.path(HOOK_FILE).exists()


def test_a_failed_write_puts_back_the_files_before_it(host):
    host.write(DAEMON, DOCKER_TEXT)
    host.sh("mount --bind -o ro /etc/docker /etc/docker")
    try:
        assert "Read-only file system" in refused(host, "docker", "--default")
    finally:
        host.sh("umount /etc/docker")


@pytest.mark.parametrize("signal, nth", [("TERM", 1), ("TERM", 2), ("TERM", 3), ("PIPE", 2), ("USR1", 2)])
def test_a_signal_leaves_no_half_of_a_set_up(host, signal, nth):
    result = host.run("strace", "-o", "/dev/null", "-e", f"inject=/^renameat:signal={signal}:when={nth}",
                      "rocport", "configure", "docker", "--default", check=False)
    assert result.returncode != 0
    assert read(host, DAEMON)["default-runtime"] == "rocport" and read(host, SETTINGS) == {"runtime": "runc"}
    configure(host, "docker", "--remove")
    assert snapshot(host) == {}


def test_runs_at_once_keep_each_others_records(host):
    host.sh("for name in 1 2 3 4 5 6; do rocport configure docker --config /srv/$name.json & done; wait")
    assert len(read(host, RECORDS)["files"]) == 6


def test_a_user_configures_a_rootless_engine(host):
    host.sh("install -d -o nobody /srv")
    user = ["setpriv", "--reuid=nobody", "env", "HOME=/srv", "rocport", "configure", "docker"]
    host.run(*user, "--config", "/srv/.config/docker/daemon.json")
    assert read(host, "/srv/.config/docker/daemon.json")["features"] == {"cdi": True}
    host.run(*user, "--remove")
    assert not host.path("/srv/.config").exists()


def docker_with_default(host, path):
    old = {"path": path, "runtimeArgs": ["-x"]}
    host.write(DAEMON, json.dumps({"default-runtime": "old", "runtimes": {"old": old}}))


def test_default_records_the_runtime_that_it_replaces(host):
    docker_with_default(host, "/usr/bin/nvidia-container-runtime")
    settings = host.write(SETTINGS, "# Mine.\n[[pool]]\ngpus = 'all'\n")
    before = snapshot(host)
    assert "the shim will not find" in configure(host, "docker", "--default").stderr
    assert settings.read_text() == 'runtime = "/usr/bin/nvidia-container-runtime"\n# Mine.\n[[pool]]\ngpus = \'all\'\n'
    assert read(host, DAEMON)["runtimes"]["rocport"] == {"path": SHIM, "runtimeArgs": ["-x"]}
    configure(host, "docker", "--remove")
    assert snapshot(host) == before


@pytest.mark.parametrize("path", [SHIM, "amd-container-runtime", "/srv/alias"])
def test_the_shim_is_never_told_to_call_itself(host, path):
    host.sh(f"mkdir /srv; ln -s {SHIM} /srv/alias")
    docker_with_default(host, path)
    configure(host, "docker", "--default")
    assert read(host, DAEMON)["default-runtime"] == "rocport" and not host.path(SETTINGS).exists()


def test_engines_share_the_recorded_runtime_until_the_last_is_removed(host):
    docker_with_default(host, "/usr/bin/crun")
    configure(host, "docker", "--default")
    host.write(CONTAINERD, containerd_text() + '  BinaryName = "/opt/youki"\n')
    assert "/usr/bin/crun" in refused(host, "containerd", "--default")
    host.write(CONTAINERD, containerd_text())
    assert "/usr/bin/crun" in configure(host, "containerd", "--default").stderr
    configure(host, "docker", "--remove")
    assert read(host, SETTINGS) == {"runtime": "/usr/bin/crun"}
    configure(host, "containerd", "--remove")
    assert not host.path(SETTINGS).exists()


@pytest.mark.parametrize("version, plugin", [(1, "cri"), (2, V2), (3, V3), (4, V3)])
def test_the_file_alone_decides_containerds_keys_and_ours_copies_the_default_runtime(host, version, plugin):
    host.write(CONTAINERD, containerd_text(version, plugin))
    trace = host.run("strace", "-fe", "execve", "rocport", "configure", "containerd").stderr
    assert trace.count("execve(") == 1
    config = read(host, CONTAINERD)
    assert config["version"] == version and list(config["plugins"]) == [plugin]
    assert config["plugins"][plugin].get("enable_cdi") == (True if version < 3 else None)
    assert runtimes(host, plugin=plugin)["rocport"] == {
        "runtime_type": "io.containerd.runc.v2", "pod_annotations": ["team.*", "rocport.*"],
        "options": {"SystemdCgroup": True, "BinaryName": SHIM}}


@pytest.mark.parametrize("driver", ["systemd", "cgroupfs"])
def test_a_kubelet_whose_cgroup_driver_differs_from_containerds_gets_a_note(host, driver):
    host.write("/var/lib/kubelet/config.yaml", f"kind: KubeletConfiguration\ncgroupDriver: {driver} # not systemd?\n")
    assert ("says cgroupDriver: systemd" in configure(host, "containerd").stderr) == (driver == "systemd")
    assert runtimes(host)["rocport"]["options"]["SystemdCgroup"] is False


@pytest.mark.parametrize("imported, message", [
    ("version = 3\n", "give both the same version"), (f'[plugins."{V2}".cni]\n', "set default_runtime_name")])
def test_imports_that_containerd_versions_read_differently_are_refused(host, imported, message):
    host.write(CONTAINERD, f'version = 2\nimports = ["more.toml"]\n[plugins."{V2}".containerd]\n'
                           'default_runtime_name = "crun"\nruntimes.crun.runtime_type = "io.containerd.runc.v2"\n')
    host.write("/etc/containerd/more.toml", imported)
    assert message in refused(host, "containerd")


def test_a_default_of_ours_that_has_lost_its_table_copies_runc(host):
    host.write(CONTAINERD, containerd_text(2, V3) + f'[plugins."{V2}".containerd]\ndefault_runtime_name = "rocport"\n')
    configure(host, "containerd")
    assert runtimes(host, plugin=V3)["rocport"]["options"] == {"SystemdCgroup": True, "BinaryName": SHIM}


def test_a_host_with_two_containerds_must_say_which(host):
    host.write(CONTAINERD, containerd_text())
    host.write(f"{K3S}/config.toml", containerd_text(3, V3))
    assert "choose one with --config" in refused(host, "containerd")
    host.write(CONTAINERD, "version = 2\n")
    assert K3S in configure(host, "containerd", "--dry-run").stdout
    host.write("/var/lib/kubelet/config.yaml", "")
    assert "choose one with --config" in refused(host, "containerd")


@pytest.mark.parametrize("name, version, plugin, template", [
    ("k3s", 2, V2, "config.toml.tmpl"), ("rke2", 3, V3, "config-v3.toml.tmpl")])
@pytest.mark.parametrize("theirs", [None, BASE + "{{ if .X }}\n[mine]\n{{ end }}\n"])
def test_k3s_and_rke2_get_a_template_that_extends_their_base(host, name, version, plugin, template, theirs):
    folder = K3S.replace("k3s", name)
    base = containerd_text(version, plugin)
    generated = host.write(f"{folder}/config.toml", base)
    if theirs:
        host.write(f"{folder}/{template}", theirs)
    before = snapshot(host)
    assert "RuntimeClass" in refused(host, "containerd", "--default")
    assert f"restart {name}" in configure(host, "containerd").stdout
    text = host.path(f"{folder}/{template}").read_text()
    assert text.startswith(theirs or BASE) and generated.read_text() == base

    generated.write_text(text.replace(theirs or BASE, base))
    assert runtimes(host, f"{folder}/config.toml", plugin)["rocport"]["options"] == {
        "SystemdCgroup": True, "BinaryName": SHIM}
    assert configure(host, "containerd", "--config", f"{folder}/{template}").stdout == "Nothing to change.\n"
    configure(host, "containerd", "--remove")
    assert "rocport" in generated.read_text()
    generated.write_text(base)
    assert snapshot(host) == before


def test_a_file_with_a_template_beside_it_is_a_generated_one(host):
    generated = host.write("/srv/config.toml", containerd_text(3, V3))
    template = host.write("/srv/config.toml.tmpl", BASE)
    assert "would outrank" in refused(host, "containerd", "--config", "/srv/config.toml")
    generated.write_text(containerd_text())
    configure(host, "containerd", "--config", "/srv/config.toml")
    assert generated.read_text() == containerd_text() and SHIM in template.read_text()


def test_remove_keeps_what_was_added_to_our_template(host):
    host.write(f"{K3S}/config.toml", containerd_text())
    configure(host, "containerd")
    template = host.path(f"{K3S}/config.toml.tmpl")
    template.write_text(template.read_text() + "[mine]\n")
    configure(host, "containerd", "--remove")
    assert template.read_text() == BASE + "[mine]\n"


def test_k3s_with_a_drop_in_folder_gets_a_drop_in_and_its_own_runc(host):
    runc = "/var/lib/rancher/k3s/data/current/bin/runc"
    host.write(runc, "", 0o755)
    host.write(f"{K3S}/config.toml", f'imports = ["{K3S}/config-v3.toml.d/*.toml"]\n' + containerd_text(3, V3))
    configure(host, "containerd", "--default")
    drop_in = read(host, f"{K3S}/config-v3.toml.d/rocport.toml")
    assert drop_in["version"] == 3 and drop_in["plugins"][V3]["containerd"]["default_runtime_name"] == "rocport"
    assert read(host, SETTINGS) == {"runtime": runc}


def test_k0s_gets_a_drop_in_of_its_own_version(host):
    text = '# k0s_managed=true\nversion = 2\nimports = ["/srv/containerd-cri.toml"]\n'
    root = host.write("/etc/k0s/containerd.toml", text)
    host.write("/srv/containerd-cri.toml", containerd_text())
    done = configure(host, "containerd")
    assert "--remove` before that upgrade" in done.stderr and "no restart is needed" in done.stdout
    drop_in = "/etc/k0s/containerd.d/rocport.toml"
    assert root.read_text() == text and read(host, drop_in)["version"] == 2
    assert runtimes(host, drop_in)["rocport"]["options"]["SystemdCgroup"]

    root.write_text('# k0s_managed=true\nversion = 3\nimports = ["/etc/k0s/containerd.d/*.toml"]\n')
    assert "before that upgrade" not in configure(host, "containerd").stderr
    assert read(host, drop_in)["version"] == 3 and list(read(host, drop_in)["plugins"]) == [V3]
    configure(host, "containerd", "--remove")
    assert not host.path(drop_in).exists()


def test_crio_gets_a_drop_in_that_copies_its_default_runtime_and_keeps_its_hook_folders(host):
    host.write("/etc/crio/crio.conf", '[crio.runtime]\nhooks_dir = ["/srv/hooks"]\ndefault_runtime = "runc"\n')
    host.write("/etc/crio/crio.conf.d/10-crio.conf", '[crio.runtime]\ndefault_runtime = "crun"\n'
               '[crio.runtime.runtimes.crun]\nruntime_path = "/opt/crun"\n'
               'runtime_root = "/run/c"\nmonitor_path = "/m"\n')
    host.write("/etc/containers/oci/hooks.d/dormant.json", "{}")
    assert "also turns on dormant.json" in configure(host, "crio", "--default").stderr
    assert read(host, CRIO)["crio"]["runtime"] == {
        "hooks_dir": ["/srv/hooks", "/etc/containers/oci/hooks.d"], "default_runtime": "rocport",
        "runtimes": {"rocport": {"runtime_path": SHIM, "runtime_root": "/run/c", "monitor_path": "/m",
                                 "runtime_type": "oci"}}}
    assert read(host, SETTINGS) == {"runtime": "/opt/crun"}


def test_podman_and_crio_share_the_hook_file_until_both_are_removed(host):
    configure(host, "podman")
    configure(host, "crio")
    assert read(host, HOOK_FILE) == {
        "version": "1.0.0", "when": {"always": True}, "stages": ["prestart"],
        "hook": {"path": HOOK, "args": ["rocport-hook", "prestart"], "env": ["ROCPORT_DOOR=hook"], "timeout": 60}}
    configure(host, "podman", "--remove")
    assert host.path(HOOK_FILE).exists()
    configure(host, "crio", "--remove")
    assert snapshot(host) == {}


def test_podman_takes_up_hook_folders_that_were_added_since(host):
    configure(host, "podman")
    host.write("/etc/containers/containers.conf", '[engine]\nhooks_dir = ["/srv/hooks"]\n')
    configure(host, "podman")
    assert {"/srv/hooks", "/etc/containers/oci/hooks.d"} <= set(read(host, PODMAN)["engine"]["hooks_dir"])
