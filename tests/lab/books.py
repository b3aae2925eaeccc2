"""The ledger that a real agent keeps in a test host."""

import json
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from lab.agent import Agent
from lab.host import Host, wait_for

STATE = "/var/lib/rocport"
LEDGER = f"{STATE}/ledger.db"
# The agent's clock and ours are read a little apart, and it rounds to milliseconds.
SLACK = 0.01


def bill(host: Host, *options: str) -> dict[str, Any]:
    """The report's lines by container; none while there is no ledger."""
    result = host.run("rocport", "usage", "--format=json", *options, check=False)
    return {line["container"]: line for line in json.loads(result.stdout)["lines"]} if result.returncode == 0 else {}


def seconds(host: Host, name: str, *options: str) -> float:
    return float(bill(host, *options).get(name, {"gpu_seconds": -1})["gpu_seconds"])


def query(host: Host, statement: str) -> list[Any]:
    """On a copy, since SQLite cannot open a path inside a test host."""
    with closing(sqlite3.connect(":memory:")) as copy:
        copy.deserialize(host.path(LEDGER).read_bytes())
        return copy.execute(statement).fetchall()


def wait_until_drained(host: Host) -> None:
    wait_for(lambda: not list(host.path("/run/rocport").glob("*/*.held")), "the holding files to go")


def start_agent(host: Host, *flags: str, env: Mapping[str, str] | None = None) -> Agent:
    agent = Agent(host, *flags, env=env)
    wait_for(host.path(LEDGER).exists, "the ledger")
    return agent


def wait_for_seconds(agent: Agent, name: str, least: float) -> None:
    """Until the agent has counted that much, written or not."""
    wait_for(lambda: (agent.scrape().value("container_gpu_held_seconds_total", container=name) or 0) >= least, name)
