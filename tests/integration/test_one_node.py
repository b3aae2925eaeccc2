"""Plugin, agent, commands and container starts see one node, and write one CDI spec."""

import contextlib
import dataclasses
import json
import signal
import subprocess

import pytest

from lab import bundles, images
from lab.agent import Agent
from lab.bundles import SETTINGS
from lab.holders import Holders
from lab.host import BIN, BUILD, REPOSITORY, wait_for
from lab.images import opens, results
from lab.machine import GIB, TOPOLOGY, Card, Machine
from lab.plugin_node import SPEC, Node

FEATURES = "/run/features"
MODE = "amd.com/gpu.compute-memory-partition"
ADDRESSES = ["0000:10:00.0", "0000:20:00.0", "0000:30:00.0"]
A, B, C = NAMES = [f"pci-{address.replace(':', '-')}" for address in ADDRESSES]
POOLS = '[[pool]]\ngpus = "0"\nexclusive = true\n[[pool]]\ngpus = "1"\nshare = "memory"\n'


def cards():
    return [Card(address, 0, 1, 8 * GIB, 90402, 0x74A1) for address in ADDRESSES]


class Daemons(Node):
    def start_both(self, plugin=(), agent=()):
        self.start_kubelet()
        self.start_plugin(*plugin)
        self.agent = Agent(self.host, f"--feature-file={FEATURES}", *agent)

    def stop_both(self):
        assert self.daemon.stop() == 0 and self.agent.daemon.stop() == 0

    def offered(self):
        """{GPU: "whole", or its GiB} of the healthy ones."""
        found = {}
        for plugin in {each.resource: each for each in self.kubelet.registrations}.values():
            for device in plugin.healthy():
                name = device.split("_gib")[0] if "_gib" in device else NAMES[ADDRESSES.index(device)]
                found[name] = found.get(name, 0) + 1 if "_gib" in device else "whole"
        return found

    def measured(self):
        metrics = self.agent.scrape()
        return {name: "whole" if each.labels["pool"] == "whole" else
                metrics.value("gpu_memory_bookable_bytes", gpu=name) / GIB
                for each in metrics.select("gpu_info")
                if metrics.value("gpu_healthy", gpu=(name := each.labels["gpu"]))}

    def agree_on(self, wanted):
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: self.offered() == self.measured() == wanted, "agreement")
        assert self.offered() == self.measured() == wanted

    def hook(self):
        return json.loads(self.host.read(SPEC) or "{}").get("containerEdits", {}).get("hooks", [{}])[0].get("path")

    def every_writer_leaves_the_spec_alone(self):
        def identity():
            status = self.host.path(SPEC).stat()
            return status.st_ino, status.st_ctime_ns

        before = identity()
        for errors in 1, 0, 1, 0:
            # Both have taken a snapshot once they show this.
            self.set_attribute(ADDRESSES[2], "ras/umc_err_count", f"ue: {errors}")
            self.agent.hurry()
            self.agree_on(dict.fromkeys(NAMES[:3 - errors], "whole"))
            assert "is up to date" in self.host.run("rocport", "cdi", "generate").stdout
        self.host.run("rocport", "cdi", "validate")
        assert identity() == before


@pytest.fixture
def node(new_host):
    node = Daemons(new_host(machine=Machine(cards())))
    yield node
    node.stop_kubelet()


def listed(host):
    return {gpu["id"]: (gpu["index"], gpu["exclusive"])
            for gpu in json.loads(host.run("rocport", "list", "--json").stdout)["gpus"]}


def test_they_agree_through_resets_vanishing_gpus_restarts_and_changed_settings(node):
    host = node.host
    host.write(SETTINGS, POOLS)
    node.start_both(["-pulse=1", "--resource_naming_strategy=mixed"])
    node.agree_on({A: "whole", B: 8, C: "whole"})

    # A reset: the card tells no mode and does not answer. That is a fault only once it has lasted, for both alike.
    mode = host.path(f"/sys/bus/pci/devices/{ADDRESSES[2]}/current_compute_partition")
    mode.unlink()
    mode.mkdir()
    node.set_attribute(ADDRESSES[2], "power/runtime_status", "error")
    node.agent.hurry()
    wait_for(lambda: C not in node.offered(), "the reset to have lasted")
    wait_for(lambda: node.agent.hurry() or C not in node.measured(), "the agent to follow", timeout=10)
    assert f"{MODE}=spx_nps1" in host.read(FEATURES)
    node.set_attribute(ADDRESSES[2], "power/runtime_status", "active")
    node.agree_on({A: "whole", B: 8, C: "whole"})

    node.stop_both()
    node.start_both(["-pulse=1", "--resource_naming_strategy=mixed"])
    node.agree_on({A: "whole", B: 8, C: "whole"})
    assert f"{MODE}=spx_nps1" in host.read(FEATURES)
    assert {each.resource for each in node.kubelet.registrations} == {"amd.com/spx_nps1", "amd.com/gpu-mem"}

    host.set_machine(Machine([dataclasses.replace(cards()[0], has_kfd_node=False), *cards()[1:]]))
    node.agree_on({B: 8, C: "whole"})
    node.stop_both()
    node.start_both(["-pulse=3600"])
    node.agree_on({B: 8, C: "whole"})
    assert {each.labels["gpu"]: each.labels["index"] for each in node.agent.scrape().select("gpu_info")} == {
        A: "0", B: "1", C: "2"}
    assert node.agent.scrape().value("gpu_healthy", gpu=A, reason="vanished") == 0

    node.share("2", "reserve_gib = 3")
    node.agree_on({B: "whole", C: 5})
    node.replace(SETTINGS, '[[pool]]\ngpus = "all"\n[[pool]]\ngpus = "1"\nshare = "memory"\n')
    node.daemon.wait_for_log("one pool only; the earlier settings stay in force")
    node.agent.wait_for_value(0, "agent_task_up", task="settings")
    node.agree_on({B: "whole", C: 5})
    host.set_machine(Machine(cards()))
    node.agree_on({A: "whole", B: "whole", C: 5})


@pytest.mark.parametrize("first_look", ["list", "cdi generate", "a start"])
@pytest.mark.parametrize("loss", ["its KFD node", "the bus"])
def test_an_index_and_its_pool_stay_with_a_missing_gpu(node, first_look, loss):
    host = node.host
    host.write(SETTINGS, POOLS)
    image = images.busybox(host)

    def start(selector):
        return bundles.run(host, bundles.spec(image, annotations={"rocport.gpus": selector}), check=False)

    start("2") if first_look == "a start" else host.run("rocport", *first_look.split())
    lost = [dataclasses.replace(cards()[0], has_kfd_node=False)] if loss == "its KFD node" else []
    host.set_machine(Machine([*lost, *cards()[1:]]))
    assert listed(host) == {B: (1, False), C: (2, False)}
    assert f"'0' names {A}, which is not offered" in start("0").stderr
    assert results(start("2").stdout) == opens(129 + len(lost))
    holders = Holders(host)
    assert [holders.start(name, B, check=False).returncode for name in ("one", "another")] == [0, 0]
    host.run("rocport", "cdi", "generate")
    assert node.cdi_names() == {f"amd.com/gpu={name}" for name in ("1", "2", B, C, "all")}
    host.set_machine(Machine(cards()))
    assert listed(host) == {A: (0, True), B: (1, False), C: (2, False)}


def test_a_view_that_lacks_one_gpu_is_used_by_neither(node):
    hiding = ["strace", "-fo/dev/null", f"--trace-path=/sys/{TOPOLOGY}/nodes/2/properties", "--inject=read:error=EPERM"]
    node.start_kubelet()
    node.host.spawn(*hiding, "rocport-plugin").wait_for_log("DeviceAllow")
    agent = node.host.spawn(*hiding, "rocport-agent", f"--feature-file={FEATURES}")
    agent.wait_for_log("serving metrics")
    assert "DeviceAllow" in agent.log()
    assert (node.kubelet.registrations, node.host.read(FEATURES), node.host.read(SPEC)) == ([], None, None)


@pytest.mark.parametrize("flagged", ["plugin", "agent"])
def test_one_daemons_flag_holds_for_every_writer_while_it_runs(node, flagged):
    node.host.write(SETTINGS, 'hook_path = "/usr/bin/true"\n')
    node.start_both(**{flagged: ["--hook-path=/usr/bin/env"]})
    wait_for(lambda: node.agent.hurry() or node.hook() == "/usr/bin/env", "the flag's hook")
    node.every_writer_leaves_the_spec_alone()
    (node.daemon if flagged == "plugin" else node.agent.daemon).stop(signal.SIGKILL)
    node.host.run("rocport", "cdi", "generate")
    assert node.hook() == "/usr/bin/true"


def test_of_two_flags_one_wins_and_the_other_daemon_says_so(node):
    node.start_both(["--hook-path=/usr/bin/env"], ["--hook-path=/usr/bin/true"])
    wait_for(lambda: node.agent.hurry() or "set hook_path" in node.daemon.log() + node.agent.daemon.log(), "a warning")
    node.agree_on(dict.fromkeys(NAMES, "whole"))
    node.host.run("rocport", "cdi", "generate")
    node.every_writer_leaves_the_spec_alone()
    assert (node.daemon.log() + node.agent.daemon.log()).count(f"keeps the hook {node.hook()}") == 1


def test_programs_from_two_folders_write_one_spec_and_follow_the_setting(node):
    node.host.sh(f"mkdir /opt/bin; cp {BIN}/rocport-agent {BIN}/rocport-hook /opt/bin")
    node.agent = Agent(node.host, env={"PATH": f"/opt/bin:{BIN}:/usr/bin"})
    node.start()
    node.every_writer_leaves_the_spec_alone()
    assert node.hook() == "/opt/bin/rocport-hook"
    node.replace(SETTINGS, 'hook_path = "/usr/bin/true"\n')
    node.host.run("rocport", "cdi", "generate")
    wait_for(lambda: node.hook() == "/usr/bin/true", "the setting's hook")
    node.every_writer_leaves_the_spec_alone()
    node.stop_both()
    assert "Removed" in node.host.run("rocport", "cdi", "remove").stdout and node.hook() is None


def test_the_agent_builds_and_runs_with_no_kubernetes(host, tmp_path):
    subprocess.run(["cmake", "-GNinja", "-S", REPOSITORY, "-B", tmp_path, "-DROCPORT_KUBERNETES=OFF",
                    "-DBUILD_TESTING=OFF"], check=True, capture_output=True)
    commands = subprocess.check_output(["ninja", "-C", tmp_path, "-t", "commands", "rocport-agent"], text=True)
    assert "agent_alone" in commands and not [word for word in ("grpc", "protoc", "curl") if word in commands]

    # The same objects, linked in the same way.
    assert "curl" not in subprocess.check_output(["ldd", BUILD / "tests/agent-alone"], text=True)
    host.sh("mkdir /opt/bin; cp /lab/tests/agent-alone /opt/bin/rocport-agent")
    Holders(host).start("box")
    agent = Agent(host, f"--feature-file={FEATURES}", env={"PATH": "/opt/bin:/usr/bin"})
    agent.wait_for_value(16 * GIB, "container_gpu_memory_booked_bytes", container="box")
    assert "amd.com/gpu.vram=16G" in host.read(FEATURES) and "renderD129" in host.read(SPEC)
    assert "built without Kubernetes" in host.run("/opt/bin/rocport-agent", "--listen=:0", "--kubeconfig=/k",
                                                  check=False).stderr
