"""What operators install: a clone of the project, the Debian packages built from it, and the container image."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from lab.guest import Guest
from lab.host import BUILD, LIBRARIES, REPOSITORY, Host
from lab.trees import cached, mirror, tree

NAMES = ("rocport", "rocport-kubernetes", "rocport-amd-compat")
# With the release preset's flags, ccache has every object already, and a second build only links.
RELEASE_FLAG = "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON"
# A test host borrows libraries from this machine, which would hide a dependency that a package does not declare.
FORGET_LENT_LIBRARIES = f"find {LIBRARIES} -maxdepth 1 -lname '/lab/*' -delete"


def run(*command: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """On this machine, not in a test host."""
    result = subprocess.run(command, cwd=cwd, env=os.environ | dict(env or {}), capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"{command} exited with {result.returncode}:\n{result.stdout[-8000:]}{result.stderr}")
    return result.stdout


@contextlib.contextmanager
def _snapshot() -> Iterator[str]:
    """A repository with the project as it is now, committed or not. What git ignores is left behind."""
    with tempfile.TemporaryDirectory() as origin:
        git = ["git", f"--git-dir={origin}", f"--work-tree={REPOSITORY}", "-c", "user.name=lab", "-c", "user.email=lab"]
        run("git", "init", "--bare", origin)
        run(*git, "add", "--all", cwd=REPOSITORY)
        run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=Snapshot")
        yield origin


def clone(target: Path) -> Path:
    """The project as it is now, fetched from a git URL."""
    with _snapshot() as origin:
        run("git", "clone", f"file://{origin}", target)
    return target


def cache_environment(source: Path) -> dict[str, str]:
    """Lets a build one folder below `source` find the main build's objects in ccache.

    ccache keys on the locale, which both Python and debhelper change. debhelper also moves HOME.
    """
    locale = [each for each in Path("/proc/self/environ").read_text(errors="replace").split("\0")
              if each.startswith("LC_")]
    return {"CCACHE_DIR": run("ccache", "--get-config", "cache_dir").strip(), "CCACHE_BASEDIR": str(source),
            "CMAKE_CXX_COMPILER_LAUNCHER": ";".join(["env", "-uLC_ALL", "-uLC_CTYPE", *locale, "ccache"])}


@functools.cache
def _sources() -> str:
    """An id of all that clone() would fetch."""
    with _snapshot() as origin:
        return run("git", f"--git-dir={origin}", "rev-parse", "HEAD^{tree}")


def _built_once(name: str, make: Callable[[Path], None]) -> Path:
    """Shared by pytest's workers, and kept until the sources change."""
    def replace(target: Path) -> None:
        for stale in target.parent.glob(f"{name}-*/"):
            shutil.rmtree(stale)
        target.mkdir()
        make(target)

    return cached(name, _sources(), replace, BUILD / "packages")


def folder() -> Path:
    """Holds the packages and their .changes file."""
    def build(target: Path) -> None:
        source = clone(target / "source")
        run("dpkg-buildpackage", "--build=binary", "--no-sign", cwd=source, env={
            "DEB_BUILD_OPTIONS": "noautodbgsym", "DEB_CPPFLAGS_SET": "", "DEB_CXXFLAGS_SET": "",
            "EXTRA_CMAKE_FLAGS": RELEASE_FLAG, "DPKG_DEB_COMPRESSOR_LEVEL": "1", **cache_environment(source)})
        shutil.rmtree(source)

    return _built_once("debs", build)


def deb(name: str) -> Path:
    (path,) = folder().glob(f"{name}_*.deb")
    return path


def _fetch_dependencies(release: str, target: Path) -> None:
    """Downloads the libraries that the packages need and that one of the lab's trees lacks."""
    (target / "partial").mkdir(parents=True)
    run("apt-get", "install", "--download-only", "--yes", "--no-install-recommends", "--no-remove",
        f"-oDir::State::status={tree(release)}/var/lib/dpkg/status", f"-oDir::Cache::archives={target}",
        "-oDir::Cache::pkgcache=", "-oDebug::NoLocking=1", "-oAPT::Sandbox::User=root", *map(deb, NAMES))


def _write_next_version(name: str, target: Path) -> None:
    """The package as a later release would be: another version, and another commented settings file."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, name)
        run("dpkg-deb", "--raw-extract", deb(name), root)
        control = root / "DEBIAN/control"
        version = run("dpkg-deb", "--field", deb(name), "Version").strip()
        control.write_text(re.sub(rf"(Version: |rocport \(>?= ){re.escape(version)}", r"\g<0>+1", control.read_text()))
        for settings in root.rglob("config.toml"):
            settings.write_text(settings.read_text() + "# A later release says more.\n")
        target.mkdir(parents=True, exist_ok=True)
        run("dpkg-deb", "--build", "-Znone", root, target)


def stage(host: Host) -> None:
    """Puts the packages and what they need in /lab/debs, and their next version in /lab/debs/next."""
    with tempfile.TemporaryDirectory() as scratch:
        debs = Path(scratch, "debs")
        _fetch_dependencies(host.release, debs)
        for name in NAMES:
            shutil.copy(deb(name), debs)
            _write_next_version(name, debs / "next")
        shutil.copytree(debs, host.path("/lab/debs"))


def engine_files(system: Host | Guest) -> str:
    """The name and checksum of every file that configures an engine."""
    return system.sh("find /etc/docker /etc/containerd /etc/containers /usr/share/containers -type f | sort | "
                     "xargs sha256sum").stdout


def image() -> Path:
    def build(target: Path) -> None:
        run("unshare", "--mount", REPOSITORY / "deploy/image/build", deb("rocport"), deb("rocport-kubernetes"),
            target / "image.tar", mirror())

    return _built_once("image", build) / "image.tar"
