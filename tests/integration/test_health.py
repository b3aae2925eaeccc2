"""rocport health, and what the programs of one host know together."""

import json
import re
import shutil
import time

from lab.agent import PORT, Metrics, http_get
from lab.host import wait_for
from lab.machine import TOPOLOGY
from lab.plugin_node import FIRST, SECOND

RAS = f"/sys/bus/pci/devices/{SECOND}/ras"


def cards(host, *before):
    report = json.loads(host.run(*before, "rocport", "health", "--json").stdout)
    return {card["pci_address"]: card for card in report["cards"]}


def test_old_errors_are_accepted_until_there_is_another_or_a_new_driver(host):
    host.write(f"{RAS}/umc_err_count", "ue: 2\nce: 7\nde: 1\n")
    host.write(f"{RAS}/gpu_vram_bad_pages", "0x00000001 : 0x00001000 : R\n")
    table = host.run("rocport", "health").stdout
    assert re.search(rf"^{SECOND} +uncorrectable_errors +2 +- +1 +7 +1$", table, re.M)
    assert f"run `rocport health accept {SECOND}`" in table
    nobody = ["setpriv", "--reuid=65534"]
    assert "only root" in host.run(*nobody, "rocport", "health", "accept", "1", check=False).stderr

    assert "Accepted 2 uncorrectable errors" in host.run("rocport", "health", "accept", "1").stdout
    assert [cards(host, *nobody)[SECOND][key] for key in ("fault", "accepted_errors")] == ["none", 2]
    host.write(f"{RAS}/umc_err_count", "ue: 3\nce: 7\nde: 1\n")
    assert "counts 3 uncorrectable errors, and 2 were accepted" in cards(host)[SECOND]["reason"]

    host.sh(f"mv {RAS} {RAS}.unloaded")
    host.write(f"{RAS}/umc_err_count", "ue: 2\nce: 0\nde: 0\n")
    assert cards(host)[SECOND]["fault"] == "uncorrectable_errors"


def test_a_failed_recovery_is_known_to_a_later_program(host):
    def faults(error):
        sensor = f"/sys/devices/pci0000:da/{SECOND}/gpu_busy_percent"
        seen = cards(host, "strace", "-f", "-o/dev/null", "-P", sensor, f"--inject=read:error={error}")
        return [card["fault"] for card in seen.values()]

    assert faults("EOPNOTSUPP") == ["none", "none"]
    host.sh("rm -r /run/rocport-node")
    assert faults("ETIME") == ["none", "failed_recovery"]
    assert faults("EBUSY") == ["none", "lasting_reset"]
    assert cards(host)[SECOND]["fault"] == "none"


def test_a_lost_gpu_is_known_to_a_later_program(host):
    assert cards(host)[SECOND]["fault"] == "none"
    shutil.rmtree(host.path(f"/sys/{TOPOLOGY}/nodes/3"))
    assert {address: card["fault"] for address, card in cards(host).items()} == {FIRST: "none", SECOND: "vanished"}


def test_neither_pulses_nor_scrapes_read_the_counters_and_a_flood_of_scrapes_reads_no_sensor(host):
    started = time.monotonic()
    host.write(f"{RAS}/umc_err_count", "ue: 0\nce: 7\n")
    host.write(f"/sys/bus/pci/devices/{SECOND}/mem_busy_percent", "5\n")
    trace = host.write("/tmp/trace", "")
    agent = host.spawn("strace", "-f", "-e", "trace=openat", "-o", "/tmp/trace", "rocport-agent")
    agent.wait_for_log("watching 2 GPUs")

    def corrected():
        return Metrics(http_get(host, PORT, "/metrics")).value("gpu_ras_correctable_errors_total")

    assert {corrected() for _ in range(60)} == {7}
    opened = trace.read_text()
    # The bounds follow the time that it took, so a slow machine cannot fail it.
    seconds = time.monotonic() - started
    assert 1 <= opened.count("umc_err_count") <= 1 + seconds // 30
    assert 10 <= opened.count("mem_busy_percent") <= 11 + seconds // 2

    # What one program reads, the others take up.
    host.write(f"{RAS}/umc_err_count", "ue: 0\nce: 8\n")
    host.run("rocport", "health")
    wait_for(lambda: corrected() == 8, "the new count")
    assert trace.read_text().count("umc_err_count") <= 1 + (time.monotonic() - started) // 30
