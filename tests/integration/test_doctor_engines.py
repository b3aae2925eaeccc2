"""The doctor's word on an engine, held against what that engine does."""

import json
import re

from lab import images
from lab.bundles import SETTINGS
from lab.doctor import findings, pretend, said
from lab.engines import SHIM, Docker, Podman
from lab.host import wait_for

COMPAT = "/usr/bin/amd-container-runtime"


def kubernetes_talk(host, *flags):
    return [each for each in findings(host, *flags)
            if each["check"] == "containerd" or re.search(r"kube|\bpods?\b|\bCRI\b", json.dumps(each), re.IGNORECASE)]


def test_a_docker_host_hears_nothing_of_kubernetes(host):
    host.sh("rm /usr/bin/podman")
    assert kubernetes_talk(host, "--run") == []
    # The plugin's unit has made the kubelet's folder on hosts that wanted only the agent.
    host.write("/usr/lib/systemd/system/rocport-plugin.service", "")
    host.path("/var/lib/kubelet/device-plugins").mkdir(parents=True)
    host.sh("rocport cdi generate; rocport configure docker")
    assert kubernetes_talk(host) == []
    assert [each for each in findings(host) if each["level"] in ("warning", "problem")] == []
    host.write("/var/lib/kubelet/device-plugins/kubelet.sock", "")
    assert "pods start without their GPU" in said(host, "containerd", "problem")
    host.write("/etc/containerd/config.toml", 'disabled_plugins = ["cri"]')
    assert kubernetes_talk(host) != []
    host.sh("rm -r /var/lib/kubelet")
    assert kubernetes_talk(host) == []


def test_on_a_dra_node_it_says_who_is_in_charge_of_the_gpus(host):
    host.write("/var/lib/kubelet/device-plugins/kubelet.sock", "")
    host.path("/var/lib/kubelet/plugins_registry").mkdir()
    assert said(host, "dra", "ok", "note", "warning", "problem") == ""
    host.write(SETTINGS, 'kubernetes = "dra"\n')
    assert "systemctl enable --now rocport-dra" in said(host, "dra", "problem")
    assert "only root" in said(host, "dra", "note", user=["setpriv", "--reuid=65534"])

    # As the chart's plugin, it has settings of its own.
    apart = host.spawn("unshare", "--mount", "sh", "-c", "mount -t tmpfs none /etc/rocport; exec rocport-plugin")
    wait_for(lambda: "a device plugin offers" in said(host, "dra", "problem"), "the plugin to be named")
    apart.stop()
    host.spawn("rocport-plugin")
    host.spawn("rocport-dra")
    wait_for(lambda: "the device plugin stands by" in said(host, "dra", "ok"), "the driver to be named")

    pretend(host, "containerd", "1.6.20")
    too_old = said(host, "containerd", "problem")
    assert "pods with claims" in too_old and "--handover" not in too_old


def test_cdi_is_no_door_without_a_spec(host):
    host.run("rocport", "configure", "docker")
    assert "there is no spec" in said(host, "cdi", "warning")
    assert [each for each in findings(host) if each["level"] == "ok" and "CDI" in each["message"]] == []
    host.run("rocport", "cdi", "generate")
    assert "is set up for CDI, the shim" in said(host, "docker", "ok")


def test_a_docker_with_no_cdi_needs_no_spec_but_needs_variables(host):
    host.sh("rm /usr/bin/podman; rocport configure docker")
    pretend(host, "dockerd", "20.10.24")
    assert [each for each in findings(host) if each["level"] in ("warning", "problem")] == []
    host.write(SETTINGS, "accept_variables = false\n")
    assert "containers start with none" in said(host, "docker", "warning") and said(host, "docker", "ok") == ""


def test_the_gpus_flag_is_ok_exactly_when_it_gives_a_gpu(new_host):
    host = new_host("testing")
    host.run("ln", "-s", SHIM, COMPAT)

    def verdicts(docker):
        seen = docker.run(["--gpus=all"], images.busybox(host), "ls", "/dev").stdout.split()
        return "kfd" in seen, [each["level"] for each in findings(host) if each["check"] == "gpus-flag"]

    def trial():
        return [each["message"] for each in findings(host, "--run") if "through --gpus" in each["message"]]

    docker = Docker(host)
    assert verdicts(docker) == (False, ["warning"])
    host.run("rocport", "configure", "docker", "--default")
    assert ["ENOENT" in each for each in trial()] == [True]
    docker.daemon.stop()
    # As AMD's toolkit leaves it.
    docker = Docker(host, {"runtimes": {"amd": {"path": "amd-container-runtime"}}, "default-runtime": "amd"})
    assert verdicts(docker) == (True, ["ok"])
    host.write(SETTINGS, '[[pool]]\ngpus = "all"\nexclusive = true\n')
    docker.start(["--gpus=1"], images.busybox(host))
    assert ["/dev/kfd, /dev/dri/renderD129 as nobody gave ENXIO" in each for each in trial()] == [True]
    host.write(SETTINGS, "accept_variables = false\n")
    assert verdicts(docker) == (True, ["ok"])


def test_the_gpus_flag_follows_dockers_version(host):
    assert "from Docker 28.3" in said(host, "gpus-flag", "note")
    pretend(host, "dockerd", "28.5.1")
    assert "rocport-amd-compat" in said(host, "gpus-flag", "note")
    pretend(host, "dockerd", "29.3.0")
    assert "finds no CDI spec" in said(host, "gpus-flag", "warning")
    host.run("rocport", "cdi", "generate")
    assert "uses the CDI spec" in said(host, "gpus-flag", "ok")
    host.run("ln", "-s", SHIM, COMPAT)
    assert "no GPU and no error if the CDI spec lacks a name" in said(host, "gpus-flag", "warning")
    host.run("rocport", "configure", "docker", "--default")
    assert "uses the CDI spec" in said(host, "gpus-flag", "ok")


def test_an_old_docker_restarts_only_the_containers_of_the_shim(host):
    host.run("rocport", "cdi", "generate")
    docker = Docker(host)
    by_cdi, by_shim = (docker.start(["--restart=always", *options], images.busybox(host)) for options in (
        ["--device=amd.com/gpu=0"], ["--runtime=rocport", "--env=AMD_VISIBLE_DEVICES=all"]))
    docker.daemon.stop()
    docker = Docker(host)
    assert docker("ps", "--quiet", "--no-trunc").stdout.split() == [by_shim]
    assert re.search(f"{by_cdi}.*could not select device driver", docker.daemon.log())
    assert re.search("`--restart`.* stays down -> .*--runtime rocport", said(host, "docker", "note"))
    pretend(host, "dockerd", "28.2.0")
    assert "--restart" not in said(host, "docker", "note")


def test_podmans_that_miss_the_specs_folder_are_found(host):
    host.run("rocport", "cdi", "generate")
    podman = Podman(host)
    host.write("/srv/build/Containerfile", f"FROM {podman.image(images.busybox(host))}\nRUN ls /dev/kfd\n")

    def build():
        return podman("build", "--network=none", "--pull=never", "--device=amd.com/gpu=0", "/srv/build", check=False)

    assert "unresolvable CDI devices" in build().stderr and "`podman build" in said(host, "cdi", "note")
    mended = host.write("/etc/containers/containers.conf.d/50-cdi.conf",
                        '[engine]\ncdi_spec_dirs = ["/etc/cdi", "/var/run/cdi"]\n')
    assert "unresolvable" not in build().stderr and said(host, "cdi", "note", "warning") == ""
    pretend(host, "podman", "5.5.2")
    assert "set up for CDI" in said(host, "podman", "ok")
    mended.unlink()
    assert "podman 5.5.2 reads specs only from /etc/cdi" in said(host, "cdi", "warning")
    assert said(host, "podman", "ok") == ""
    pretend(host, "podman", "5.6.0")
    assert said(host, "cdi", "note", "warning") == ""


def test_in_a_pod_the_images_files_are_not_taken_for_the_hosts(host):
    """A root with what the chart's pod has: our programs, the host's processes, nodes and spec, and no engine."""
    hook = "/var/lib/rocport-hook/rocport-hook"
    host.write(hook, "")
    host.spawn("rocport-agent", f"--hook-path={hook}")
    wait_for(lambda: hook in (host.read("/run/cdi/rocport.json") or ""), "the spec")
    host.sh("for each in usr/lib usr/lib64 usr/local lab sys dev proc run var/lib/rocport-hook; do"
            " mkdir -p /tmp/pod/$each; mount --rbind /$each /tmp/pod/$each; done; cd /tmp/pod;"
            "ln -s usr/lib usr/lib64 .; ln -s ../run var/run")
    found = findings(host, "--run", user=["chroot", "/tmp/pod"])
    assert [(each["check"], each["level"]) for each in found if each["level"] != "ok"] == [
        ("place", "note"), ("run", "note")]
    assert {"driver", "nodes", "cdi"} <= {each["check"] for each in found}
