"""A test host in which OpenCL runs for real, on this machine's PoCL."""

import json
from collections.abc import Mapping
from typing import Any

from lab import machine as machines
from lab.host import BUILD, Host

BURN = "/lab/bin/rocport-burn"
# Each of PoCL's "basic" devices is one thread. The simulated /sys says too little about processors for it.
_VARIABLES = {"POCL_DEVICES": "basic", "POCL_CACHE_DIR": "/tmp/pocl", "LD_PRELOAD": "/lab/tests/libopencl-faults.so",
              "HWLOC_SYNTHETIC": "numa:1(memory=4GB) core:1 pu:1"}
# They stand for the GPUs of the reference machine. tests/burn/opencl_faults.cpp explains the variables.
TWO_GPUS = {"POCL_DEVICES": "basic basic", "POSE_AS": "gpu"}


def pocl_host() -> Host:
    """It has no GPU at first. Its /usr is this machine's, since PoCL needs a compiler and a linker."""
    host = Host("debian12", machine=machines.no_driver(), binds={"/lab/bin": BUILD / "bin"})
    try:
        host.write("/etc/OpenCL/vendors/pocl.icd", "libpocl.so.2\n")
        host.run("mount", "--bind", "/lab/usr", "/usr")
    except BaseException:
        host.close()
        raise
    return host


def command(*options: str, env: Mapping[str, str] | None = None) -> list[str]:
    return ["env", *(f"{name}={value}" for name, value in (_VARIABLES | dict(env or {})).items()), BURN, *options]


def burn(host: Host, *options: str, env: Mapping[str, str] | None = None, seconds: int = 1) -> tuple[Any, str]:
    """The report and the log of a short run. Its exit status must agree with the report."""
    ran = host.run(*command("--json", f"--seconds={seconds}", *options, env=env), check=False)
    assert ran.stdout, ran.stderr
    report = json.loads(ran.stdout)
    assert ran.returncode == (0 if report["passed"] else 1), ran.stderr
    return report, ran.stderr
