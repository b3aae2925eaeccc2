"""The agent's memory while tens of thousands of holdings end and the ledger's disk is full."""

import re

from lab.books import STATE, query, start_agent
from lab.host import wait_for
from lab.pod_resources import Grant, PodResources

PODS_AT_ONCE = 1000
ROUNDS = 40


def test_a_full_disk_costs_no_memory_and_no_holding(host):
    host.sh(f"mkdir -p {STATE}; mount -t tmpfs -o size=64m lab {STATE}")
    with PodResources(host) as kubelet:
        agent = start_agent(host)
        wait_for(lambda: query(host, "SELECT * FROM watches"), "the first write")
        host.sh(f"cat /dev/zero >{STATE}/filler", check=False)
        pid = host.run("pidof", "rocport-agent").stdout.strip()
        peaks = []
        for batch in range(ROUNDS):
            kubelet.list_only([Grant(f"job-{batch}-{n}", ["0000:da:00.0"]) for n in range(PODS_AT_ONCE)])
            kubelet.wait_for_calls(1)
            peaks.append(int(re.findall(r"VmHWM:\s*(\d+)", host.path(f"/proc/{pid}/status").read_text())[0]) >> 10)
            kubelet.wait_for_calls(1)
        kubelet.list_only([])
        print(f"peak memory: {peaks[9]} MiB after a quarter of the holdings, {peaks[-1]} MiB after all")
        assert peaks[-1] <= peaks[9] + 10
        assert agent.scrape().value("ledger_writable") == 0
        host.path(f"{STATE}/filler").unlink()
        wait_for(lambda: not list(host.path("/run/rocport/backlog").iterdir()), "the backlog to drain")
        agent.daemon.stop()
    assert query(host, "SELECT count(DISTINCT pod), count(*) FROM holdings") == [(ROUNDS * PODS_AT_ONCE,) * 2]
