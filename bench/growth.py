"""How time and memory grow when an input is ten times its size. Linear growth gives at most 10."""

import json
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.harness import Case, report, time_in_turn
from lab import bundles
from lab.engines import SHIM
from lab.host import BIN, Host
from lab.ledgers import HOUR, Gpu, Held, write_ledger
from lab.machine import Card, Machine
from lab.price_lists import LABORIOUS


def edit(host: Host, text: str, name: str, *command: str) -> Case:
    folder = bundles.write(host, text)
    host.write(f"{folder}/fresh", text)
    return Case([word.format(folder) for word in command], (f"{folder}/fresh", f"{folder}/{name}"))


def spec(host: Host, size: int) -> Case:
    config = bundles.spec("root", env=[f"V{n}=x" for n in range(size)],
                          annotations={f"key{n}": "x" for n in range(size)} | {"rocport.gpus": "0"})
    config["mounts"] += [bundles.bind(f"/a/{n}", f"/b/{n}") for n in range(size)]
    return edit(host, json.dumps(config), "config.json", SHIM, "create", "-b", "{}", "box")


def docker(host: Host, size: int) -> Case:
    text = json.dumps({"runtimes": {f"r{n}": {"path": "/x"} for n in range(size)}}, indent=2)
    return edit(host, text, "daemon.json", f"{BIN}/rocport", "configure", "docker", "--dry-run",
                "--config={}/daemon.json")


def containerd(host: Host, size: int) -> Case:
    mirrors = (f'[plugins."io.containerd.grpc.v1.cri".registry.mirrors.m{n}]\nendpoint = ["x"]\n' for n in range(size))
    return edit(host, "version = 2\n" + "".join(mirrors), "config.toml",
                f"{BIN}/rocport", "configure", "containerd", "--dry-run", "--config={}/config.toml")


def gpus(host: Host, size: int) -> Case:
    Machine([Card(f"{n:04x}:03:00.0") for n in range(size)]).write_sysfs(host.path(f"/srv/{size}"))
    return Case([f"{BIN}/rocport", "list", "--json", "--sysfs", f"/srv/{size}"])


def prices(shape: str, host: Host, size: int) -> Case:
    host.write(f"/srv/{shape}-{size}.csv", LABORIOUS[shape](size))
    return Case([f"{BIN}/rocport", "usage", "/srv/ledger.db", f"--prices=/srv/{shape}-{size}.csv"])


def main() -> None:
    inputs: list[tuple[str, Callable[[Host, int], Case], int]] = [
        ("config.json entries", spec, 1000), ("Docker runtimes", docker, 500), ("containerd tables", containerd, 500),
        ("GPUs", gpus, 64),
        *((f"bytes of prices ({shape})", partial(prices, shape), 100_000) for shape in LABORIOUS)]
    with Host() as host:
        host.write(bundles.SETTINGS, 'runtime = "/lab/tests/nothing"\n')
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(write_ledger(Path(folder, "ledger.db"), [Held(0, HOUR, Gpu())]), host.path("/srv"))
        for what, make, size in inputs:
            small, large = time_in_turn(host, [make(host, size), make(host, size * 10)], 9)
            report(f"{size} to {size * 10} {what}: time", large.milliseconds / small.milliseconds, "times", 10)
            report(f"{size} to {size * 10} {what}: memory", large.peak_megabytes / small.peak_megabytes, "times", 10)


if __name__ == "__main__":
    main()
