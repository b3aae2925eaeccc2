"""`rocport usage` over a ledger of two million holdings, and `kubectl rocport usage` over 500 simulated nodes."""

import contextlib
import json
import re
import sqlite3
import tempfile
from pathlib import Path

from bench.harness import Case, report, time_in_turn
from lab.agent import PORT, Agent, http_get
from lab.api_stub import ApiStub
from lab.books import LEDGER
from lab.control_plane import KUBERNETES, kubernetes_host
from lab.host import BIN, Host
from lab.ledgers import HOUR, Gpu, Held, write_ledger

HOLDINGS = 2_000_000
NODES = 500
HOLDINGS_ON_NODE = 10_000
GPUS = [Gpu(f"pci-0000-{number}0-00.0", f"AMD Instinct MI{200 + number % 3}") for number in range(8)]
PRICES = "MI200,0.50\nMI201,0.75\nMI202,1.00\n"
FORMATS = "table", "csv", "json"

# Holdings over a year, each of another pod, with names and keys of their real lengths. Every third is a share.
MULTIPLY = """
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT :count)
INSERT INTO holdings (start_ms, end_ms, gpu, share_gib, ending, part, namespace, pod, container, pod_uid, key,
                      steady_end_ms, node, image, pod_labels, busy_ms, measured_ms)
SELECT start_ms + n * :step, end_ms + n * :step + n % 1000, 1 + n % 8, iif(n % 3, 0, 1 + n % 31), 1, 0,
       'team-' || (n % 50), printf('training-%08x-node-000', n * 2654435761 % 4294967296), 'trainer',
       printf('%036d', n), printf('%036d.%09d.held/pci-0000-10-00.0', 0, n), end_ms, 'node-000',
       'localhost/pytorch:2.' || (n % 5), pod_labels, n % 1000, 1000
FROM numbers, (SELECT start_ms, end_ms, pod_labels FROM holdings LIMIT 1)
"""


def make_ledger(path: Path, holdings: int) -> Path:
    write_ledger(path, [Held(0, HOUR, gpu, pod_labels={"app": "train", "team": "a"}) for gpu in GPUS], "node-000")
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as ledger:
        ledger.execute("PRAGMA synchronous = OFF")
        ledger.execute(MULTIPLY, {"count": holdings - len(GPUS), "step": 365 * 24 * HOUR // holdings})
    return path


def measure_one_ledger(folder: Path) -> None:
    make_ledger(folder / "ledger.db", HOLDINGS)
    (folder / "prices.csv").write_text(PRICES)
    with Host(binds={"/bench": folder}) as host:
        usage = [f"{BIN}/rocport", "usage", "/bench/ledger.db",
                 "--prices=/bench/prices.csv"]
        month = [*usage, "--from=2026-07", "--to=2026-08"]
        options = ["--by=namespace", "--by=label:team,gpu", *(f"--format={each}" for each in FORMATS)]
        for option, timing in zip(options, time_in_turn(host, [Case([*month, each]) for each in options], runs=5)):
            report(f"A month of {HOLDINGS:,} holdings, {option}", timing.milliseconds, "ms", at_most=1000)
        timings = time_in_turn(host, [Case([*usage, f"--format={each}"]) for each in FORMATS], runs=1)
        for form, timing in zip(FORMATS, timings):
            report(f"All of them as {form}, a line for each: memory", timing.peak_megabytes, "MB", at_most=150)
            report("  time", timing.milliseconds / 1000, "s")


def simulate_nodes(host: Host, api: ApiStub) -> None:
    """One real agent computes each node's answer, which then gets that node's name."""
    def answer(_method: str, path: str) -> tuple[int, bytes] | None:
        if asked := re.fullmatch(r"/api/v1/nodes/http:(node-\d+):\d+/proxy(.*)", path):
            return 200, http_get(host, PORT, asked[2], {"Rocport-Token": "t"}).replace("node-000", asked[1]).encode()
        if path.endswith(("/token", "reviews")):
            return 201, json.dumps({"status": {"token": "t", "authenticated": True, "allowed": True,
                                               "audiences": ["rocport-usage/node-000"]}}).encode()
        return (200, b'{"metadata": {"resourceVersion": "1"}}') if "/configmaps" in path else None

    api.token, api.fault = "", answer
    address = json.dumps({"namespace": "rocport", "account": "rocport-usage", "port": PORT})
    for number in range(NODES):
        api.put("nodes", {"metadata": {"name": f"node-{number:03}", "annotations": {"rocport/usage": address}}})
    Agent(host, "--node-name=node-000", f"--kubeconfig={api.kubeconfig}")


def measure_cluster(folder: Path) -> None:
    with kubernetes_host() as host, contextlib.closing(ApiStub(host)) as api:
        host.write(LEDGER, make_ledger(folder / "node.db", HOLDINGS_ON_NODE).read_bytes())
        host.write("/lab/prices.csv", PRICES)
        simulate_nodes(host, api)
        usage = ["/usr/bin/env", f"PATH={KUBERNETES}/bin", f"{BIN}/kubectl-rocport", "usage",
                 "--prices=/lab/prices.csv", f"--kubeconfig={api.kubeconfig}"]
        total = json.loads(host.run(*usage, "--by=model", "--format=json", timeout=300).stdout)["total"]
        if total["holdings"] != NODES * HOLDINGS_ON_NODE:
            raise RuntimeError(f"the bill lacks holdings: {total}")
        cases = [["--by=namespace"], *([f"--format={each}"] for each in FORMATS)]
        for case, timing in zip(cases, time_in_turn(host, [Case([*usage, *case]) for case in cases], runs=1)):
            report(f"{NODES} nodes of {HOLDINGS_ON_NODE:,} holdings, {case[0]}", timing.milliseconds / 1000, "s",
                   at_most=30)
            report("  memory", timing.peak_megabytes, "MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        measure_one_ledger(Path(folder))
        measure_cluster(Path(folder))


if __name__ == "__main__":
    main()
