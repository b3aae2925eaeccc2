"""The chart's script that loads amdgpu, under busybox. A stand-in takes modprobe's place, and loads nothing."""

import pytest

from lab.host import REPOSITORY
from lab.machine import Machine

GPU = {"0000:3d:00.0": (0x1002, "none")}
LOADS = "mkdir -p /sys/module/amdgpu"


@pytest.mark.parametrize("devices, modprobe, is_asked, words", [
    (GPU, LOADS, True, "loaded amdgpu"),
    (GPU, "true", True, "as it does a blacklisted module"),
    (GPU, "echo not found >&2; exit 1", True, "cannot load amdgpu: not found"),
    (GPU, None, False, "found no modprobe"),
    ({"0000:01:00.0": (0x10de, "none")}, LOADS, False, "no AMD GPU"),
    (None, LOADS, False, "loaded already"),
], ids=["loads", "blacklisted", "fails", "no-modprobe", "no-gpu", "has-driver"])
def test_it_says_what_came_of_it_and_always_succeeds(new_host, devices, modprobe, is_asked, words):
    host = new_host(machine=devices and Machine([], others=devices, has_kfd=False))
    host.path("/usr/sbin/modprobe").unlink(missing_ok=True)
    if modprobe:
        host.write("/usr/sbin/modprobe", f'#!/bin/sh\n[ "$1" = --version ] && exit\necho "$*" >/run/call\n{modprobe}\n',
                   0o755)
    script = (REPOSITORY / "deploy/helm/rocport/files/load-driver.sh").read_text()
    said = host.run("busybox", "sh", "-c", script).stdout
    assert words in said and host.read("/dev/termination-log") == said
    assert host.read("/run/call") == ("--use-blacklist amdgpu\n" if is_asked else None)
