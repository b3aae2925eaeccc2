"""The DRA driver on 64 partitions, with a real API server, timed from the kubelet's side of the socket."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.harness import report, unit_milliseconds
from lab import machine
from lab.control_plane import ADMIN_KUBECONFIG, KUBERNETES, ControlPlane, kubernetes_folder
from lab.dra import Claim, parameters
from lab.dra_rig import Connection, Rig
from lab.host import Daemon, Host
from lab.pod_resources import PodResources

CALLS = 3000
IDLE_SECONDS = 30


def time_prepares(rig: Rig, claims: list[Claim]) -> list[float]:
    """In milliseconds, less the proxy's wait for the API server, in order. All other claims are prepared meanwhile."""
    times = []
    for call in range(CALLS):
        claim = claims[call % len(claims)]
        rig.kubelet.unprepare(claim)
        started = time.perf_counter()
        rig.kubelet.prepare(claim)
        times.append((time.perf_counter() - started - rig.api.last_seconds) * 1e3)
    return sorted(times)


def peak_megabytes(daemon: Daemon) -> float:
    """With what its helper for credential plugins does not share with it."""
    def kilobytes(pid: object, file: str, name: str) -> int:
        return int(re.findall(rf"{name}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text())[0])

    helper, = Path(f"/proc/{daemon.pid}/task/{daemon.pid}/children").read_text().split()
    return (kilobytes(daemon.pid, "status", "VmHWM") + kilobytes(helper, "smaps_rollup", "Private_Dirty")) * 1024 / 1e6


def writes_so_far(plane: ControlPlane) -> int:
    """By the API server's own count, with dry runs."""
    with plane.exchange("GET", "/metrics") as response:
        lines = response.read().decode().splitlines()
    return sum(int(line.split()[-1]) for line in lines if line.startswith("apiserver_request_total{") and
               'group="resource.k8s.io"' in line and not re.search('verb="(GET|LIST|WATCH)"', line))


def main() -> None:
    with Host(machine=machine.partitioned(), binds={KUBERNETES: kubernetes_folder()}) as host, PodResources(host):
        unit = unit_milliseconds(host)
        rig = Rig(ControlPlane(host), host)
        try:
            rig.start(pulse=5)
            rig.wait_for_readiness(200, "64 of 64")
            gpus = [each["attributes"]["name"]["string"] for each in rig.devices().values()]
            # Every other claim has parameters, and so a CDI spec of its own.
            claims = [rig.claim(gpu, config=[parameters({"rocm": "none"})] * (n % 2)) for n, gpu in enumerate(gpus)]
            times = time_prepares(rig, claims)
            report("dra: Prepare beyond the API server's answer, median", times[CALLS // 2] / unit, "units")
            report(f"dra: the same, p99 of {CALLS:,}", times[CALLS * 99 // 100] / unit, "units", 10)
            rig.daemon.stop()
        finally:
            rig.api.close()

        # With no proxy, so over TLS, and from the first slice on.
        rig.plane.request("DELETE", "/apis/resource.k8s.io/v1/resourceslices")
        rig.spawn(f"--kubeconfig={ADMIN_KUBECONFIG}", pulse=5)
        rig.kubelet = Connection(host)
        rig.wait_for_readiness(200, "64 of 64")
        before = writes_so_far(rig.plane)
        time_prepares(rig, claims)
        with ThreadPoolExecutor(len(claims)) as pool:
            list(pool.map(rig.kubelet.prepare, claims * 4))
        time.sleep(IDLE_SECONDS)
        report("dra: peak memory, with 64 calls at once", peak_megabytes(rig.daemon), "MB", 25)
        report(f"dra: writes to the API server over those calls and {IDLE_SECONDS} s",
               writes_so_far(rig.plane) - before, "", 0)


if __name__ == "__main__":
    main()
