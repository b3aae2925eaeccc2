"""What `rocport configure docker` says to run, tried on real daemons."""

import json

import pytest

from lab.bundles import SETTINGS
from lab.engines import SHIM, Docker, Podman
from lab.host import wait_for
from lab.images import busybox, opens, results

USERS_FILE = "/home/ada/.config/docker/daemon.json"
AS_ADA = ("setpriv", "--reuid=ada", "--regid=ada", "--init-groups", "env", "HOME=/home/ada")


def default_runtime(docker):
    return docker("info", "--format={{.DefaultRuntime}}").stdout.strip()


@pytest.mark.parametrize("release, settings", [
    ("debian12", {}), ("debian13", {"features": {"cdi": True}}), ("testing", {})],
    ids=["before CDI", "CDI is on", "CDI by default"])
def test_a_reload_is_enough_unless_cdi_is_turned_on(new_host, release, settings):
    host = new_host(release)
    docker, image = Docker(host, settings), busybox(host)
    running = docker.start([], image)
    assert "run: systemctl reload docker\n" in host.sh("rocport configure docker --default").stdout
    host.sh("rocport cdi generate; kill -HUP $(cat /run/docker.pid)")
    wait_for(lambda: default_runtime(docker) == "rocport", "the reload")
    assert results(docker.run(["--user=65534", "--env=AMD_VISIBLE_DEVICES=1"], image, "probe").stdout) == opens(129)
    if release != "debian12":
        assert results(docker.run(["--user=65534", "--device=amd.com/gpu=1"], image, "probe").stdout) == opens(129)
    assert docker("exec", running, "echo", "alive").stdout == "alive\n"
    assert "run: systemctl restart docker\n" in host.sh("rocport configure docker --remove").stdout


def test_turning_cdi_on_needs_the_restart(host):
    docker = Docker(host, {})
    done = host.sh("rocport configure docker --default; rocport cdi generate; kill -HUP $(cat /run/docker.pid)")
    assert "run: systemctl restart docker\n" in done.stdout and "a restart stops" in done.stderr
    wait_for(lambda: default_runtime(docker) == "rocport", "the reload")
    assert docker.run(["--device=amd.com/gpu=1"], busybox(host), "true", check=False).returncode != 0


def test_another_engine_does_not_move_dockers_containers_to_crun(host):
    host.sh("rocport configure docker")
    docker = Docker(host, None)
    running = docker.start(["--runtime=rocport"], busybox(host))
    assert "the shim calls 'runc'" in host.sh("rocport configure podman").stderr
    assert docker("exec", running, "echo", "alive").stdout == "alive\n"


def test_docker_gets_runc_back_from_podmans_set_up_unless_crun_has_a_container(host):
    podman = Podman(host, "rocport")
    host.sh("rocport configure podman")
    running = podman.start(["--cgroups=disabled"], busybox(host))
    assert "the shim calls 'crun'" in host.sh("rocport configure docker").stderr
    assert podman("exec", running, "echo", "alive").stdout == "alive\n"
    podman("rm", "--force", running)
    host.sh("rocport configure docker --remove; rocport configure docker")
    assert host.sh(f"{SHIM} --version").stdout.startswith("runc")
    host.sh("rocport configure podman --remove; rocport configure docker --remove")
    assert host.read(SETTINGS) is None


def test_dockers_default_outranks_the_runtime_that_another_engine_merely_prefers(host):
    host.sh("rocport configure podman")
    assert host.sh(f"{SHIM} --version").stdout.startswith("crun")
    host.sh("rocport configure docker --default")
    assert host.sh(f"{SHIM} --version").stdout.startswith("runc")
    host.sh("rocport configure docker --remove; rocport configure podman --remove")
    assert host.read(SETTINGS) is None


def test_rootless_docker_gets_the_shim_as_its_default_with_no_help_from_root(host):
    host.sh("useradd --create-home ada")
    host.run(*AS_ADA, "install", "-D", "/dev/null", "/home/ada/.config/systemd/user/docker.service")
    done = host.run(*AS_ADA, "rocport", "configure", "docker", "--default")
    assert done.stdout == f"Created {USERS_FILE}\nTo apply it, run: systemctl --user restart docker\n"
    assert not host.path("/etc/rocport").exists()

    # RootlessKit's part: a user namespace, with a /run that the user may write, and a proxy for ports.
    host.sh("ln -s /bin/false /usr/bin/rootlesskit-docker-proxy")
    daemon = host.spawn(*AS_ADA, "XDG_RUNTIME_DIR=/tmp/ada", "ROOTLESSKIT_STATE_DIR=/tmp/ada", "unshare",
                        "--map-root-user", "--map-auto", "--mount", "--net", "sh", "-ec",
                        "mkdir /tmp/ada; mount -t tmpfs run /run; exec dockerd --rootless --storage-driver=vfs "
                        "--iptables=false --ip6tables=false --bridge=none")
    daemon.wait_for_log("API listen on")
    client = (*AS_ADA, "docker", "--host=unix:///tmp/ada/docker.sock")
    info = json.loads(host.run(*client, "info", "--format=json").stdout)
    assert "name=rootless" in info["SecurityOptions"]
    assert info["DefaultRuntime"] == "rocport" and info["Runtimes"]["rocport"]["path"] == SHIM
    host.sh(f"tar -C {busybox(host)} -cf /tmp/image.tar .; setfacl -m u:ada:rw /dev/kfd /dev/dri/renderD*")
    host.run(*client, "import", "/tmp/image.tar", "busybox")
    probe = host.run(*client, "run", "--network=none", "--env=AMD_VISIBLE_DEVICES=1", "busybox", "/bin/probe")
    assert results(probe.stdout) == opens(129)
    daemon.stop()

    assert "systemctl --user restart" in host.run(*AS_ADA, "rocport", "configure", "docker", "--remove").stdout
    assert host.read(USERS_FILE) is None


def test_a_users_own_default_runtime_needs_the_setting_from_root(host):
    host.sh("useradd --create-home ada")
    text = '{"default-runtime": "mine", "runtimes": {"mine": {"path": "/usr/bin/crun"}}}'
    host.write(USERS_FILE, text)
    host.sh("chown -R ada: /home/ada")
    command = (*AS_ADA, "rocport", "configure", "docker", "--default")
    assert "have root set runtime = '/usr/bin/crun'" in host.run(*command, check=False).stderr
    assert host.read(USERS_FILE) == text
    host.write(SETTINGS, 'runtime = "crun"\n')
    host.run(*command)
    assert json.loads(host.read(USERS_FILE))["default-runtime"] == "rocport"
