"""How many pods a second the real kube-scheduler binds on 1,000 nodes, and what an extender takes from that.

Each case starts from the same nodes with no pod on them, and with all of its pods waiting. The cases take turns.
"""

import argparse
import json
import re
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime

from bench.harness import report
from lab.control_plane import ADMIN_KUBECONFIG, ControlPlane, kubernetes_host
from lab.host import Daemon, Host, wait_for
from lab.sharing import PODS, Extender, Gpu, Object, node_object, pod_object, scheduler_configuration

NODE_COUNT = 1000
POD_COUNT = 1000
TARGET_PERCENT = 75
BOUND = "Successfully bound pod"


@dataclass
class Case:
    name: str
    configuration: Object
    start_extender: Callable[[Host], Daemon] | None = None


@dataclass
class Run:
    pods_per_second: float
    cpu_milliseconds_per_pod: dict[str, float]


def start_idle_extender(host: Host) -> Daemon:
    daemon = host.spawn("/lab/tests/idle-extender", "127.0.0.1:9410", ADMIN_KUBECONFIG)
    daemon.wait_for_log("serving on")
    return daemon


def start_our_extender(host: Host) -> Daemon:
    return Extender(host, f"--kubeconfig={ADMIN_KUBECONFIG}").wait_until_listed().daemon


SHIPPED = scheduler_configuration()
# Left to itself, the scheduler stops looking when it has found 420 nodes of the 1,000.
ALONE = Case("alone", {})
UNSAMPLED = Case("alone, trying every node", SHIPPED | {"extenders": []})
IDLE = Case("with an idle extender", SHIPPED, start_idle_extender)
OURS = Case("with rocport-scheduler", SHIPPED, start_our_extender)
CASES = [ALONE, UNSAMPLED, IDLE, OURS]


def create_all(plane: ControlPlane, kind: str, objects: list[Object]) -> None:
    plane.kubectl("create", "--validate=false", "--filename=-",
                  stdin="".join(json.dumps({"apiVersion": "v1", "kind": kind} | each) for each in objects))


def cpu_milliseconds(daemons: Mapping[str, Daemon]) -> dict[str, float]:
    """Of all threads, even those that have ended. The number is that of clock_getcpuclockid(3)."""
    return {name: time.clock_gettime(~daemon.pid << 3 | 2) * 1000 for name, daemon in daemons.items()}


def moments_of_binding(scheduler: Daemon) -> list[datetime]:
    stamps = re.findall(rf"(?m)^I\d+ (\S+) .*{BOUND}", scheduler.log())
    return [datetime.strptime(each, "%H:%M:%S.%f") for each in stamps]


def run(plane: ControlPlane, case: Case) -> Run:
    """From the first binding to the last, by the scheduler's own log."""
    create_all(plane, "Pod", [pod_object(f"pod-{index}", 3) for index in range(POD_COUNT)])
    started = {"extender": case.start_extender(plane.host)} if case.start_extender else {}
    scheduler = started["kube-scheduler"] = plane.start_scheduler(case.configuration, "-v=2")
    daemons = {"API server": plane.api_server, "etcd": plane.etcd} | started

    scheduler.wait_for_log(BOUND)
    before, uncounted = cpu_milliseconds(daemons), scheduler.log().count(BOUND)
    wait_for(lambda: scheduler.log().count(BOUND) >= POD_COUNT, "the bindings", 600)
    after = cpu_milliseconds(daemons)
    moments = moments_of_binding(scheduler)

    for daemon in started.values():
        daemon.stop()
    for path in PODS, "/api/v1/namespaces/default/events":
        plane.request("DELETE", path)
    seconds = (moments[-1] - moments[0]).total_seconds() % 86400
    return Run((POD_COUNT - 1) / seconds,
               {name: (after[name] - before[name]) / (POD_COUNT - uncounted) for name in daemons})


def report_case(case: Case, runs: list[Run]) -> None:
    rates = [each.pods_per_second for each in runs]
    report(f"scheduling: {case.name} ({min(rates):.0f} to {max(rates):.0f})", statistics.median(rates), "pods/s")
    for name in runs[0].cpu_milliseconds_per_pod:
        report(f"    processor time for a pod: {name}",
               statistics.median(each.cpu_milliseconds_per_pod[name] for each in runs), "ms")


def percent(runs: list[Run], base: list[Run]) -> float:
    """Round by round, since the machine drifts."""
    return 100 * statistics.median(one.pods_per_second / other.pods_per_second for one, other in zip(runs, base))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    runs: dict[str, list[Run]] = {case.name: [] for case in CASES}
    with kubernetes_host() as host:
        plane = ControlPlane(host, "--delete-collection-workers=8")
        create_all(plane, "Node", [node_object(f"node-{index}", Gpu(16), Gpu(16)) for index in range(NODE_COUNT)])
        for number in range(rounds):
            for case in CASES[::-1] if number % 2 else CASES:
                runs[case.name].append(run(plane, case))
    for case in CASES:
        report_case(case, runs[case.name])
    for case in IDLE, OURS:
        share = percent(runs[case.name], runs[ALONE.name])
        report(f"scheduling: {case.name}, of the rate alone", share,
               f"{'%':<8}target {TARGET_PERCENT}: {'met' if share >= TARGET_PERCENT else 'MISSED'}")
        report(f"    of the rate {UNSAMPLED.name}", percent(runs[case.name], runs[UNSAMPLED.name]), "%")
    report(f"    of the rate {IDLE.name}", percent(runs[OURS.name], runs[IDLE.name]), "%")


if __name__ == "__main__":
    main()
