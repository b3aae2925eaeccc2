"""systemd's units, in a test host or in a guest."""

import os
import subprocess
import tempfile
from pathlib import Path

from lab.guest import Guest
from lab.host import BUILD
from lab.systemd_host import SystemdHost

System = SystemdHost | Guest


def journal(system: System, *units: str) -> str:
    """What these units have logged since the last boot."""
    # journalctl fails if a pattern matches no unit.
    return system.run("journalctl", "--boot", "--output=cat", *(f"--unit={unit}" for unit in units), check=False).stdout


def unit_property(system: System, unit: str, name: str) -> str:
    return system.run("systemctl", "show", "--value", f"--property={name}", unit).stdout.strip()


def install_our_units(system: System) -> None:
    """For a system that has the build's programs. None is enabled."""
    with tempfile.TemporaryDirectory() as staged:
        # The install script leaves each unit in the build folder on its way.
        subprocess.run(["flock", BUILD / "deploy", "cmake", "--install", BUILD / "deploy", "--prefix", "/usr/local"],
                       check=True, env=os.environ | {"DESTDIR": staged}, stdout=subprocess.DEVNULL)
        for unit in Path(staged).glob("usr/local/lib/systemd/system/*"):
            system.write(f"/{unit.relative_to(staged)}", unit.read_bytes())
