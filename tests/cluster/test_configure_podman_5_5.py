"""Podman 5.5, from conda-forge, reads CDI specs only from /etc/cdi unless it is told otherwise."""

from lab.conda import environment
from lab.engines import Podman
from lab.images import busybox, opens, results


def test_it_finds_our_spec_once_configured(new_host):
    host = new_host(binds={"/lab/podman": environment("podman", "podman=5.5.2")})
    podman = Podman(host)
    podman.client = ("/lab/podman/bin/podman", "--runtime=runc")
    assert "5.5.2" in podman("--version").stdout
    host.run("rocport", "cdi", "generate")
    # The package names its profile by the folder that it was installed in.
    request = ["--security-opt=seccomp=/lab/podman/share/containers/seccomp.json", "--user=65534",
               "--device=amd.com/gpu=1"]
    assert "unresolvable CDI devices" in podman.run(request, busybox(host), "probe", check=False).stderr
    host.run("rocport", "configure", "podman")
    assert results(podman.run(request, busybox(host), "probe").stdout) == opens(129)
