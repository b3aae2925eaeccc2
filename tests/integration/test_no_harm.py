"""What works under the plain runtime works the same with rocport as the default runtime, and in hooks.d."""

import json
import random
import re

import pytest

from lab import bundles, images, rocm
from lab.bundles import add_nodes, bind
from lab.engines import HOOK, SHIM, Docker, Podman, new_id
from lab.host import Host
from lab.images import OPENS, results
from lab.machine import RENDER_GID, Card, Machine

# The other vendor's card probes first.
OTHERS = ("/dev/dri/card0", "/dev/dri/renderD128")
KFD, RENDER, SECOND = "/dev/kfd", "/dev/dri/renderD129", "/dev/dri/renderD130"
MACHINE = Machine([Card("0000:3d:00.0"), Card("0000:da:00.0")], {"0000:01:00.0": (0x10DE, "nvidia")})
# What any container sees of itself; and what only one that has nothing to do with rocport must see unchanged.
COMMON = ("id; env; pwd; cat /proc/self/limits /etc/passwd; grep -E '^(Cap|Groups|NoNew|Umask)' /proc/self/status;"
          "touch /etc/new /tmp/new /dev/new 2>&1; cat /etc/group 2>&1; stat -c '%n %a %u %g' /dev/null /etc /tmp")
WHOLE = ("busybox find / -xdev ! -name new -exec stat -c '%N %a %u %g %s' {} + 2>&1 | busybox sort;"
         "busybox find /dev ! -name new -exec stat -c '%N %a %u %g %t %T' {} + | busybox sort;"
         "busybox cut -d' ' -f5,6 /proc/self/mountinfo")


def user(uid, gid=None, groups=()):
    def shape(config, host):
        config["process"] = bundles.spec("", uid=uid, gid=uid if gid is None else gid)["process"]
        config["process"]["user"]["additionalGids"] = list(groups)
    return shape


def devices(*paths, mode=0o660, renamed=None):
    def shape(config, host):
        add_nodes(config, host, *paths)
        for node in config["linux"]["devices"]:
            node |= {"fileMode": mode, "path": (renamed or {}).get(node["path"], node["path"])}
    return shape


def mounts(*entries):
    return lambda config, host: config["mounts"].extend(entries)


def tmpfs(destination, *options):
    return {"destination": destination, "type": "tmpfs", "source": "tmpfs", "options": list(options)}


def process(**fields):
    return lambda config, host: config["process"].update(fields)


def variables(*texts):
    return lambda config, host: config["process"]["env"].extend(texts)


def annotations(**pairs):
    return lambda config, host: config["annotations"].update({key.replace("_", "."): pairs[key] for key in pairs})


def in_image(script):
    return lambda config, host: host.sh(f"cd {config['root']['path']}; {script}")


def text(old, new):
    """An edit of the file's bytes."""
    return lambda config, host: config.setdefault("edits", []).append((old, new))


def read_only(config, host):
    config["root"]["readonly"] = True


def user_namespace(config, host):
    bundles.add_user_namespace(config)


def privileged(config, host):
    bundles.make_privileged(config, host)


def hosts_dev(config, host):
    config["mounts"][1] = bind("/dev", "/dev")


def no_dev_mount(config, host):
    del config["mounts"][1]


def no_capabilities(config, host):
    config["process"]["capabilities"] = {}


def build_step(config, host):
    config["hostname"] = "buildkitsandbox"


ROOT, MEMBER = user(0), user(1000, groups=[RENDER_GID])
LISTED = devices(KFD, RENDER)
REQUEST = variables("AMD_VISIBLE_DEVICES=0")

# Each maps to the changes that make it. These have nothing to do with rocport.
STRANGERS = {
    "nobody": [],
    "root": [ROOT],
    "arbitrary uid": [user(1000770000, 0)],
    "many groups": [user(5, 5, range(1, 200))],
    "read-only root": [ROOT, read_only],
    "user namespace": [ROOT, user_namespace],
    "privileged root": [ROOT, privileged],
    "privileged user": [MEMBER, privileged],
    "the host's /dev": [hosts_dev],
    "no /dev mount": [ROOT, no_dev_mount],
    "another vendor's GPU": [MEMBER, devices(*OTHERS)],
    "another vendor's GPU, as root": [ROOT, devices(*OTHERS)],
    "kfd and another vendor's GPU": [MEMBER, devices(KFD, *OTHERS)],
    "kfd alone": [MEMBER, devices(KFD)],
    "an AMD display node": [user(5, 44), devices("/dev/dri/card1")],
    "a volume of /dev/dri": [mounts(bind("/dev/dri", "/dev/dri"))],
    "NVIDIA's request": [variables("NVIDIA_VISIBLE_DEVICES=all")],
    "ROCm's own variables": [variables("AMD_LOG_LEVEL=3", "HIP_VISIBLE_DEVICES=0")],
    "asks for none": [variables("AMD_VISIBLE_DEVICES=void", "ROCPORT_ROCM=auto")],
    "our name in other text": [annotations(image="rocport/kfd:226"), variables("NOTE=AMD_VISIBLE_DEVICES=all")],
    "keys that an engine has made equal": [annotations(rocky="rocport", rocks="x"), text(b'"rocky"', b'"k\\ufffd"'),
                                           text(b'"rocks"', b'"k\\ufffd"')],
    "a key twice": [annotations(one="rocport", two="x"), text(b'"two"', b'"one"')],
    "half a surrogate pair": [variables("ODD=half"), text(b"half", b"\\ud83d")],
    "deep nesting": [annotations(deep="rocport"),
                     text(b'"ociVersion"', b'"x": ' + b"[" * 100 + b"]" * 100 + b', "ociVersion"')],
    "a build step": [ROOT, build_step],
}
# These have AMD nodes or ask for some, and must lose nothing.
HOLDERS = {
    "listed, root": [ROOT, LISTED],
    "listed, root with no capability": [ROOT, no_capabilities, LISTED],
    "listed, in the host's group": [MEMBER, LISTED],
    "listed, as the host's group": [user(7, RENDER_GID), LISTED],
    "listed, open to all": [devices(KFD, RENDER, mode=0o666)],
    "listed, every node": [MEMBER, devices(KFD, RENDER, SECOND, *OTHERS)],
    "render node alone": [MEMBER, devices(RENDER)],
    "render nodes of two vendors": [MEMBER, devices(RENDER, *OTHERS)],
    "renamed": [MEMBER, devices(KFD, RENDER, renamed={RENDER: "/dev/dri/renderD128"})],
    "swapped": [MEMBER, devices(KFD, RENDER, SECOND, renamed={RENDER: SECOND, SECOND: RENDER})],
    "renamed out of /dev": [MEMBER, devices(KFD, RENDER, renamed={RENDER: "/tmp/gpu"})],
    "kfd renamed": [MEMBER, devices(KFD, RENDER, renamed={KFD: "/dev/compute"})],
    "listed, with the host's /dev/dri": [MEMBER, LISTED, mounts(bind("/dev/dri", "/dev/dri"))],
    "listed, with the host's /dev": [MEMBER, LISTED, hosts_dev],
    "listed, with no /dev mount": [MEMBER, LISTED, no_dev_mount],
    "listed, kfd masked": [MEMBER, LISTED, mounts(bind("/dev/null", KFD))],
    "listed, a volume at /dev/rocport": [MEMBER, LISTED, mounts(bind("/srv/empty", "/dev/rocport"))],
    "listed, /etc/group masked": [MEMBER, LISTED, mounts(bind("/dev/null", "/etc/group"))],
    "listed, /etc/group loops": [MEMBER, LISTED, in_image("ln -sfn group.2 etc/group.2; ln -sf group.2 etc/group")],
    "listed, damaged loader cache": [MEMBER, LISTED, in_image("echo junk >etc/ld.so.cache")],
    "listed, read-only root": [ROOT, LISTED, read_only],
    "listed, user namespace": [ROOT, LISTED, user_namespace],
    "listed, a volume at /opt": [ROOT, LISTED, mounts(bind("/srv/empty", "/opt"))],
    "listed, odd keys": [MEMBER, LISTED, annotations(one="1", two="2"), text(b'"one"', b'"\\ufffd"'),
                         text(b'"two"', b'"\\ufffd"')],
    "listed, a key twice": [MEMBER, LISTED, annotations(one="1", two="2"), text(b'"two"', b'"one"')],
    "a request, /etc/group masked": [REQUEST, mounts(bind("/dev/null", "/etc/group"))],
    "a request, /etc/group a dead link": [REQUEST, in_image("ln -sf gone etc/group")],
    "a request, tmpfs at /etc": [REQUEST, mounts(tmpfs("/etc"), bind("/etc/passwd", "/etc/passwd"))],
    "a request, a volume at /etc/ld.so.conf.d": [ROOT, REQUEST, mounts(bind("/srv/empty", "/etc/ld.so.conf.d"))],
    "a request, privileged": [MEMBER, REQUEST, privileged],
    "a request, a build step": [ROOT, REQUEST, build_step],
    "a request, another vendor's too": [MEMBER, REQUEST, devices(*OTHERS)],
    "a request, a working folder": [REQUEST, process(cwd="/tmp")],
}


@pytest.fixture(scope="module")
def shared_host():
    with Host(machine=MACHINE) as host:
        rocm.install(host)
        host.sh("mkdir /srv/empty")
        yield host


def observe(host, changes, script, door, runtime):
    """The output, or None if the container does not run; and what the image holds afterwards."""
    root = f"/lab/images/{new_id()}"
    host.run("cp", "-a", rocm.slim_image(host), root)
    config = bundles.spec(root)
    for change in changes:
        change(config, host)
    paths = " ".join({KFD, RENDER, *OTHERS, *(node["path"] for node in config["linux"].get("devices", []))})
    config["process"]["args"] = ["sh", "-c", f"probe {paths} | busybox sort; echo ==; {script}"]
    edits = config.pop("edits", [])
    written = json.dumps(bundles.add_hook(config) if door == "hook" else config).encode()
    for old, new in edits:
        assert old in written
        written = written.replace(old, new)
    host.write(f"{root}.bundle/config.json", written)
    host.write(bundles.SETTINGS, f'runtime = "{runtime}"\n')
    done = host.run(SHIM if door == "shim" else runtime, "run", "--bundle", f"{root}.bundle", new_id(), check=False)
    assert "==" in done.stdout, f"{door}: {done.stderr}"
    host.run("rm", "-r", root, f"{root}.bundle")
    return done.stdout.split("==\n")


def host_state(host):
    return host.sh("stat -c '%n %u %g %a' /dev/kfd /dev/dri/*; ls /srv/empty; cat /proc/1/mountinfo").stdout


@pytest.mark.parametrize("runtime", ["runc", "crun"])
@pytest.mark.parametrize("shape", STRANGERS)
def test_a_container_that_has_nothing_to_do_with_rocport_sees_no_difference(shared_host, shape, runtime):
    plain, *others = (observe(shared_host, STRANGERS[shape], f"{COMMON}; {WHOLE}", door, runtime)
                      for door in ("none", "shim", "hook"))
    assert "/bin/busybox" in plain[1]
    assert others == [plain, plain]


@pytest.mark.parametrize("runtime", ["runc", "crun"])
@pytest.mark.parametrize("shape", HOLDERS)
def test_a_container_with_amd_nodes_loses_nothing(shared_host, shape, runtime):
    before = host_state(shared_host)
    plain_nodes, plain_rest = observe(shared_host, HOLDERS[shape], COMMON, "none", runtime)
    opened = {path for path, result in results(plain_nodes).items() if result == OPENS}
    assert opened or shape.startswith("a request") or "user namespace" in shape
    for door in "shim", "hook":
        nodes, rest = observe(shared_host, HOLDERS[shape], COMMON, door, runtime)
        assert rest == plain_rest
        assert {path for path, result in results(nodes).items() if result == OPENS} >= opened
        if shape.startswith("a request"):
            assert results(nodes)[KFD] == results(nodes)[RENDER] == OPENS
        if shape != "renamed":
            assert all(images.parse_probe(nodes)[path] == images.parse_probe(plain_nodes)[path] for path in OTHERS)
    assert host_state(shared_host) == before


@pytest.mark.parametrize("release, builder", [("debian13", "podman"), ("debian12", "podman"), ("debian13", "legacy"),
                                              ("debian12", "legacy"), ("debian12", "buildkit")])
def test_a_built_image_is_the_same(new_host, release, builder):
    host = new_host(release)
    rocm.install(host)
    listing = ("busybox find /opt /etc /usr /bin ! -name hosts -exec stat -c '%N %a %s' {} + | busybox sort;"
               "busybox md5sum /etc/ld.so.cache")

    def built(engine):
        host.write("/srv/b/Dockerfile", f"FROM {engine.image(rocm.slim_image(host))}\nENV AMD_VISIBLE_DEVICES=all\n"
                   "RUN ldconfig; probe >/tmp/nodes; cat /dev/rocport/report >/tmp/report; true\n"
                   "RUN mkdir -p /opt/rocm && echo mine >/opt/rocm/file\nENV AMD_VISIBLE_DEVICES=none\n")
        limits = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"] if builder == "podman" else []
        host.run(*engine.client, "build", "--no-cache", "--network=none", *limits, "--tag=built", "/srv/b",
                 env={"DOCKER_BUILDKIT": str(int(builder == "buildkit"))})
        return [engine("run", "--rm", "--network=none", "built", "sh", "-c", script).stdout
                for script in (listing, "cat /tmp/report")]

    engine = Podman(host, "runc") if builder == "podman" else Docker(host, {})
    plain, no_report = built(engine)
    if builder == "podman":
        host.run("rocport", "configure", "podman")
    else:
        engine.daemon.stop()
        host.run("rocport", "configure", "docker", "--default")
        engine = Docker(host, None)
    ours, report = built(engine)
    assert "/opt/rocm/file" in plain and ours == plain
    # Docker's BuildKit calls runc itself, whatever the default runtime is.
    assert no_report == "" and ("this is a build step" in report) == (builder != "buildkit")


def random_spec(generator):
    """Bytes that name no request and list no AMD node, though they come close, and need not be quite valid."""
    pick = generator.choice
    words = ["rocport", "kfd", "AMD_", "226", "renderD129", "/dev/dri", "ROCPORT_", "gpus", "all",
             "é", "\u2028", "\0", '"', "\\", "\ud83d", "\ufffd", " ", "=", "BYTE"]

    def noise():
        return "x" + "".join(generator.choices(words, k=generator.randrange(5)))

    def tree(depth):
        return pick([noise, generator.random, lambda: -2**63, lambda: None,
                     lambda: [tree(depth - 1) for _ in range(depth)],
                     lambda: {noise(): tree(depth - 1) for _ in range(depth)}])()

    config = bundles.spec(noise(), noise(), uid=pick([0, 5, 2**32 - 1]),
                          annotations={noise(): noise() for _ in range(4)},
                          env=[noise(), pick(["AMD_VISIBLE_DEVICES=" + pick(["", "none", "void"]), "AMD_LOG_LEVEL=1"]),
                               pick(["ROCPORT_ROCM=auto", "ROCPORT_ROCM=none", "ROCPORT_GROUP=video", noise()])])
    config["mounts"] += [bind(pick(["/dev/dri", "/dev", noise()]), pick(["/dev/dri", "/opt/rocm", noise()]))]
    others = [("c", 226, 128), ("c", 226, 0), ("b", 226, 129), ("c", 195, 0), ("c", 10, 229)]
    config["linux"]["devices"] = [{"path": pick([KFD, RENDER, noise()]), "type": kind, "major": major, "minor": minor}
                                  for kind, major, minor in generator.sample(others, 2)]
    config["linux"] |= {"cgroupsPath": pick(["/kubepods/pod1/a", noise()]), noise(): tree(3)}
    written = json.dumps(config, indent=pick([None, 1])).encode().replace(b"BYTE", pick([b"", b"\xff", b"\xc3"]))
    return pick([lambda: written, lambda: re.sub(b'"annotations": {', b'"annotations": {"a": "1", "a": "2",', written),
                 lambda: b'{"deep": ' + b"[" * 80 + b"]" * 80 + b"," + written[1:], lambda: written + b"\n"])()


@pytest.mark.parametrize("settings", ["", "[[broken"])
def test_a_spec_that_asks_for_nothing_is_never_changed_or_refused(new_host, settings):
    host = new_host(machine=MACHINE)
    host.sh("ln -s /bin/true /usr/local/sbin/runc")
    host.write(bundles.SETTINGS, settings)
    generator = random.Random(20260101)
    specs = [random_spec(generator) for _ in range(400)]
    for number, spec in enumerate(specs):
        host.write(f"/lab/specs/{number}/config.json", spec)
    # No process has that pid, so a hook that went on to the container would say so.
    failures = host.sh(f"""for bundle in /lab/specs/*; do
        {SHIM} create --bundle $bundle box || echo $bundle
        echo '{{"id": "box", "pid": 30000, "bundle": "'$bundle'"}}' | {HOOK} prestart 2>&1 |
            grep -v {bundles.SETTINGS} || true
    done""")
    assert failures.stdout + failures.stderr == ""
    assert [host.path(f"/lab/specs/{number}/config.json").read_bytes() for number in range(len(specs))] == specs
