"""Whether a container keeps its GPU when systemd or its engine writes the device rules again.

docs/reference/containers.md and `rocport doctor` name the cases that lose it, and have to change with these tables
and the one in tests/guests. runc writes the rules again only when a limit really changes, which needs a guest's
controllers.
"""

import pytest

from lab.systemd_host import SystemdHost
from lab.updates import OUTCOMES, Engine, set_engines_up


@pytest.fixture(scope="module")
def system():
    with SystemdHost() as host:
        host.write("/etc/containers/containers.conf", "[containers]\npids_limit = 0\ndefault_ulimits = []\n")
        set_engines_up(host, host)
        yield host


@pytest.mark.parametrize("engine, door", [("docker", "shim"), ("docker", "cdi"), ("podman", "shim"), ("podman", "cdi"),
                                          ("podman", "hook")])
def test_access_under_runc_survives_a_reload(system, engine, door):
    client = Engine(system, engine, door, "runc")
    with client.container() as container:
        assert client.access(container) == OUTCOMES["kept"]


@pytest.mark.parametrize("door", ["shim", "cdi", "hook"])
def test_any_podman_update_under_crun_loses_access(system, door):
    client = Engine(system, "podman", door, "crun")
    with client.container() as container:
        assert client.access(container) == OUTCOMES["kept"]
        client("update", "--restart=no", container)
        assert client.access(container) == OUTCOMES["lost"]


@pytest.mark.parametrize("door, runtime, outcome", [("cdi", "crun", "kept"), ("hook", "runc", "lost")])
def test_access_after_a_change_to_the_containers_unit(system, door, runtime, outcome):
    client = Engine(system, "podman", door, runtime)
    with client.container() as container:
        assert client.access(container) == OUTCOMES["kept"]
        system.run("systemctl", "set-property", "--runtime", f"libpod-{container}.scope", "CPUWeight=50")
        assert client.access(container) == OUTCOMES[outcome]
