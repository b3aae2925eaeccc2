"""Running rocport-agent in a test host, and reading its metrics."""

import http.client
import re
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lab.host import Host, wait_for
from lab.machine import TOPOLOGY

PORT = 9487

# For Card.files: one of each kind of sensor.
SENSORS: dict[str, str | None] = {
    "gpu_busy_percent": "37", "mem_busy_percent": "5", "pcie_replay_count": "6",
    "current_link_speed": "2.5 GT/s PCIe", "max_link_speed": "16.0 GT/s PCIe",
    "current_link_width": "8", "max_link_width": "16",
    "aer_dev_correctable": "RxErr 1\nBadTLP 2\nTOTAL_ERR_COR 3", "aer_dev_nonfatal": "DLP 0\nTOTAL_ERR_NONFATAL 0",
    "aer_dev_fatal": "DLP 0\nTOTAL_ERR_FATAL 0",
    "ras/umc_err_count": "ue: 0\nce: 7\nde: 0", "ras/aca_gfx": "ue: 0\nce: 2\nde: 0",
    "ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : R", "ras/features": "feature mask: 0x3",
    **{f"hwmon/hwmon3/{name}": value for name, value in {
        "temp1_label": "edge", "temp1_input": "55000", "temp1_crit": "100000", "temp1_crit_hyst": "-273150",
        "temp2_label": "junction", "temp2_input": "61500", "temp2_crit": "110000", "temp3_input": "-4000",
        "power1_average": "212250000", "power1_input": "250000000", "power1_cap": "300000000",
        "freq1_label": "sclk", "freq1_input": "1700000000", "freq2_label": "mclk", "freq2_input": "1600000000",
        "in0_label": "vddgfx", "in0_input": "800", "fan1_input": "1200"}.items()}}


def http_get(host: Host, port: int, path: str, headers: Mapping[str, str] | None = None) -> str:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        with host.network():
            connection.connect()
        connection.request("GET", path, headers=dict(headers or {}))
        response = connection.getresponse()
        body = response.read().decode()
    finally:
        connection.close()
    if response.status != 200:
        raise RuntimeError(f"GET {path} gave {response.status}: {body}")
    return body


def show_dump(host: Host, sysfs: Path) -> None:
    """Puts a real machine's sysfs in place of the simulated one."""
    for folder in "devices", "bus", "class":
        shutil.rmtree(host.path(f"/sys/{folder}"), ignore_errors=True)
    shutil.copytree(sysfs, host.path("/sys"), symlinks=True, dirs_exist_ok=True)


@dataclass
class Sample:
    name: str
    labels: dict[str, str]
    value: float


class Metrics:
    def __init__(self, text: str) -> None:
        self.text = text
        self.samples = [Sample(name, dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value))
                        for name, labels, value in re.findall(r"^(\w+)(\{.*\})? (\S+)$", text, re.MULTILINE)]

    def select(self, name: str, **labels: str) -> list[Sample]:
        """`name` is without "rocport_". As in PromQL, an empty label is an absent one."""
        return [sample for sample in self.samples if sample.name == f"rocport_{name}"
                and all(sample.labels.get(key, "") == value for key, value in labels.items())]

    def value(self, name: str, **labels: str) -> float | None:
        """Of the one series that matches; None if there is none."""
        found = self.select(name, **labels)
        if len(found) > 1:
            raise ValueError(f"more than one series matches: {found}")
        return found[0].value if found else None


class Agent:
    def __init__(self, host: Host, *flags: str, env: Mapping[str, str] | None = None) -> None:
        self.host = host
        self.daemon = host.spawn("rocport-agent", *flags, env=env)
        self.daemon.wait_for_log("serving metrics")

    def hurry(self) -> None:
        """Makes it read the machine now rather than in a few seconds, as a new KFD generation does."""
        self.host.write(f"/sys/{TOPOLOGY}/generation_id", f"{time.monotonic_ns()}\n")

    def scrape(self) -> Metrics:
        return Metrics(http_get(self.host, PORT, "/metrics"))

    def wait_for_value(self, wanted: float | None, name: str, **labels: str) -> Metrics:
        """The first scrape in which the series has that value, or with None is gone."""
        def check() -> Metrics | None:
            metrics = self.scrape()
            return metrics if metrics.value(name, **labels) == wanted else None

        try:
            return wait_for(check, f"{name}{labels} to be {wanted}")
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.daemon.log()}") from None
