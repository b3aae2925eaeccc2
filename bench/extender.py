"""The extender's filter in a cluster of 5,000 nodes and 50,000 pods, which a stand-in for the API server holds."""

import contextlib
import random
import re
import statistics
import time
from pathlib import Path

from bench.harness import report
from lab.api_stub import ApiStub
from lab.host import Host
from lab.sharing import Extender, Gpu, as_go_writes, node_object, pod_object

NODES = 5000
PODS_ON_NODE = 10
CALLS = 1000


def fill(api: ApiStub) -> None:
    """Four GPUs a node, filled so that a share of 8 GiB fits on some nodes and not on others."""
    chance = random.Random(1)
    for node in range(NODES):
        name = f"gpu-worker-{node:04}.cluster.internal"
        gpus = [Gpu(24) for _ in range(4)]
        for index in range(PODS_ON_NODE):
            pod, gpu = f"inference-server-7d9c6b5f84-{node:04}{index}", gpus[index % 4]
            gpu.holders[pod] = chance.randint(6, 8) if index % 4 < 2 else chance.randint(7, 12)
            api.put("pods", pod_object(pod, gpu.holders[pod], node=name), announce=False)
        api.put("nodes", node_object(name, *gpus), announce=False)


def call_milliseconds(extender: Extender, verb: str, body: bytes) -> list[float]:
    """Round trips on one connection, as the scheduler makes them."""
    times = []
    with contextlib.closing(extender.connect()) as connection:
        for _ in range(CALLS):
            start = time.perf_counter()
            connection.request("POST", verb, body)
            connection.getresponse().read()
            times.append((time.perf_counter() - start) * 1000)
    return times


def main() -> None:
    with Host() as host, contextlib.closing(ApiStub(host)) as api:
        fill(api)
        extender = Extender(host, f"--kubeconfig={api.kubeconfig}").wait_until_listed()
        arguments = {"Pod": pod_object("new", 8), "NodeNames": list(api.objects["nodes"])}
        report("extender: of 5,000, the filter passes", len(extender.call("filter", arguments)["NodeNames"]), "nodes")
        for verb, target in ("filter", 10), ("prioritize", None):
            times = call_milliseconds(extender, f"/{verb}", as_go_writes(arguments))
            report(f"extender: {verb} over 5,000 nodes, median", statistics.median(times), "ms")
            report(f"extender: {verb} over 5,000 nodes, p99", statistics.quantiles(times, n=100)[98], "ms", target)
        peak = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{extender.daemon.pid}/status").read_text())[0]
        report("extender: peak memory with 50,000 pods", int(peak) * 1024 / 1e6, "MB", 150)


if __name__ == "__main__":
    main()
