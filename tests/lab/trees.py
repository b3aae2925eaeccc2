"""Bootstrapped Debian trees that hold the engines, so that none is installed on this machine."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CACHE = Path(os.environ.get("ROCPORT_LAB_CACHE", "/var/cache/rocport-lab"))

_BASE = "runc containerd busybox-static iproute2 mount procps"
_ENGINES = f"{_BASE} crun docker.io podman uidmap acl kmod rocminfo strace"
_DEBIAN13 = f"{_ENGINES} docker-cli systemd-sysv udev dbus"
RELEASES = {
    # Only Docker: no compiler, no other engine, and too old a C library for any but the static programs.
    "debian11": ("bullseye", "docker.io busybox-static iproute2 mount procps systemd-sysv dbus usrmerge"),
    "debian12": ("bookworm", f"{_ENGINES} systemd-sysv dbus rpm libcurl4"),
    "debian13": ("trixie", _DEBIAN13),
    "guest": ("trixie", f"{_DEBIAN13} linux-image-amd64"),
    "guest12": ("bookworm", f"{_ENGINES} systemd-sysv udev dbus linux-image-amd64 apparmor libvirt0 libvirt-clients "
                            "libxml2-utils"),
    "testing": ("testing", f"{_BASE} docker.io docker-cli docker-compose docker-buildx"),
    # Not a host but a container's image, with nothing of ROCm's. rocm-smi is a Python program.
    "image": ("trixie", "python3"),
}


def mirror() -> str:
    """The Debian mirror that this machine's apt uses."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    found = subprocess.run(query, check=True, capture_output=True, text=True).stdout.split()
    if not found:
        raise RuntimeError("apt knows no Debian mirror; run apt-get update")
    return found[0]


def cached(name: str, recipe: str, make: Callable[[Path], None], cache: Path = CACHE) -> Path:
    """The path that `make` fills, made once for each recipe and safe against parallel runs."""
    cache.mkdir(parents=True, exist_ok=True)
    done = cache / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    with open(f"{done}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            print(f"preparing {done} (once)", file=sys.stderr, flush=True)
            partial = Path(f"{done}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            make(partial)
            partial.rename(done)
    return done


def tree(release: str) -> Path:
    """The root folder of one of RELEASES."""
    suite, packages = RELEASES[release]

    def bootstrap(target: Path) -> None:
        # Debian 12 does not know the keys that sign testing; Debian 13 does.
        keys = (tree("debian13") if release == "testing" else Path("/")) / "usr/share/keyrings"
        # Testing's index expires within a week, which a caching mirror outlives. Its signature is still checked.
        dated = ['--aptopt=Acquire::Check-Valid-Until "false"'] if release == "testing" else []
        subprocess.run(
            ["unshare", "--mount", "mmdebstrap", "--quiet", "--mode=root", "--variant=apt",
             f"--keyring={keys}/debian-archive-keyring.gpg", *dated,
             "--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/doc/*",
             f"--include={packages}", suite, str(target), mirror()],
            check=True, stdout=sys.stderr)

    return cached(release, f"{suite} {packages}", bootstrap)


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        print(*pool.map(tree, sys.argv[1:] or RELEASES), sep="\n")
