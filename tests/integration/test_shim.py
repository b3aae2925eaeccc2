"""What the shim does to a bundle and a command line. A recording script stands in for the runtime."""

import json

import pytest

from lab import bundles, images
from lab.bundles import SETTINGS
from lab.engines import HOOK, SHIM, Docker
from lab.host import BUILD
from lab.machine import TOPOLOGY, no_driver, partitioned

RECORDER = '#!/bin/sh\nfor word; do echo "$word"; done\ncat\nexit "${STATUS:-0}"\n'
POD = "0f8fad5b-d9cb-469f-a165-70867728950e"


@pytest.fixture
def host(host):
    host.write("/usr/local/sbin/runc", RECORDER, 0o755)
    return host


def asking(gpus="0", **more):
    return bundles.spec("rootfs", annotations={"rocport.gpus": gpus}, **more)


def create(host, config, check=True):
    """The result, and the spec afterwards; None if the file was not written."""
    folder = bundles.write(host, config)
    file = host.path(f"{folder}/config.json")
    before = file.stat()
    result = host.run(SHIM, "create", "--bundle", folder, "box", check=check)
    assert [path.name for path in host.path(folder).iterdir()] == ["config.json"]
    untouched = (file.stat().st_ino, file.stat().st_ctime_ns) == (before.st_ino, before.st_ctime_ns)
    return result, None if untouched else json.loads(file.read_text())


def granted(host, config):
    edited = create(host, config)[1]
    return edited and [node["path"].rsplit("/")[-1] for node in edited["linux"].get("devices", [])]


def test_nodes_rules_and_hook_are_added_exactly_and_once(host):
    config = asking("1", env=["KEPT=é\u2028\"\\"]) | {"zeta": {"b": 1, "a": [None, 1.5]}}
    config["linux"]["resources"]["memory"] = {"limit": 2**64 - 1, "swap": -2**63}
    config["hooks"] = {"createRuntime": [{"path": "/theirs"}]}
    edited = create(host, config)[1]
    assert create(host, edited)[1] is None

    assert edited["linux"].pop("devices") == [
        {"path": path, "type": "c", "major": major, "minor": minor, "fileMode": 0o660, "uid": 65534, "gid": 65534}
        for path, major, minor in (("/dev/kfd", 242, 0), ("/dev/dri/renderD129", 226, 129))]
    rules = edited["linux"]["resources"]["devices"]
    assert [rules.pop(1), rules.pop(1)] == [{"allow": True, "type": "c", "major": major, "minor": minor, "access": "rw"}
                                            for major, minor in ((242, 0), (226, 129))]
    entry = edited["hooks"]["createRuntime"].pop()
    assert entry["path"] == HOOK and entry["env"] and entry["timeout"] == 60
    assert json.dumps(edited) == json.dumps(config)


@pytest.mark.parametrize("line", [
    "create -b {} box", "run --bundle={} box", "create -bundle {} box", "create -b={} box", "create box --bundle {}",
    "run -db{} box", "create --bun {} box", "create --pid-file run --console-socket create --no-pivot -b {} box",
    "--root create --log /tmp/log --log-format json --systemd-cgroup create --preserve-fds 2 -b {} box",
    "--debug --root=/r --cgroup-manager systemd --log-level debug --rootless true --criu run run -d -b {} box",
    "-root /r -log /tmp/log create -f config.json -b {} box", "create box",
])
def test_every_spelling_of_create_and_run(host, line):
    folder = bundles.write(host, asking())
    words = line.format(folder).split()
    result = host.run("env", f"--chdir={'/' if '{}' in line else folder}", SHIM, *words)
    assert result.stdout.split() == words
    assert "renderD128" in host.path(f"{folder}/config.json").read_text()


@pytest.mark.parametrize("line", ["--root create delete create", "exec box run -b {}", "update --resources=- box",
                                  "create --help -b {} box", "--version", "features", ""])
def test_other_verbs_pass_through_with_input_and_status(host, line):
    folder = bundles.write(host, asking())
    words = line.format(folder).split()
    result = host.run(SHIM, *words, stdin="input", env={"STATUS": "42"}, check=False)
    assert (result.returncode, result.stdout.split()) == (42, [*words, "input"])
    assert "renderD" not in host.path(f"{folder}/config.json").read_text()


def test_the_runtime_gets_exactly_the_callers_descriptors(host):
    host.write("/usr/local/sbin/runc", "#!/bin/sh\nexec ls /proc/self/fd\n", 0o755)
    call = f"create -b {bundles.write(host, asking())} box 3</etc/hosts 7</etc/hosts"
    assert host.sh(f"{SHIM} {call}").stdout == host.sh(f"runc() {{ /usr/local/sbin/runc; }}; runc {call}").stdout


def test_decoys_in_the_working_folder_and_environment_change_nothing(host):
    host.write("/srv/runc", "#!/bin/sh\necho decoy\n", 0o755)
    host.write("/srv/etc/rocport/config.toml", 'runtime = "/srv/runc"')
    folder = bundles.write(host, bundles.spec("rootfs"))
    result = host.run("/usr/bin/env", "--chdir=/srv", "PATH=/srv:.", "AMD_VISIBLE_DEVICES=all", "LD_PRELOAD=",
                      "HOME=/srv",
                      SHIM, "create", "-b", folder, "box")
    assert "decoy" not in result.stdout and "kfd" not in host.path(f"{folder}/config.json").read_text()


def test_programs_that_run_on_every_start_are_static():
    if "ROCPORT_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("sanitizers cannot be linked statically")
    for name in "rocport", "rocport-runtime", "rocport-hook":
        assert b"/ld-linux" not in (BUILD / "bin" / name).read_bytes()[:4096]
    assert b"/ld-linux" in (BUILD / "bin/rocport-agent").read_bytes()[:4096]


def test_the_runtime_is_the_setting_else_runc_else_crun_and_never_the_shim(host):
    host.sh(f"ln -sf {SHIM} /usr/local/sbin/runc; ln -s {SHIM} /usr/bin/amd-container-runtime")
    assert host.run("amd-container-runtime", "--version").stdout.startswith("runc")
    host.sh("rm -f /usr/sbin/runc /usr/bin/runc")
    assert host.run(SHIM, "--version").stdout.startswith("crun")
    host.write(SETTINGS, f'runtime = "{SHIM}"')
    assert "other than the shim itself" in host.run(SHIM, "--version", check=False).stderr
    host.write(SETTINGS, 'broken = \nruntime = "/bin/echo" # kept\n[[')
    assert host.run(SHIM, "kill", "box").stdout == "kill box\n"


@pytest.mark.parametrize("annotations, env, nodes", [
    ({}, [], None), ({}, ["AMD_VISIBLE_DEVICES=void"], None), ({"rocport.rocm": "nonsense"}, [], []),
    ({"rocport.gpus": ""}, ["AMD_VISIBLE_DEVICES=all"], None),
    ({}, ["AMD_VISIBLE_DEVICES=0", "AMD_VISIBLE_DEVICES=1"], ["kfd", "renderD129"]),
    ({}, ["DOCKER_RESOURCE_AMD_GPU=0x123456789ABCDEF", "AMD_VISIBLE_DEVICES=all"], ["kfd", "renderD129"]),
    ({}, ["DOCKER_RESOURCE_AMD_GPU=0,1", "AMD_VISIBLE_DEVICES=none"], None),
    ({}, ["AMD_VISIBLE_DEVICES=1", "DOCKER_RESOURCE_AMD_GPU=all"], ["kfd", "renderD129"]),
    ({}, ["DOCKER_RESOURCE_X=0"], None),
    ({"rocport.gpus": " 0000:DA:00.0 , gpu-9A1B2C3D4E5F6071"}, ["AMD_VISIBLE_DEVICES=0"],
     ["kfd", "renderD128", "renderD129"]),
])
def test_requests(host, annotations, env, nodes):
    assert granted(host, bundles.spec("rootfs", annotations=annotations, env=env)) == nodes


def test_an_escaped_request_counts(host):
    assert granted(host, json.dumps(asking()).replace("rocport", r"\u0072ocport")) == ["kfd", "renderD128"]


def test_settings_turn_variables_off_and_cards_on(host):
    host.write(SETTINGS, "accept_variables = false\ncard_nodes = true\n")
    assert granted(host, bundles.spec("rootfs", env=["AMD_VISIBLE_DEVICES=nonsense"])) == []
    assert granted(host, asking("1")) == ["kfd", "renderD129", "card2"]
    host.set_machine(partitioned())
    assert granted(host, asking("0000:20:00.0")) == ["kfd", *(f"renderD{minor}" for minor in range(136, 144))]


@pytest.mark.parametrize("shape, is_pod", [
    ({"annotations": {"io.kubernetes.cri.container-type": ""}}, True),
    ({"annotations": {"io.kubernetes.pod.uid": POD, "io.kubernetes.cri-o.ContainerType": "container"}}, True),
    ({"cgroup": f"kubepods-besteffort-pod{POD.replace('-', '_')}.slice:docker:box"}, True),
    ({"mount": f"/data/k/pods/{POD}/etc-hosts"}, True),
    ({"annotations": {"io.kubernetes.cri-o.ContainerType": "container", "io.kubernetes.cri-o.SandboxID": "pod"},
      "cgroup": "machine-libpod_pod_1.slice:libpod:box", "mount": "/home/whales/pods/photos/2024"}, False),
], ids=["containerd", "CRI-O", "dockershim by cgroup", "dockershim by mount", "Podman pod"])
def test_kubernetes_containers_get_only_what_the_kubelet_granted(host, shape, is_pod):
    config = bundles.spec("rootfs", env=["AMD_VISIBLE_DEVICES=all", "DOCKER_RESOURCE_AMD_GPU=0,1"], annotations={
        "rocport.gpus": "all", "cdi.k8s.io/mine": "amd.com/gpu=all", **shape.get("annotations", {})})
    config["linux"]["cgroupsPath"] = shape.get("cgroup", "/box")
    config["mounts"].append(bundles.bind(shape.get("mount", "/srv"), "/etc/hosts"))
    assert granted(host, config) == ([] if is_pod else ["kfd", "renderD128", "renderD129"])
    if is_pod:
        privileged = bundles.make_privileged(json.loads(json.dumps(config)), host)
        assert create(host, privileged)[1]["linux"] == privileged["linux"]
    edited = create(host, bundles.add_nodes(config, host, "/dev/kfd", "/dev/dri/renderD129"))[1]
    assert edited["linux"] == config["linux"] and edited["hooks"]["createRuntime"][0]["path"] == HOOK


def test_privileged_and_foreign_devices_are_left_alone(host):
    host.write(SETTINGS, "broken")
    assert granted(host, bundles.make_privileged(bundles.spec("rootfs"), host)) is None
    host.path(SETTINGS).unlink()
    assert granted(host, bundles.make_privileged(bundles.spec("rootfs"), host)) is None
    assert granted(host, bundles.add_nodes(bundles.spec("rootfs"), host, "/dev/kfd", "/dev/dri/card0")) is None


def test_seccomp_gains_the_memory_policy_calls_and_nothing_else(host):
    def amended(profile):
        config = asking()
        config["linux"]["seccomp"] = profile
        return create(host, config)[1]["linux"]["seccomp"]

    rules = [{"names": ["read", "get_mempolicy"], "action": "SCMP_ACT_ALLOW"},
             {"names": ["set_mempolicy"], "action": "SCMP_ACT_KILL"}]
    profile = {"defaultAction": "SCMP_ACT_ERRNO", "syscalls": rules, "flags": ["X"]}
    assert amended(profile) == profile | {"syscalls": [*rules, {"names": ["mbind"], "action": "SCMP_ACT_ALLOW"}]}
    assert amended({"defaultAction": "SCMP_ACT_ALLOW"}) == {"defaultAction": "SCMP_ACT_ALLOW"}
    host.write(SETTINGS, "allow_memory_policy = false")
    assert amended(profile) == profile


def test_dockers_own_profile_lets_a_gpu_container_place_memory(new_host):
    host = new_host()
    docker, image = Docker(host), images.busybox(host)
    calls = ["mbind", "get_mempolicy", "set_mempolicy", "move_pages"]
    for gpus, refused in ("none", calls), ("0", ["move_pages"]):
        output = docker.run(["--runtime=rocport", f"--env=AMD_VISIBLE_DEVICES={gpus}"], image, "probe",
                            "--memory-policy")
        assert [call for call, result in images.results(output.stdout).items() if result == "EPERM"] == refused


@pytest.mark.parametrize("config, message", [
    (asking("0,9"), "'9' matches no GPU"), (asking("1,,2"), "empty entry"),
    (asking("0-99999999999"), "not a GPU selector"),
    (asking("0," * 3000), "limit of 4096"), (asking("0\nforged"), r"0\x0aforged"),
    (json.dumps(asking())[:-20], "not valid JSON"), (json.dumps(asking())[:-1] + ',"root":{}}', "'root' twice"),
    ('{"a":' * 100000, "nests deeper than 64"), (json.dumps(asking() | {"pad": "x" * (16 << 20)}), "limit of 16 MiB"),
    (asking() | {"hooks": []}, "'hooks' must be a JSON object"), (asking(uid=-1), "'uid' must be"),
    ("[]", "JSON object"),
], ids=lambda value: value if len(str(value)) < 40 else "spec")
def test_bad_input_is_refused_and_the_bundle_kept(host, config, message):
    result, edited = create(host, config, check=False)
    assert (result.returncode, result.stdout, edited) == (1, "", None)
    assert message in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize("name", ["../box", "a/b", "..", "a\nb"])
def test_odd_container_ids_are_refused(host, name):
    assert "not a container id" in host.run(SHIM, "create", "-b", bundles.write(host, asking()), name,
                                            check=False).stderr


def test_docker_shows_why_and_other_containers_still_run(new_host):
    host = new_host()
    docker, image = Docker(host), images.busybox(host)
    properties = host.path(f"/sys/{TOPOLOGY}/nodes/2/properties")
    faults = [
        (lambda: None, "7", "'7' matches no GPU"),
        (lambda: (properties.unlink(), properties.mkdir()), "0", "nodes/2/properties"),
        (lambda: host.set_machine(no_driver()), "all", "modprobe amdgpu"),
        (lambda: host.write(SETTINGS, "\ncard_node = true"), "0",
         "line 2, column 1: unknown key 'card_node'; did you mean"),
    ]
    for cause, gpus, message in faults:
        cause()
        refused = docker.run(["--runtime=rocport", f"--annotation=rocport.gpus={gpus}"], image, "true", check=False)
        assert refused.returncode != 0 and message in refused.stderr
        container = docker.start(["--runtime=rocport"], image)
        docker("kill", container)
        docker("rm", container)
