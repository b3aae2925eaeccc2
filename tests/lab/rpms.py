"""The RPMs, and what a Debian test host needs to take them with their dependencies checked."""

import shutil
import tempfile
from pathlib import Path

from lab import packages
from lab.host import REPOSITORY, Host
from lab.packages import run

_GLIBC = ["GLIBC_2.2.5", *(f"GLIBC_2.3.{patch}" for patch in (2, 3, 4)),
          *(f"GLIBC_2.{minor}" for minor in range(3, 35))]
# The sonames that Debian 12 and 13, Ubuntu 22.04 and 24.04 and RHEL 9 all have, with symbol versions that the oldest
# of each has. RHEL's libcurl has none.
RHEL_9: dict[str, list[str]] = {
    "ld-linux-x86-64.so.2": _GLIBC, "libc.so.6": _GLIBC, "libm.so.6": _GLIBC,
    "libgcc_s.so.1": ["GCC_3.0", "GCC_3.3", "GCC_3.3.1", "GCC_3.4", "GCC_4.0.0", "GCC_4.2.0", "GCC_4.3.0"],
    "libgnutls.so.30": ["GNUTLS_3_4", "GNUTLS_3_6_3"], "libsystemd.so.0": ["LIBSYSTEMD_209"],
    "libudev.so.1": ["LIBUDEV_183", "LIBUDEV_196"], "libcap.so.2": [], "libcurl.so.4": [], "libz.so.1": [],
}


def rpm(name: str) -> Path:
    (path,) = packages.folder().glob(f"{name}-{packages.version()}-*.rpm")
    return path


def _build(spec: Path, top: Path, *options: str) -> list[Path]:
    run("rpmbuild", "-bb", "--define", f"_topdir {top}", *options, spec)
    return list(top.glob("RPMS/*/*.rpm"))


def stage(host: Host) -> None:
    """Tells rpm that the system has RHEL 9's libraries, and puts the packages' next version in /lab/next."""
    provided = [f"{soname}({name})(64bit)" for soname, names in RHEL_9.items() for name in ["", *names]]
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        (work / "system.spec").write_text("Name: system\nVersion: 9\nRelease: 1\nSummary: System\nLicense: none\n"
                                          f"Provides: /bin/sh rtld(GNU_HASH) {' '.join(provided)}\n"
                                          "%description\n%files\n")
        (system,) = _build(work / "system.spec", work / "system")
        shutil.copy(system, host.path("/lab/system.rpm"))

        (work / "root").mkdir()
        for name in packages.NAMES[:-1]:
            run("sh", "-c", 'rpm2archive - <"$0" | tar -xz --exclude=./etc', rpm(name), cwd=work / "root")
        host.path("/lab/next").mkdir()
        for built in _build(REPOSITORY / "deploy/release/rocport.spec", work / "next",
                            f"--buildroot={work}/root", "--define", f"rocport_version {packages.version()}.1"):
            shutil.copy(built, host.path("/lab/next"))
    host.run("rpm", "--install", "/lab/system.rpm")
