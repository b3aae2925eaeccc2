"""Writes docs/top.svg: `rocport top` in tmux, on a simulated machine with real containers. Run it as root."""

import html
import re
import time
import uuid

from lab.doors import Door, Way
from lab.holders import Holders
from lab.host import REPOSITORY, Host
from lab.images import busybox
from lab.machine import GIB, Card, Machine
from lab.overruns import count, replace
from lab.terminal import Terminal

_COLUMNS, _ROWS, _WIDTH, _HEIGHT, _MARGIN = 80, 18, 9, 20, 12
_PAPER, _PLAIN = "#16181d", "#d8dee9"
_COLOURS = {31: "#ff6b6b", 32: "#7bd88f", 33: "#f5c563", 35: "#c792ea", 36: "#5ccfe6", 39: _PLAIN}
_LEVELS = "▁▂▃▄▅▆▇█"
# For each card its loads, watts and degrees.
_CARDS = [([96, 99, 40, 97, 100, 98, 35, 95, 99], 702, 78), ([0, 0, 10, 25, 60, 35, 75, 50, 64], 431, 63),
          ([30, 45, 40, 35, 50, 45, 55, 40, 42], 365, 58), ([90, 95, 85, 0, 0, 0, 0, 0, 0], 138, 41)]


def _machine() -> Machine:
    cards = [Card(f"0000:{n + 1}0:00.0", 0, 8 if n == 2 else 1, 192 * GIB, 90402, 0x74A1, files={
        "product_name": "AMD Instinct MI300X", "hwmon/hwmon0/power1_input": f"{watts}000000",
        "hwmon/hwmon0/temp1_input": f"{degrees}000"}) for n, (_, watts, degrees) in enumerate(_CARDS)]
    cards[3].files["ras/umc_err_count"] = "ue: 5\nce: 0"
    return Machine(cards)


def _start_users(host: Host) -> None:
    gpus = [device.gpu_id for device in host.machine.devices()]
    uid, pods = str(uuid.uuid4()), Holders(host)
    host.write("/var/log/containers/llama-tune-0_ml_trainer-c0ffee.log", "")
    pods.start("c0ffee", pod_uid=uid)
    count(host, pods.pid("c0ffee"), gpus[0], 171 * GIB)
    door = Door(host, Way("debian13", 2, "docker", "runc", "shim"))
    assert door.engine is not None and callable(door.engine)
    for name, gpu, gib in ("vllm", 1, 88), ("notebook", 1, 6), ("embedder", 2, 19), ("whisper", 3, 7), ("eval", 10, 40):
        door.engine.start([*door.options(str(gpu)), f"--name={name}"], busybox(host))
        count(host, int(door.engine("inspect", "--format={{.State.Pid}}", name).stdout), gpus[gpu], gib * GIB)


def _shapes(text: str, x: int, y: int, colour: str, styles: set[int]) -> str:
    """Block characters become rectangles, so that the picture does not depend on a font."""
    paint = f'fill="{_PAPER if 7 in styles else colour}"' + ' opacity=".6"' * (2 in styles)
    shapes = f'<rect x="{x}" y="{y}" width="{len(text) * _WIDTH}" height="{_HEIGHT}" fill="{colour}"/>' * (7 in styles)
    for part in re.finditer(f"([{_LEVELS}░])\\1*|[^ {_LEVELS}░]+", text):
        left, width = x + part.start() * _WIDTH, len(part[0]) * _WIDTH
        if part[1]:
            height = 16 if part[1] == "░" else 2 * (_LEVELS.index(part[1]) + 1)
            fill = f'fill="{colour}"' + ' opacity=".18"' * (part[1] == "░")
            shapes += f'<rect x="{left}" y="{y + 18 - height}" width="{width}" height="{height}" {fill}/>'
        else:
            bold = ' font-weight="bold"' * (1 in styles)
            shapes += f'<text x="{left}" y="{y + 15}" textLength="{width}" {paint}{bold}>{html.escape(part[0])}</text>'
    return shapes


def _svg(screen: str) -> str:
    rows, colour = [], _PLAIN
    styles: set[int] = set()
    for number, line in enumerate(screen.splitlines()):
        row, column = "", 0
        for codes, text in re.findall(r"(?:\x1b\[([\d;]*)m)?([^\x1b]*)", line):
            for code in map(int, filter(None, codes.split(";"))):
                styles, colour = (styles | {code}, _COLOURS.get(code, colour)) if code else (set(), _PLAIN)
            row += _shapes(text, _MARGIN + column * _WIDTH, _MARGIN + number * _HEIGHT, colour, styles)
            column += len(text)
        rows.append(row + "\n")
    size = f'width="{_COLUMNS * _WIDTH + 2 * _MARGIN}" height="{_ROWS * _HEIGHT + 2 * _MARGIN}"'
    return (f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" '
            f'font-size="15">\n<rect {size} rx="8" fill="{_PAPER}"/>\n{"".join(rows)}</svg>\n')


def main() -> None:
    with Host(machine=_machine()) as host, Terminal(host, _COLUMNS, _ROWS) as terminal:
        _start_users(host)
        terminal.enter("LANG=C.UTF-8 rocport top --interval 1")
        terminal.wait_for("q quit")
        for loads in zip(*(loads for loads, _, _ in _CARDS)):
            for card, load in zip(host.machine.cards, loads):
                replace(host, f"/sys/bus/pci/devices/{card.address}/gpu_busy_percent", f"{load}\n")
            time.sleep(1)
        terminal.wait_for(f" {_CARDS[1][0][-1]}% ")
        (REPOSITORY / "docs/top.svg").write_text(_svg(terminal.screen(attributes=True)))


if __name__ == "__main__":
    main()
