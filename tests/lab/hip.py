"""Whole ROCm trees with HIP, and a plain Debian image to run programs on them."""

import shutil
import subprocess
import sys
from pathlib import Path

from lab import conda
from lab.host import BUILD, LIBRARIES, Host
from lab.trees import cached, mirror, tree

# Where a test host has the tree.
ROCM = "/opt/rocm"
# CI runs the first.
TREES = ("conda-forge", "debian13")

_DEBIAN_PACKAGES = "libamdhip64-5 libhiprtc-builtins5 rocm-smi rocm-device-libs-17"
_DEBIAN_LIBRARIES = "libhsa* libamd* libhip* librocm* libLLVM-17* libz3* libxml2* libedit* libbsd*"


def _lay_out_debians(target: Path) -> None:
    """ROCm 6.1.2 with HIP 5.7, as AMD's packages would place it. libelf, libdrm and libnuma stay outside it."""
    unpacked, lib = target / "unpacked", target / "lib"
    lib.mkdir(parents=True)
    subprocess.run(["unshare", "--mount", "mmdebstrap", "--quiet", "--mode=root", "--variant=extract",
                    f"--include={_DEBIAN_PACKAGES}", "trixie", str(unpacked), mirror()], check=True, stdout=sys.stderr)
    for pattern in _DEBIAN_LIBRARIES.split():
        for library in (unpacked / LIBRARIES[1:]).glob(pattern):
            library.rename(lib / library.name)
    for source, place in (("lib/llvm-17", "lib/llvm"), ("bin/rocm-smi", "bin/rocm-smi"),
                          ("libexec/rocm_smi", "libexec/rocm_smi")):
        (target / place).parent.mkdir(exist_ok=True)
        (unpacked / "usr" / source).rename(target / place)
    shutil.rmtree(unpacked)
    # Debian's rocm-smi looks for its library there.
    (lib / Path(LIBRARIES).name).symlink_to(".")
    (target / ".info").mkdir()
    (target / ".info/version").write_text("6.1.2\n")


def rocm_tree(name: str) -> Path:
    """One of TREES."""
    if name == "conda-forge":
        return conda.environment("rocm", "hip-runtime-amd=6.3.3 rocm-smi=7.0.2")
    return cached("rocm", f"{_DEBIAN_PACKAGES} {_DEBIAN_LIBRARIES}", _lay_out_debians)


def plain_image(host: Host, name: str = "debian") -> str:
    """Debian 13 with Python, and the stand-in for the driver. Returns its folder."""
    root = f"/lab/images/{name}"
    host.path("/lab/images").mkdir(exist_ok=True)
    subprocess.run(["cp", "-a", tree("image"), host.path(root)], check=True)
    shutil.copy(BUILD / "tests/libstand-in.so", host.path(f"{root}/stand-in.so"))
    return root


def hip_image(host: Host, rocm: Path) -> str:
    """The plain image with hip-program, which needs that tree's libraries by soname and has no search path."""
    root = plain_image(host)
    # Before ROCm 6, hipRTC was part of libamdhip64.
    libraries = [*rocm.glob("lib/libamdhip64.so.?"), *rocm.glob("lib/libhiprtc.so.?")]
    subprocess.run(["c++", "-o", host.path(f"{root}/usr/bin/hip-program"), BUILD / "tests/libhip-program.a", *libraries,
                    "-Wl,--allow-shlib-undefined"], check=True)
    return root
