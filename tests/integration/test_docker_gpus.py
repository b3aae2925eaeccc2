"""`--gpus`, Compose and buildx, on a Docker that hands `--gpus` to a program named amd-container-runtime."""

import contextlib
import json

import pytest

from lab import images, rocm
from lab.bundles import SETTINGS
from lab.engines import SHIM, Docker, new_id
from lab.host import Host
from lab.images import opens, results

REPORT = ("cat", "/dev/rocport/report")


@contextlib.contextmanager
def configured_docker(*flags):
    with Host("testing") as host:
        rocm.lay_out(host.path("/opt/rocm"))
        host.run("ln", "-s", SHIM, "/usr/bin/amd-container-runtime")
        host.run("rocport", "cdi", "generate")
        host.run("rocport", "configure", "docker", *flags)
        yield Docker(host, None)


@pytest.fixture(scope="module")
def docker():
    """With the shim as its default runtime."""
    with configured_docker("--default") as engine:
        yield engine


def run(docker, *options, command=("probe",), check=True):
    return docker.run(["--user=65534", *options], images.busybox(docker.host), *command, check=check)


def compose(docker, service, check=True):
    """Runs the probe as the one service of a project."""
    image, file = docker.image(images.busybox(docker.host)), f"/srv/{new_id()}/compose.yaml"
    docker.host.write(file, json.dumps({"services": {"job": {
        "image": image, "command": ["probe"], "user": "65534", "network_mode": "none", **service}}}))
    return docker("compose", f"--file={file}", "run", "--rm", "--no-TTY", "job", check=check)


def reserving(*devices):
    return {"deploy": {"resources": {"reservations": {
        "devices": [{"capabilities": ["gpu"], **device} for device in devices]}}}}


def image_for_rocm(docker):
    """The tree is Debian 13's, and this host lacks what it needs."""
    return rocm.slim_image(docker.host, "slim", "debian13", "libelf.so.1", "libdrm.so.2", "libdrm_amdgpu.so.1",
                           "libnuma.so.1", "libstdc++.so.6", "libgcc_s.so.1", "libz.so.1", "libzstd.so.1")


def build(docker, steps):
    """Builds the image `built` with BuildKit, from one that has glibc and asks for every GPU."""
    base = docker.image(image_for_rocm(docker))
    docker.host.write("/srv/build/Dockerfile", f"FROM {base}\nENV AMD_VISIBLE_DEVICES=all\n{steps}\n")
    docker("buildx", "build", "--no-cache", "--network=none", "--tag=built", "/srv/build")


def in_built(docker, script):
    return docker("run", "--rm", "--network=none", "--runtime=runc", "built", "sh", "-c", script).stdout


@pytest.mark.parametrize("options, minors", [
    ("--gpus=all", (128, 129)), ("--gpus=1", (128,)), ("--gpus=device=1", (129,)), ('--gpus="device=0,1"', (128, 129)),
    ("--gpus=device=GPU-0123456789abcdef", (129,)), ("--gpus=device=0 --gpus=device=1", (128, 129)),
    ("--gpus=device=1 --env=AMD_VISIBLE_DEVICES=all", (129,)), ("--gpus=all --annotation=rocport.gpus=0", (128,))])
def test_gpus_gives_exactly_what_it_names(docker, options, minors):
    assert results(run(docker, *options.split()).stdout) == opens(*minors)


@pytest.mark.parametrize("options, cause", [("--gpus=3", "'2' matches no GPU"),
                                            ("--gpus=device=7 --gpus=device=0", "'7' matches no GPU")])
def test_gpus_that_the_host_lacks_stop_the_container(docker, options, cause):
    refused = run(docker, *options.split(), check=False)
    assert refused.returncode == 125 and cause in refused.stderr


def test_gpus_counts_where_variables_do_not(docker):
    docker.host.write(SETTINGS, "accept_variables = false")
    try:
        assert run(docker, "--env=AMD_VISIBLE_DEVICES=all").stdout == ""
        report = run(docker, "--env=AMD_VISIBLE_DEVICES=all", "--gpus=device=1", command=REPORT).stdout
        assert report.startswith("GPU: 1 ") and "ignored" not in report
    finally:
        docker.host.path(SETTINGS).unlink()


def test_gpus_is_booked_and_lends_rocm(docker):
    image = image_for_rocm(docker)
    container = docker.start(["--gpus=device=1", "--name=trainer", "--user=65534", "--volume=/sys:/sys:ro"], image)
    assert rocm.listed_gpus(docker("exec", container, *rocm.ROCMINFO).stdout) == ["GPU-0123456789abcdef"]
    assert "trainer" in docker.host.run("rocport", "list").stdout
    docker("rm", "--force", container)


@pytest.mark.parametrize("service, minors", [
    ({"gpus": "all"}, (128, 129)), (reserving({"count": 1}), (128,)),
    (reserving({"driver": "amd", "device_ids": ["1"]}), (129,)),
    (reserving({"driver": "amd", "device_ids": ["0"]}, {"driver": "amd", "device_ids": ["1"]}), (128, 129)),
    (reserving({"driver": "cdi", "device_ids": ["amd.com/gpu=1"]}), (129,)),
    ({"devices": ["amd.com/gpu=pci-0000-3d-00.0"]}, (128,)),
    ({"runtime": "rocport", "annotations": {"rocport.gpus": "1"}}, (129,)),
], ids=["gpus", "no driver", "amd", "two entries", "cdi", "devices", "annotation"])
def test_each_form_of_compose(docker, service, minors):
    assert results(compose(docker, service).stdout) == opens(*minors)


@pytest.mark.parametrize("device, cause", [
    ({"driver": "amdgpu"}, "could not select device driver"), ({"driver": "nvidia"}, "could not select device driver"),
    ({"capabilities": ["gpu", "compute"]}, "could not select device driver"), ({"count": 3}, "'2' matches no GPU"),
    ({"driver": "cdi", "device_ids": ["amd.com/gpu=7"]}, "unresolvable CDI devices"),
], ids=["amdgpu", "nvidia", "compute", "too many", "unknown name"])
def test_a_service_that_cannot_be_served_does_not_start(docker, device, cause):
    refused = compose(docker, reserving(device), check=False)
    assert refused.returncode != 0 and cause in refused.stderr


def test_buildx_passes_the_default_runtime_by_and_knows_the_cdi_names(docker):
    build(docker, "RUN probe >/tmp/nodes")
    assert in_built(docker, "cat /tmp/nodes") == ""
    assert results(docker("run", "--rm", "--network=none", "built", "probe").stdout) == opens(128, 129)
    assert "amd.com/gpu=pci-0000-3d-00.0" in docker("buildx", "inspect").stdout


def test_where_runc_is_the_default_gpus_needs_the_shim_by_name():
    with configured_docker() as docker:
        assert results(run(docker, "--gpus=all", "--runtime=rocport").stdout) == opens(128, 129)
        assert results(compose(docker, {"gpus": "all", "runtime": "rocport"}).stdout) == opens(128, 129)
        assert results(compose(docker, {"devices": ["amd.com/gpu=1"]}).stdout) == opens(129)
        # Docker only sets the variable, and nothing of rocport's runs. The manual warns of this.
        assert run(docker, "--gpus=all", command=("sh", "-c", "probe; echo $AMD_VISIBLE_DEVICES")).stdout == "all\n"

        steps = "RUN ldconfig; probe >/tmp/nodes; cat /dev/rocport/report >/tmp/report; true"
        listing = "busybox find /opt /etc /usr /bin -exec stat -c '%N %a' {} + | busybox sort; cat /etc/ld.so.cache"
        build(docker, steps)
        plain = in_built(docker, listing)
        assert in_built(docker, "cat /tmp/nodes /tmp/report") == ""

        # No Dockerfile that Docker reads by itself can ask for a CDI device, so the shim brings the hook into a step.
        docker.daemon.stop()
        docker = Docker(docker.host, None, env={"DOCKER_BUILDKIT_RUNC_COMMAND": SHIM})
        build(docker, steps)
        assert results(in_built(docker, "cat /tmp/nodes")) == opens(128, 129)
        assert "this is a build step" in in_built(docker, "cat /tmp/report") and in_built(docker, listing) == plain
