"""No start hangs, goes astray or ignores a request in silence."""

import json
import os

import pytest

from lab import bundles, images
from lab.bundles import SETTINGS
from lab.doors import Door, Way
from lab.engines import SHIM, Docker, new_id
from lab.holders import Holders, holders
from lab.host import wait_for
from lab.images import opens, results
from lab.machine import TOPOLOGY, no_driver

DOORS = pytest.mark.parametrize("door", ["shim", "hook"])
EXCLUSIVE = '[[pool]]\ngpus = "all"\nexclusive = true\n'
POD = "/srv/pods/0f8fad5b-d9cb-469f-a165-70867728950e"
NODES = f"/sys/{TOPOLOGY}/nodes"


def asking(host, gpus, *command):
    return bundles.spec(images.busybox(host), *command, annotations={"rocport.gpus": gpus})


@DOORS
@pytest.mark.parametrize("more, settings, note", [
    ({"annotations": {"rocport.gpu": "0"}}, "",
     "'rocport.gpu' is ignored: there is no such request; did you mean rocport.gpus?"),
    ({"annotations": {"rocport.\nROCm: x": "0"}}, "", r"'rocport.\x0aROCm: x' is ignored"),
    ({"env": ["AMD_VISIBLE_DEVICES=0"]}, "accept_variables = false", "accept_variables = false"),
    ({"env": ["AMD_VISIBLE_DEVICES=0"], "annotations": {"io.kubernetes.pod.uid": "any"}}, "",
     "only through amd.com/gpu"),
], ids=["misspelt", "forged line", "variables off", "pod"])
def test_a_request_that_does_not_count_is_logged_and_reported(host, system_log, door, more, settings, note):
    host.write(SETTINGS, settings)
    config = bundles.spec(images.busybox(host), "sh", "-c", "probe; cat /dev/rocport/report", **more)
    done = bundles.run(host, config, door)
    gpus, said = done.stdout.splitlines()
    assert gpus == "GPU: none" and note in said and done.stderr == ""
    assert system_log().count(note) == 1


def test_a_volume_named_like_a_pods_makes_no_pod(host):
    host.write(SETTINGS, EXCLUSIVE)
    host.sh(f"mkdir -p {POD}/data; touch {POD}/hosts {POD}/etc-hosts")
    docker, image = Docker(host), images.busybox(host)
    holder = docker.start(["--runtime=rocport", "--env=AMD_VISIBLE_DEVICES=0", f"--volume={POD}/data:/data"], image)
    assert holders(host) == {0: [holder]}
    for file in "hosts", "etc-hosts":
        options = ["--runtime=rocport", "--device=/dev/kfd", "--device=/dev/dri/renderD128",
                   f"--volume={POD}/{file}:/etc/hosts"]
        assert "is exclusive" in docker.run(options, image, "true", check=False).stderr


@DOORS
def test_wsl_starts_untouched(host, system_log, door):
    host.set_machine(no_driver())
    host.sh("mknod /dev/dxg c 10 127")
    config = bundles.spec(images.busybox(host), "ls", "/dev", env=["AMD_VISIBLE_DEVICES=all"])
    assert "pass --device /dev/dxg" in bundles.run(host, config, door, check=False).stderr
    config["linux"]["devices"] = [{"path": "/dev/dxg", "type": "c", "major": 10, "minor": 127}]
    listing = bundles.run(host, config, door).stdout.split()
    assert "dxg" in listing and "rocport" not in listing and "WSL's /dev/dxg" in system_log()


@pytest.mark.parametrize("way", [Way("debian13", 2, "podman", "runc", "shim"),
                                 Way("debian13", 2, "podman", "crun", "hook")], ids=str)
def test_a_container_whose_keys_differ_only_in_stray_bytes_starts(host, way):
    engine = Door(host, way).engine
    keys = [os.fsdecode(b"--annotation=k\xff=1"), os.fsdecode(b"--annotation=k\xfe=2")]
    for request, nodes in ([], {}), (["--env=AMD_VISIBLE_DEVICES=0"], opens(128)):
        done = engine.run([*keys, *request], images.busybox(host), "probe", check=False)
        assert (done.returncode, results(done.stdout)) == (0, nodes), done.stderr


@pytest.mark.parametrize("broken", [b'runtime = "crun\n', 'runtime = "crun"\n'.encode("utf-16"), b'runtme = "crun"\n',
                                    b"\0" * (2 << 20)], ids=["quote", "UTF-16", "key", "huge"])
def test_broken_settings_keep_the_runtime_last_read(host, system_log, broken):
    host.write(SETTINGS, f'runtime = "crun"\n{EXCLUSIVE}')
    Holders(host).start("held")
    host.write(SETTINGS, broken)
    done = host.run(SHIM, "--log", "/tmp/log", "exec", "held", "true")
    assert done.stderr == ""
    for log in system_log(), host.read("/tmp/log"):
        assert "crun, the runtime last read, because the settings are broken" in log
    # So do the pools, for a container that made no request and so is not refused for the file.
    for minor, started in (129, True), (128, False):
        config = bundles.add_nodes(bundles.spec(images.busybox(host)), host, *opens(minor))
        done = bundles.run(host, config, check=False)
        assert results(done.stdout) == opens(minor) if started else "is exclusive" in done.stderr
    assert "config.toml" in bundles.run(host, asking(host, "1"), check=False).stderr
    host.path(SETTINGS).unlink()
    assert host.run(SHIM, "--version").stdout.startswith("runc")
    host.write(SETTINGS, broken)
    assert host.run(SHIM, "--version").stdout.startswith("runc")


def test_a_stopped_holder_of_the_lock_is_named(host):
    host.write(SETTINGS, EXCLUSIVE)
    host.sh("mkdir /run/rocport")
    host.spawn("sh", "-c", "flock --no-fork /run/rocport/holdings.lock sleep 600 & wait")
    pid = wait_for(lambda: host.run("pgrep", "-x", "sleep", check=False).stdout.strip(), "the lock")
    host.run("kill", "-STOP", pid)
    waiting = [host.spawn(SHIM, "run", "--bundle", bundles.write(host, asking(host, gpus)), new_id())
               for gpus in ("0", "any:1")]
    for start in waiting:
        assert start.wait() != 0 and f"still locked after 10 s, by process {pid} (sleep, stopped)" in start.log()
    host.run("kill", "-KILL", pid)
    assert results(bundles.run(host, asking(host, "0")).stdout) == opens(128)


def test_a_bundle_that_is_used_again_gets_its_present_request(host):
    original = asking(host, "any:1", "sleep", "600")
    del original["linux"]["cgroupsPath"]
    folder = bundles.write(host, original)
    names = [new_id(), new_id()]
    for name in names:
        host.run(SHIM, "run", "--detach", "--bundle", folder, name)
    assert holders(host) == {0: names[:1], 1: names[1:]}
    assert [results(host.run("runc", "exec", name, "probe").stdout) for name in names] == [opens(128), opens(129)]
    without_shim = host.run("runc", "run", "--bundle", folder, new_id(), check=False)
    assert f"was resolved for container '{names[1]}'" in without_shim.stderr
    for gpus, nodes in ("0", opens(128)), ("1", opens(129)), ("none", {}):
        config = json.loads(host.read(f"{folder}/config.json"))
        config["annotations"]["rocport.gpus"], config["process"]["args"] = gpus, ["probe"]
        host.write(f"{folder}/config.json", json.dumps(config))
        assert results(host.run(SHIM, "run", "--bundle", folder, new_id()).stdout) == nodes
    left = json.loads(host.read(f"{folder}/config.json"))
    assert left["linux"] == original["linux"] | {"devices": []} and left["hooks"] == {"createRuntime": []}


@pytest.mark.parametrize("set_up", [
    f"cp {SHIM} /usr/local/sbin/runc; rm -f /usr/sbin/runc; cp {SHIM} /usr/sbin/runc",
    f"printf '#!/bin/sh\\nexec {SHIM} \"$@\"\\n' >/usr/local/sbin/runc",
    f"printf '#!/bin/sh\\n{SHIM} \"$@\"\\nexit\\n' >/usr/local/sbin/runc",
], ids=["two copies", "a wrapper", "a wrapper that forks"])
def test_a_runtime_that_leads_back_to_the_shim_is_refused(host, set_up):
    host.sh(f"{set_up}; chmod +x /usr/local/sbin/runc")
    done = host.run(SHIM, "state", "box", check=False, timeout=20)
    assert done.returncode == 1 and "in an endless loop" in done.stderr


HALF_MADE = f"sed -i -E 's/^(location_id|drm_render_minor) .*/\\1 0/' {NODES}/2/properties"


def test_the_cdi_spec_has_no_index_while_a_gpu_is_half_made(host):
    def names():
        spec = json.loads(host.run("rocport", "cdi", "generate", "--output=-").stdout)
        return [device["name"] for device in spec["devices"]]

    host.sh(f"cp -a {NODES}/2 /tmp/whole; {HALF_MADE}")
    assert names() == ["pci-0000-da-00.0", "all"]
    # With every card of the bus accounted for, a node too many can be no GPU's.
    host.sh(f"mv {NODES}/2 {NODES}/4; mv /tmp/whole {NODES}/2")
    assert names() == ["0", "pci-0000-3d-00.0", "1", "pci-0000-da-00.0", "GPU-0123456789abcdef",
                       "GPU-9a1b2c3d4e5f6071", "all"]


@DOORS
@pytest.mark.parametrize("fault, cause", [
    (HALF_MADE, "KFD node 2 has no address yet"), (f"rm -r {NODES}/2", "some of KFD's nodes are missing"),
    (f"rm -r {NODES}/*", "some of KFD's nodes are missing"), (f"rm {NODES}/2/properties", "nodes/2/properties"),
], ids=["half made", "a gap", "no nodes", "no properties"])
def test_a_scan_that_races_with_the_driver_waits_and_never_grants_another_gpu(host, door, fault, cause):
    host.sh(f"cp -a {NODES} {NODES}.whole; {fault}")
    refused = bundles.run(host, asking(host, "0"), door, check=False)
    assert refused.returncode != 0 and cause in refused.stderr
    # The driver finishes while the program takes its first pause.
    trace = ("strace", "-fo/tmp/trace", "-eclock_nanosleep", "-einject=clock_nanosleep:signal=STOP:when=1")
    config = asking(host, "0") if door == "shim" else bundles.wrap_hook(asking(host, "0"), *trace)
    runtime = (*trace, SHIM) if door == "shim" else ("runc",)
    start = host.spawn(*runtime, "run", "--bundle", bundles.write(host, config), new_id())
    wait_for(lambda: "stopped by SIGSTOP" in (host.read("/tmp/trace") or ""), "the pause")
    host.sh(f"rm -r {NODES}; mv {NODES}.whole {NODES}")
    host.run("kill", "-CONT", *host.run("pgrep", "-x", "rocport-runtime|rocport-hook").stdout.split())
    assert start.wait() == 0 and results(start.log()) == opens(128)
