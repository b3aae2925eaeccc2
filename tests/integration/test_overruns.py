"""on_overrun = "stop": whom rocport-agent ends, whom it never does, and with what privilege."""

import contextlib
import re
import signal
import threading
import time
from pathlib import Path

import pytest

from lab.agent import Agent
from lab.bundles import SETTINGS
from lab.faults import opens_hang
from lab.host import wait_for
from lab.machine import GIB, TOPOLOGY
from lab.overruns import KFD_PROCESSES, Container, SteppingKubelet, count, is_alive, replace, stop_pool
from lab.pod_resources import Grant, record_claim, share

FIRST, SECOND = "pci-0000-3d-00.0", "pci-0000-da-00.0"
FIRST_ID, SECOND_ID = 1002, 1003
KILLED = -signal.SIGKILL


class WrappedAgent(Agent):
    def __init__(self, host, *wrapper):
        self.host = host
        self.daemon = host.spawn(*wrapper, "rocport-agent")
        self.daemon.wait_for_log("serving metrics")


def shares(gpu, **sizes):
    units = iter(range(16))
    return {pod: share(pod, gpu, [next(units) for _ in range(gib)]) for pod, gib in sizes.items()}


def capabilities(agent):
    """The permitted and the effective ones of each thread."""
    found = set()
    for status in Path(f"/proc/{agent.daemon.pid}/task").glob("*/status"):
        with contextlib.suppress(OSError):
            found.add(tuple(int(each, 16) for each in re.findall(r"Cap(?:Prm|Eff):\t(\w+)", status.read_text())))
    return found


def test_a_container_is_ended_as_a_whole_at_each_run_and_no_other_is_touched(host):
    host.write(SETTINGS, stop_pool("0") + '[[pool]]\ngpus = "1"\nshare = "memory"\n')
    grants = shares(FIRST, greedy=1, exact=2, wrapped=1, huge=1, unnamed=1, visitor=3) | shares(SECOND, reported=1)
    grants["side"] = share("greedy", FIRST, range(14, 16), container="side", uid=grants["greedy"].uid)
    runs = {name: Container(host, grant, named=name != "unnamed") for name, grant in grants.items()}
    for name, sizes in {"greedy": [GIB, 1], "side": [2 * GIB], "exact": [GIB, GIB], "wrapped": [2**64 - 4096],
                        "huge": [16 * GIB + 1], "unnamed": [2 * GIB]}.items():
        runs[name].hold(FIRST_ID, *sizes)
    runs["reported"].hold(SECOND_ID, 5 * GIB)
    greedy = runs.pop("greedy")
    # Each is within its own share, and above that of the container whose mounts it has entered.
    visitors = [runs[name].add_process(mounts_of=greedy) for name in ("side", "visitor")]
    runs["side"].hold(FIRST_ID, 0)
    for pid in visitors:
        count(host, pid, FIRST_ID, 2 * GIB)
    count(host, 1, FIRST_ID, 2 * GIB)

    with SteppingKubelet(host, list(grants.values())):
        agent = Agent(host)
        assert greedy.wait_for_end() == KILLED
        agent.daemon.wait_for_log(f"stopped container main of pod default/greedy: it used 1.00 GiB of {FIRST}")
        agent.daemon.wait_for_log("lacks the mounts of that container")
        agent.wait_for_value(1, "gpu_overrun_stops_total", gpu=FIRST)
        runs["side"].hold(FIRST_ID, 2 * GIB)
        count(host, visitors[0], FIRST_ID, 0)

        again = Container(host, grants["greedy"], user=0)
        began = time.monotonic()
        assert again.hold(FIRST_ID, 2 * GIB).wait_for_end() == KILLED
        assert time.monotonic() - began >= 1
        metrics = agent.wait_for_value(2, "gpu_overrun_stops_total", gpu=FIRST)
    assert [name for name, run in runs.items() if not run.is_whole()] == []
    assert all(is_alive(host, pid) for pid in visitors)
    assert metrics.value("gpu_overrun_stops_total", gpu=SECOND) == 0
    assert metrics.value("container_gpu_memory_used_bytes", pod="wrapped") == 0
    assert capabilities(agent) == {(1 << 5, 0)}


def test_of_the_containers_on_one_claim_only_one_that_passes_it_by_itself_is_ended(host):
    host.write(SETTINGS, stop_pool())
    main = Grant("pod", [], claims={"common": [FIRST]})
    grants = [main, *(Grant("pod", [], name, uid=main.uid, claims=main.claims) for name in ("side", "greedy"))]
    record_claim(host, "common", main, {"gpu": FIRST, "gib": 3})
    *within, greedy = (Container(host, grant).hold(FIRST_ID, gib * GIB) for grant, gib in zip(grants, (3, 2, 4)))
    with SteppingKubelet(host, grants) as kubelet:
        Agent(host)
        assert greedy.wait_for_end() == KILLED
        kubelet.wait_for_calls(1)
    assert all(run.is_whole() for run in within)


def test_a_dip_a_restart_and_a_new_gpu_id_each_start_the_grace_anew(new_host):
    host = new_host(cgroup=1 if Path("/sys/fs/cgroup/devices").exists() else 2)
    host.write(SETTINGS, stop_pool(grace=2))
    grants = shares(FIRST, steady=1, dipping=1, restarting=1) | shares(SECOND, renumbered=1)
    runs = {name: Container(host, grant) for name, grant in grants.items()}
    runs["restarted"] = Container(host, grants["restarting"])
    steady = runs.pop("steady").hold(FIRST_ID, 2 * GIB)

    def step(number):
        odd = number % 2
        runs["dipping"].hold(FIRST_ID, GIB + odd)
        runs["restarting"].hold(FIRST_ID, 2 * GIB * odd)
        runs["restarted"].hold(FIRST_ID, 2 * GIB * (1 - odd))
        runs["renumbered"].hold(2000 + number, 2 * GIB)
        replace(host, f"/sys/{TOPOLOGY}/nodes/3/gpu_id", f"{2000 + number}\n")

    with SteppingKubelet(host, list(grants.values())) as kubelet:
        kubelet.step = step
        Agent(host)
        assert steady.wait_for_end() == KILLED
        kubelet.wait_for_calls(3)
    assert [name for name, run in runs.items() if not run.is_whole()] == []


def test_nothing_is_ended_while_the_settings_the_gpus_or_the_kubelet_are_in_doubt(host):
    host.write(SETTINGS, stop_pool())
    grants = shares(FIRST, greedy=1, other=1)
    greedy = Container(host, grants["greedy"])
    properties = host.path(f"/sys/{TOPOLOGY}/nodes/3/properties")
    away = properties.with_name("away")

    def wait_for_doubt(reason):
        agent.daemon.wait_for_log(f"pod default/greedy is not stopped, and its grace starts anew: {reason}")

    with SteppingKubelet(host, list(grants.values())) as kubelet:
        agent = Agent(host)
        properties.rename(away)
        properties.mkdir()
        agent.wait_for_value(0, "agent_task_up", task="inventory")
        greedy.hold(FIRST_ID, 2 * GIB)
        wait_for_doubt("the GPUs cannot be read")
        kubelet.outlast_grace()

        replace(host, SETTINGS, stop_pool() + "broken")
        wait_for_doubt("the settings are in trouble")
        properties.rmdir()
        away.rename(properties)
        kubelet.outlast_grace()

        # One that has just started answers before it knows all its pods.
        kubelet.stop()
        agent.wait_for_value(0, "agent_task_up", task="kubelet")
        kubelet.list_only([grants["greedy"]])
        kubelet.start()
        replace(host, SETTINGS, stop_pool())
        wait_for_doubt("the kubelet does not answer")
        kubelet.outlast_grace()
        assert greedy.is_whole()

        kubelet.set(list(grants.values()))
        assert greedy.wait_for_end() == KILLED


def test_time_in_which_a_sample_hangs_is_no_grace(host):
    host.write(SETTINGS, stop_pool())
    grant = share("greedy", FIRST, range(1))
    greedy = Container(host, grant).hold(FIRST_ID, 2 * GIB)
    hanging = threading.Event()
    with SteppingKubelet(host, [grant]) as kubelet, contextlib.ExitStack() as faults:
        def step(number):
            if number == 1:
                faults.enter_context(opens_hang([host.path(f"{KFD_PROCESSES}/{greedy.workers[0]}/vram_{FIRST_ID}")]))
                hanging.set()

        kubelet.step = step
        agent = Agent(host)
        assert hanging.wait(60)
        time.sleep(3.1)
        assert greedy.is_whole()
        released = time.monotonic()
        faults.close()
        assert greedy.wait_for_end() == KILLED
    assert time.monotonic() - released >= 1 and "a sample came late" in agent.daemon.log()


def test_nothing_is_ended_on_a_gpu_in_reset(host):
    host.write(SETTINGS, stop_pool())
    grants = shares(FIRST, reset=1) | shares(SECOND, greedy=1)
    reset = Container(host, grants["reset"]).hold(FIRST_ID, 2 * GIB)
    greedy = Container(host, grants["greedy"]).hold(SECOND_ID, 2 * GIB)
    sensor = "/sys/bus/pci/devices/0000:3d:00.0/gpu_busy_percent"
    host.write(sensor, "0\n")
    with SteppingKubelet(host, list(grants.values())) as kubelet:
        agent = WrappedAgent(host, "strace", "-fo/dev/null", "--seccomp-bpf", "--trace=read", f"--trace-path={sensor}",
                             "--inject=read:error=EPERM")
        assert greedy.wait_for_end() == KILLED
        kubelet.wait_for_calls(1)
    assert reset.is_whole() and "as in a reset" in agent.daemon.log()


def test_a_count_that_outlives_its_process_is_not_held_against_the_next_of_that_pid(host):
    host.write(SETTINGS, stop_pool())
    grants = shares(FIRST, large=6, early=1, late=1, greedy=1)
    runs = {name: Container(host, grant) for name, grant in grants.items()}
    runs["large"].hold(FIRST_ID, 3 * GIB, 3 * GIB)

    def reuse(pid, run):
        host.sh(f"kill {pid}")
        return runs[run].add_process(pid=pid)

    time.sleep(0.2)
    heirs = [reuse(runs["large"].workers[0], "early")]
    with SteppingKubelet(host, list(grants.values())) as kubelet:
        Agent(host)
        kubelet.wait_for_calls(1)
        heirs.append(reuse(runs["large"].workers[1], "late"))
        runs["large"].hold(FIRST_ID, 3 * GIB, 3 * GIB)
        assert runs["greedy"].hold(FIRST_ID, 2 * GIB).wait_for_end() == KILLED
        kubelet.wait_for_calls(2)
    assert runs["early"].is_whole() and runs["late"].is_whole() and all(is_alive(host, pid) for pid in heirs)


def test_a_pid_that_is_reused_just_before_the_signal_does_not_get_it(host):
    host.write(SETTINGS, stop_pool())
    grants = shares(FIRST, greedy=1, neighbour=1)
    greedy, neighbour = (Container(host, grant) for grant in grants.values())
    greedy.hold(FIRST_ID, 2 * GIB)
    with SteppingKubelet(host, list(grants.values())):
        WrappedAgent(host, "strace", "-fo/tmp/calls", "--seccomp-bpf", "--trace=pidfd_open",
                     "--inject=pidfd_open:delay_enter=1s:when=1")
        wait_for(lambda: f"pidfd_open({greedy.pid}" in host.read("/tmp/calls"), "the agent to reach for it")
        greedy.first.stop(signal.SIGKILL)
        heir = neighbour.add_process(pid=greedy.pid)
        wait_for(lambda: "(DELAYED)" in host.read("/tmp/calls"), "the call to return")
        # No runtime clears its workers away, so the agent goes on to them.
        greedy.wait_for_end()
    assert is_alive(host, heir) and neighbour.is_whole()


def test_without_the_privilege_it_says_so_and_ends_not_even_roots_container(host):
    host.write(SETTINGS, stop_pool())
    grant = share("greedy", FIRST, range(1))
    greedy = Container(host, grant, user=0).hold(FIRST_ID, 2 * GIB)
    with SteppingKubelet(host, [grant]) as kubelet:
        agent = WrappedAgent(host, "setpriv", "--bounding-set=-kill")
        kubelet.outlast_grace()
    assert greedy.is_whole() and agent.scrape().value("agent_task_up", task="overrun") == 0
    assert agent.daemon.log().count("CAP_KILL") == 1 and "uses 2.00 GiB" in agent.daemon.log()


@pytest.mark.parametrize("settings", ['[[pool]]\ngpus = "all"\nshare = "memory"\n', stop_pool() + "broken"],
                         ids=["reporting", "broken"])
def test_it_keeps_no_capability_unless_it_starts_with_the_setting(host, settings):
    host.write(SETTINGS, settings)
    agent = Agent(host)
    assert capabilities(agent) == {(0, 0)} and agent.scrape().value("agent_task_up", task="overrun") is None
    replace(host, SETTINGS, stop_pool())
    agent.hurry()
    agent.wait_for_value(0, "agent_task_up", task="overrun")
    assert "restart it" in agent.daemon.log()


def test_the_kernels_own_pids_are_not_used_in_another_pid_namespace(host):
    host.write(SETTINGS, stop_pool())
    host.sh(f"mkdir -p {KFD_PROCESSES}; mount --bind -o ro /lab/real-sys/kernel {KFD_PROCESSES}")
    agent = Agent(host)
    assert agent.scrape().value("agent_task_up", task="overrun") == 0
    assert "run the agent in the host's pid namespace" in agent.daemon.log()
