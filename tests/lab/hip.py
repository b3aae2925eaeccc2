"""Whole ROCm trees with HIP, and a plain Debian image to run programs on them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from lab import conda
from lab.host import BUILD, LIBRARIES, Host
from lab.trees import cached, mirror, tree

# Where a test host has the tree.
ROCM = "/opt/rocm"
TORCH_LIBRARIES = "/usr/local/lib/python3.13/dist-packages/torch/lib"
# CI runs the first.
TREES = ("conda-forge", "debian13")

_CONDA_PACKAGES = "hip-runtime-amd=6.3.3 rocm-smi=7.0.2"
_DEBIAN_TOOLS = "rocminfo clinfo ocl-icd-libopencl1 rocm-opencl-icd"
_DEBIAN_PACKAGES = "libamdhip64-5 libhiprtc-builtins5 rocm-smi rocm-device-libs-17 libclang-common-17-dev"
_DEBIAN_LIBRARIES = "libhsa* libamd* libhip* librocm* libLLVM-17* libz3* libxml2* libedit* libbsd*"


def _add_debians_tools(target: Path) -> None:
    """rocminfo, clinfo and the OpenCL runtime. They run on any ROCm 6, and conda-forge has none of them for it."""
    unpacked = target / "unpacked"
    fetch = f'cd "$1"; APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq download {_DEBIAN_TOOLS}; ' \
            'for deb in *.deb; do dpkg-deb --extract "$deb" .; done'
    subprocess.run(["unshare", "--mount", "mmdebstrap", "--quiet", "--mode=root", "--variant=extract",
                    "--include=libc6", f"--extract-hook={fetch}", "trixie", str(unpacked), mirror()],
                   check=True, stdout=sys.stderr)
    for tool in "rocminfo", "clinfo":
        (unpacked / "usr/bin" / tool).rename(target / "bin" / tool)
    for library in [*unpacked.glob(f"{LIBRARIES[1:]}/libOpenCL.so*"), unpacked / LIBRARIES[1:] / "libamdocl64.so"]:
        library.rename(target / "lib" / library.name)
    shutil.rmtree(unpacked)


def _lay_out_condas(target: Path) -> None:
    subprocess.run(["cp", "-al", conda.environment("rocm", _CONDA_PACKAGES), target], check=True)
    _add_debians_tools(target)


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
    _add_debians_tools(target)


def rocm_tree(name: str) -> Path:
    """One of TREES."""
    if name == "conda-forge":
        return cached("rocm", f"{_CONDA_PACKAGES} {_DEBIAN_TOOLS}", _lay_out_condas)
    return cached("rocm", f"{_DEBIAN_PACKAGES} {_DEBIAN_LIBRARIES} {_DEBIAN_TOOLS}", _lay_out_debians)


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


def torch_image(host: Host) -> str:
    """The plain image with ROCm 6.0 where PyTorch's wheel keeps it: beside torch, and unknown to the loader."""
    root = plain_image(host, "torch")
    source, target = conda.environment("rocm", "hip-runtime-amd=6.0.2") / "lib", host.path(root + TORCH_LIBRARIES)
    target.mkdir(parents=True)
    needed = subprocess.check_output(["ldd", source / "libamdhip64.so.6"], text=True)
    for name in "libamdhip64.so.6", *re.findall(rf"(\S+) => {re.escape(str(source))}/", needed):
        shutil.copy(source / name, target)
    return root
