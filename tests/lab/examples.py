"""The files of examples/, and stand-ins for the images that they name.

A stand-in has the real image's entry point, user, writable folders and place for ROCm. Its program says what it got.
"""

import contextlib
import http.client
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

from lab import hip, images, rocm
from lab.host import REPOSITORY, Host, wait_for
from lab.images import Seen, image_archive, parse_probe

FOLDER = REPOSITORY / "examples"
USER = 1000
OLLAMAS_HIP = "/usr/lib/ollama/rocm_v7_2/libamdhip64.so.7"
_PATH = "PATH=/usr/sbin:/usr/bin:/sbin:/bin"
_TELL = "id -u; echo --; probe; echo --; cat /dev/rocport/report; echo --; ls /opt/rocm/bin 2>/dev/null || :; echo --"
# A shell that is a container's first process ends on SIGTERM only through a trap.
_SERVE = "echo {text} >/tmp/index.html; trap exit TERM; busybox httpd -f -h /tmp -p {port} & wait"
_OLLAMA = f"""case $1 in
  serve) mkdir -p "$HOME/.ollama"; {_TELL}; {_SERVE.format(text="ollama", port=11434)} ;;
  list) test -e /tmp/index.html ;;
  pull) touch "$HOME/.ollama/$2" ;;
  *) exit 2 ;;
esac"""
_JELLYFIN = f"touch /config/library /cache/transcodes; {_TELL}; {_SERVE.format(text='jellyfin', port=8096)}"
_PYTHON = f'touch "$HOME/cache"; {_TELL}'
_TORCHRUN = f'for script; do :; done; test -s "$script"; {_PYTHON}'


def example(name: str) -> str:
    """Its text. Give the name as a literal, by which test_examples.py knows that the file has a test."""
    return (FOLDER / name).read_text()


@dataclass(frozen=True)
class Got:
    """What a stand-in's program has said. `lent` are the tools of the host's ROCm."""

    uid: int
    nodes: dict[str, Seen]
    report: str
    lent: list[str]

    @staticmethod
    def read(log: str) -> "Got":
        uid, nodes, report, lent, _ = log.split("--\n")
        return Got(int(uid), parse_probe(nodes), report, lent.split())


def owned(access: Mapping[str, str]) -> dict[str, Seen]:
    """The nodes of `access`, as a stand-in that runs as USER should find them."""
    return {path: Seen(result, USER, images.IMAGE_RENDER_GID, 0o660) for path, result in access.items()}


def page(host: Host, port: int) -> str:
    """What a server answers on the test host's loopback, once it is up."""
    def fetch() -> str | None:
        with host.network(), contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as client:
            try:
                client.request("GET", "/")
                return client.getresponse().read().decode().strip()
            except OSError:
                return None

    return wait_for(fetch, f"an answer on port {port}")


def _slim(host: Host, name: str, programs: Mapping[str, str]) -> str:
    """It could load the host's ROCm, so rocport has to decide against lending that."""
    root = rocm.slim_image(host, name, "debian13", "libelf.so.1", "libdrm.so.2", "libdrm_amdgpu.so.1", "libnuma.so.1",
                           "libstdc++.so.6", "libgcc_s.so.1", "libz.so.1", "libzstd.so.1")
    host.path(f"{root}/opt").mkdir()
    host.path(f"{root}/tmp").chmod(0o1777)
    for path, script in programs.items():
        host.write(root + path, f"#!/bin/sh -e\n{script}\n", 0o755)
    return root


def _add_ubuntus_user(host: Host, root: str) -> None:
    host.write(f"{root}/etc/passwd", f"{images.USERS}ubuntu:x:{USER}:{USER}::/home/ubuntu:/bin/sh\n")
    host.run("install", "--directory", "--mode=750", f"--owner={USER}", f"--group={USER}", f"{root}/home/ubuntu")


def _pack(host: Host, root: str, name: str, **config: list[str]) -> str:
    archive = f"/lab/archives/{os.path.basename(root)}.tar"
    layer = subprocess.check_output(host.command("tar", "-C", root, "-c", "."))
    host.write(archive, image_archive(name, layer, **config))
    return archive


def ollama(host: Host, name: str = "ollama/ollama:rocm") -> str:
    """Like the others, it returns the path of an archive that any engine loads."""
    root = _slim(host, "ollama", {"/bin/ollama": _OLLAMA})
    _add_ubuntus_user(host, root)
    host.write(root + OLLAMAS_HIP, "")
    return _pack(host, root, name, Entrypoint=["/bin/ollama"], Cmd=["serve"])


def jellyfin(host: Host) -> str:
    root = _slim(host, "jellyfin", {"/jellyfin/jellyfin": _JELLYFIN})
    host.run("mkdir", "--mode=777", f"{root}/config", f"{root}/cache")
    return _pack(host, root, "jellyfin/jellyfin:latest", Entrypoint=["/jellyfin/jellyfin"], Cmd=[])


def pytorch(host: Host) -> str:
    root = _slim(host, "pytorch", {"/bin/python3": _PYTHON, "/bin/torchrun": _TORCHRUN})
    _add_ubuntus_user(host, root)
    host.write(f"{root}/opt/rocm/lib/libamdhip64.so.7", "")
    return _pack(host, root, "rocm/pytorch:rocm7.2_ubuntu24.04_py3.12_pytorch_release_2.9.1")


def debian(host: Host) -> str:
    """Real Debian, with the stand-in for the driver."""
    return _pack(host, hip.plain_image(host), "debian:13", Env=[_PATH, "LD_PRELOAD=/stand-in.so"])
