"""Cards that can be split, and a thread that answers writes to their mode files as the driver would."""

import shutil
import threading
import time

from lab.host import Host
from lab.machine import GIB, TOPOLOGY, Card, Machine

PARTITIONS = {"SPX": 1, "DPX": 2, "QPX": 4, "CPX": 8}


def splittable(*partitions: int) -> Machine:
    """Cards at 0000:10:00.0, 0000:11:00.0 and so on, each split in that many and with one memory mode."""
    return Machine([Card(f"0000:{0x10 + n:02x}:00.0", 0, count, 192 * GIB, 90402, 0x74A1, dies=8,
                         files={"current_memory_partition": "NPS1"}) for n, count in enumerate(partitions)])


class Driver:
    """The real one acts before the write returns. This one is slower, which the command must bear with."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.changes: list[tuple[str, str]] = []
        # While it is clear, a change that has been asked for does not begin.
        self.may_go_on = threading.Event()
        self.may_go_on.set()
        # How long no GPU of the host has a KFD node.
        self.rebuild_seconds = 0.2
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def __enter__(self) -> "Driver":
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self.may_go_on.set()
        self._thread.join()

    def _serve(self) -> None:
        while not self._stopped.wait(0.02):
            for card in self.host.machine.cards:
                mode = (self.host.read(f"/sys/bus/pci/devices/{card.address}/current_compute_partition") or "").strip()
                if PARTITIONS.get(mode, card.partitions) != card.partitions:
                    self.changes.append((card.address, mode))
                    self.may_go_on.wait()
                    self._split(card, PARTITIONS[mode])

    def _split(self, card: Card, partitions: int) -> None:
        card.partitions = partitions
        for node in self.host.path(f"/sys/{TOPOLOGY}/nodes").iterdir():
            shutil.rmtree(node)
        time.sleep(self.rebuild_seconds)
        self.host.machine.write_new_gpus(self.host.path("/sys"), 1 + len(self.changes))
