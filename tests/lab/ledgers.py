"""Ledgers with chosen holdings, made by the product's own writer."""

import json
import sqlite3
import subprocess
from collections.abc import Iterable
from contextlib import closing
from dataclasses import astuple, dataclass
from pathlib import Path

from lab.host import BUILD, REPOSITORY

HOUR = 3_600_000
# 2026-03-01T00:00:00Z
MARCH = 1_772_323_200_000


@dataclass
class Gpu:
    name: str = "pci-0000-3d-00.0"
    model: str = "AMD Instinct MI210"
    device_id: str = "0x740f"
    gfx_target: str = "gfx90a"
    partitions: int = 1
    gib: int = 64


@dataclass
class Held:
    """Times are milliseconds from MARCH."""

    start: int
    end: int
    gpu: Gpu
    container: str = "main"
    namespace: str = ""
    pod: str = ""
    pod_uid: str = ""
    share_gib: int = 0
    ending: int = 1
    name: str = ""
    image: str = ""
    owner: str = ""
    pod_labels: dict[str, str] | None = None
    namespace_labels: dict[str, str] | None = None
    usable: bool = True
    busy: int | str = ""
    slice_of: int = 0


def write_ledger(path: Path, holdings: Iterable[Held], node: str = "node-1") -> Path:
    """Adds to the ledger if there is one. A holding's key is its node and its place in `holdings`."""
    lines = ("\x1f".join(map(str, [f"{node}.{place}", held.namespace, held.pod, held.pod_uid, held.container,
                                   *astuple(held.gpu), held.share_gib, MARCH + held.start, MARCH + held.end,
                                   held.ending, held.name, held.image, held.owner,
                                   *("" if each is None else json.dumps(each)
                                     for each in (held.pod_labels, held.namespace_labels)),
                                   int(held.usable), held.busy, held.slice_of]))
             for place, held in enumerate(holdings))
    subprocess.run([BUILD / "tests/fill-ledger", path, node], input="\x1e".join(lines).encode(), check=True)
    return path


def as_version_1(ledger: Path, target: Path, node: str) -> Path:
    """Its holdings in a file of the first release, which is named after `node`."""
    target.write_bytes((REPOSITORY / "tests/integration/ledger-v1.db").read_bytes())
    with closing(sqlite3.connect(target, isolation_level=None)) as old:
        old.execute("ATTACH ? AS new", [str(ledger)])
        for table in "node", "gpus", "holdings":
            columns = ", ".join(row[1] for row in old.execute(f"PRAGMA main.table_info({table})"))
            old.executescript(f"DELETE FROM main.{table}; INSERT INTO main.{table} SELECT {columns} FROM new.{table}")
        old.execute("UPDATE main.node SET name = ?", [node])
    return target
