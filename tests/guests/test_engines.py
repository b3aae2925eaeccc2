"""Docker and Podman where memory limits and the kernel's settings can really change."""

import pytest

from lab.guest import Guest
from lab.host import Host
from lab.images import IMAGE, results
from lab.machine import reference
from lab.updates import OUTCOMES, Engine, set_engines_up


@pytest.fixture(scope="module")
def guest():
    with Host() as host, Guest(host, reference()) as guest:
        set_engines_up(guest, host)
        yield guest


@pytest.mark.parametrize("engine, door, outcome", [
    ("docker", "shim", "kept"), ("docker", "cdi", "kept"),
    ("podman", "shim", "kept"), ("podman", "cdi", "kept"), ("podman", "hook", "lost")])
def test_access_under_runc_after_a_new_memory_limit(guest, engine, door, outcome):
    client = Engine(guest, engine, door, "runc")
    with client.container() as container:
        assert client.access(container) == OUTCOMES["kept"]
        client("update", "--memory=128m", "--memory-swap=128m", container)
        assert client.access(container) == OUTCOMES[outcome]


def test_the_hook_alone_extends_a_blinded_filter_and_refuses_a_hidden_one(guest):
    client = Engine(guest, "podman", "hook", "runc")

    def probe():
        return guest.run(*client.command, "run", "--rm", *client.run_options, IMAGE, "/bin/probe", check=False)

    try:
        guest.run("sysctl", "net.core.bpf_jit_harden=2")
        granted = probe()
        assert results(granted.stdout) == OUTCOMES["kept"], granted.stderr
        guest.run("sysctl", "kernel.kptr_restrict=2")
        refused = probe()
        assert refused.returncode != 0 and "hides the container's device filter" in refused.stderr
    finally:
        guest.run("sysctl", "net.core.bpf_jit_harden=0", "kernel.kptr_restrict=0")
