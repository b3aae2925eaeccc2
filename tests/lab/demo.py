"""The steps of ./demo."""

import re
import sys

from lab import rocm, this_machine
from lab.engines import Docker
from lab.host import LIBRARIES, Host, Result

_SHOWN = re.compile(r"Permission denied|Unable to open|Uuid: +GPU|Name: +(gfx|Simulated|AMD (Radeon|Instinct))")
_ROCMINFO_NEEDS = ("libelf.so.1", "libz.so.1", "libzstd.so.1", "libdrm.so.2", "libdrm_amdgpu.so.1", "libnuma.so.1",
                   "libstdc++.so.6", "libgcc_s.so.1")


def _show(title: str, options: list[str], result: Result) -> str:
    output = re.sub(r"\x1b\[\d*m", "", result.stdout + result.stderr)
    print(f"\n== {title}\n$ docker run --user nobody {' '.join(options)} IMAGE /opt/rocm/bin/rocminfo")
    lines = [line for line in output.splitlines() if _SHOWN.search(line)] or output.splitlines()
    print(*(" ".join(line.split()) for line in lines), sep="\n")
    return output


def main() -> int:
    real = this_machine.has_gpus()
    print("Using this machine's AMD GPUs." if real else
          "This machine has no AMD GPU, so the demo uses a simulated host. Docker, rocminfo and the kernel's\n"
          "permission checks are real; sysfs and the driver's answers are not.")
    with Host(machine=this_machine.ThisMachine() if real else None) as host:
        tree = rocm.install(host)
        print(f"\n$ rocport list\n{host.run('rocport', 'list').stdout}", end="")
        host.run("rocport", "configure", "docker")
        docker = Docker(host, None)
        hidden = ["--user=nobody"] if real else ["--user=nobody", "--volume=/sys:/sys:ro"]
        command = rocm.ROCMINFO[-1:] if real else rocm.ROCMINFO

        full = rocm.slim_image(host, "with-rocm", None, *_ROCMINFO_NEEDS)
        host.sh(f"mkdir {full}/opt; cp -a {tree} {full}/opt/rocm; cp -a {tree}/lib/. {full}{LIBRARIES}")
        options = ["--device", "/dev/kfd", "--device", "/dev/dri"]
        denied = _show("Without rocport, in an image that holds ROCm", options,
                       docker.run([*hidden, *options], full, *command, check=False))

        slim = rocm.slim_image(host)
        size = int(docker("image", "inspect", "--format={{.Size}}", docker.image(slim)).stdout)
        options = ["--runtime", "rocport", "-e", "AMD_VISIBLE_DEVICES=0"]
        served = _show(f"With rocport, in an image of {size / 1e6:.1f} MB that has no ROCm, libelf, libdrm or libnuma",
                       options, docker.run([*hidden, *options], slim, *command, check=False))
    if "Permission denied" in denied and len(rocm.listed_gpus(served)) == 1:
        print("\nDenied without rocport; with it, the same user has the one GPU asked for, and the host's ROCm.")
        return 0
    print("\nThe demo did not go as it should.", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
