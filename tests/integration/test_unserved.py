"""Where rocport cannot give a GPU, the refusal names the cause: sandboxes, checkpoints, old kernels, the wrong name."""

import json

import pytest

from lab import bundles, images
from lab.engines import HOOK, SHIM, Containerd, new_id
from lab.extras import add_gvisor_and_criu
from lab.host import BIN

NO_RESTORE = "restored from a checkpoint; start it anew"
OLD_KERNEL = "rocport needs Linux 5.10 or later"


def asking(host, *command):
    return bundles.spec(images.busybox(host), *command, annotations={"rocport.gpus": "0"})


def test_gvisor_is_refused_a_gpu_and_runs_other_containers(host):
    add_gvisor_and_criu(host)
    host.write("/usr/bin/sandbox", '#!/bin/sh\nexec runsc --network=none --ignore-cgroups "$@"\n', 0o755)
    for door in "hook", "shim":
        refused = bundles.run(host, asking(host), door, "sandbox", check=False)
        assert refused.returncode != 0 and "gVisor gives the container a kernel of its own" in refused.stderr
        assert bundles.run(host, bundles.spec(images.busybox(host), "echo", "up"), door, "sandbox").stdout == "up\n"


def test_kata_is_pointed_to_vfio(host):
    # Kata needs KVM. A shell under its name calls the hook as it does, with a process of the host's.
    state = json.dumps({"id": "box", "pid": 1, "bundle": bundles.write(host, asking(host))})
    host.run("ln", "-s", "/bin/sh", "/usr/bin/containerd-shim-kata-v2")
    refused = host.run("containerd-shim-kata-v2", "-c", f"{HOOK} prestart; exit $?", stdin=state, check=False)
    assert refused.returncode == 1 and "`rocport vfio`" in refused.stderr


@pytest.mark.parametrize("door", ["shim", "hook"])
def test_a_container_that_asks_is_not_restored_and_others_are(host, system_log, door):
    add_gvisor_and_criu(host)
    runtime = SHIM if door == "shim" else "runc"

    def detached(arguments):
        # CRIU can save a pipe to the outside, and no file there.
        return host.run("bash", "-c", f": | {runtime} {arguments} > >(cat) 2>&1", check=False).returncode

    def restored(config):
        """From a new bundle, as engines make one."""
        name = new_id()
        # CRIU needs CAP_SYS_RESOURCE for another user's process, and not every machine grants that.
        config["process"]["user"] = {"uid": 0, "gid": 0}
        config = bundles.add_hook(config) if door == "hook" else config
        first, second = bundles.write(host, config), bundles.write(host, config)
        checkpoint = f"--image-path=/tmp/{name} --work-path=/tmp/{name}"
        assert detached(f"run -d -b {first} {name}") == 0
        host.sh(f"{runtime} checkpoint {checkpoint} {name} || {{ grep Error /tmp/{name}/dump.log; exit 1; }}")
        status = detached(f"--log=/tmp/{name}.log restore {checkpoint} -d -b {second} {name}")
        return status, host.read(f"/tmp/{name}.log")

    status, log = restored(asking(host, "sleep", "600"))
    assert status != 0 and NO_RESTORE in log
    idle = bundles.spec(images.busybox(host), "sleep", "600")
    assert restored(idle)[0] == 0
    system_log()
    assert restored(bundles.add_nodes(idle, host, "/dev/kfd", "/dev/dri/renderD128"))[0] == 0
    assert "left as the engine made it" in system_log()


def test_an_engine_that_calls_rocport_itself_is_told_the_shims_name(host):
    # As nerdctl does for `--runtime rocport`.
    refused = Containerd(host).run([f"--runc-binary={BIN}/rocport"], images.busybox(host), "true", check=False)
    assert refused.returncode != 0 and "give the engine rocport-runtime instead" in refused.stderr


@pytest.mark.parametrize("fault", ["pidfd_open:error=ENOSYS", "getrandom:error=EINVAL"])
def test_an_old_kernel_is_named_and_stops_only_those_who_ask(host, fault):
    def run(config):
        if fault.startswith("pidfd"):
            return bundles.run(host, bundles.wrap_hook(config, "strace", "-o/tmp/trace", f"-einject={fault}"), "none",
                               check=False)
        host.write(bundles.SETTINGS, 'runtime = "/bin/true"')
        return host.run("strace", "-o/tmp/trace", f"-einject={fault}", SHIM, "create", "-b",
                        bundles.write(host, config), "box", check=False)

    refused = run(asking(host))
    assert refused.returncode != 0 and OLD_KERNEL in refused.stderr
    assert run(bundles.add_nodes(bundles.spec(images.busybox(host)), host, "/dev/dri/renderD128")).returncode == 0
