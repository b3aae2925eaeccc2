"""The example for Podman, unchanged, as the service that Podman's generator makes of it."""

from lab import examples, rocm
from lab.examples import OLLAMAS_HIP, USER, Got, example, owned
from lab.host import wait_for
from lab.images import opens, parse_probe
from lab.packaged_node import SPEC
from lab.systemd_host import SystemdHost
from lab.units import install_our_units

# A test host's cgroup has no controllers, and its network no firewall.
CONTAINERS_CONF = '[containers]\npids_limit = 0\ndefault_ulimits = []\n[network]\nfirewall_driver = "none"\n'


def test_it_starts_as_at_boot_with_no_spec_yet_and_keeps_its_gpus_through_a_reload():
    with SystemdHost() as host:
        rocm.install(host)
        install_our_units(host)
        host.write("/etc/containers/containers.conf", CONTAINERS_CONF)
        host.run("rocport", "configure", "podman")
        host.run("podman", "load", f"--input={examples.ollama(host, 'registry.example/ollama/ollama:rocm')}")
        host.write("/etc/containers/systemd/ollama.container", example("podman/ollama.container"))
        host.run("systemctl", "daemon-reload")
        assert host.read(SPEC) is None
        assert "ollama.service" in host.run("systemctl", "show", "--property=Wants", "multi-user.target").stdout
        host.run("systemctl", "start", "ollama")

        wait_for(lambda: host.run("podman", "exec", "ollama", "ollama", "list", check=False).returncode == 0, "Ollama")
        got = Got.read(host.run("podman", "logs", "ollama").stdout)
        assert (got.uid, got.nodes, got.lent) == (USER, owned(opens(128, 129)), [])
        assert f"the image's own ({OLLAMAS_HIP})" in got.report
        assert host.run("podman", "port", "ollama").stdout == "11434/tcp -> 127.0.0.1:11434\n"
        host.run("systemctl", "daemon-reload")
        assert parse_probe(host.run("podman", "exec", "ollama", "probe").stdout) == got.nodes
        host.run("systemctl", "stop", "ollama")
        assert host.path("/var/lib/containers/storage/volumes/ollama/_data/.ollama").is_dir()
