"""What operators install: a clone of the project, and the artifacts that ./release makes of it."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from lab.guest import Guest
from lab.host import BUILD, LIBRARIES, REPOSITORY, Host
from lab.trees import cached, tree

NAMES = ("rocport", "rocport-agent", "rocport-kubernetes", "rocport-amd-compat")
# With the release preset's flags, ccache has every object already, and a second build only links.
RELEASE_FLAG = "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON"
_DATE = "2026-12-24T12:00:00Z"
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
        run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=Snapshot", env={"GIT_COMMITTER_DATE": _DATE})
        yield origin


def clone(target: Path) -> Path:
    """The project as it is now, fetched from a git URL."""
    with _snapshot() as origin:
        run("git", "clone", f"file://{origin}", target)
    return target


@functools.cache
def _sources() -> str:
    """An id of all that clone() would fetch."""
    with _snapshot() as origin:
        return run("git", f"--git-dir={origin}", "rev-parse", "HEAD^{tree}")


def release(target: Path, *options: str, env: Mapping[str, str] | None = None) -> Path:
    """Runs ./release in a clone, and leaves its dist/ at `target`. Every run on the same sources has the same date."""
    with tempfile.TemporaryDirectory() as scratch:
        source = clone(Path(scratch, "source"))
        run("unshare", "--mount", source / "release", *options, env=env)
        shutil.move(source / "dist", target)
    return target


def folder() -> Path:
    """What ./release writes. Shared by pytest's workers, and kept until the sources change."""
    def replace(target: Path) -> None:
        for stale in target.parent.glob("release-*/"):
            shutil.rmtree(stale)
        release(target)

    return cached("release", _sources(), replace, BUILD / "packages")


def version() -> str:
    return (REPOSITORY / "VERSION").read_text().strip()


def deb(name: str) -> Path:
    (path,) = folder().glob(f"{name}_*.deb")
    return path


def tarball() -> Path:
    return folder() / f"rocport-{version()}-linux-x86_64.tar.gz"


def image() -> Path:
    return folder() / f"rocport-{version()}-image.tar"


def fetch_dependencies(system: str, target: Path, debs: Iterable[Path]) -> None:
    """Downloads the libraries that the packages need and that one of the lab's trees lacks."""
    (target / "partial").mkdir(parents=True)
    run("apt-get", "install", "--download-only", "--yes", "--no-install-recommends", "--no-remove",
        f"-oDir::State::status={tree(system)}/var/lib/dpkg/status", f"-oDir::Cache::archives={target}",
        "-oDir::Cache::pkgcache=", "-oDebug::NoLocking=1", "-oAPT::Sandbox::User=root", *debs)


def _write_next_version(name: str, target: Path) -> None:
    """The package as a later release would be: another version, and another commented settings file."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, name)
        run("dpkg-deb", "--raw-extract", deb(name), root)
        control = root / "DEBIAN/control"
        ours = rf"(Version: |rocport[a-z-]* \(>?= ){re.escape(version())}"
        control.write_text(re.sub(ours, r"\g<0>+1", control.read_text()))
        for settings in root.rglob("config.toml"):
            settings.write_text(settings.read_text() + "# A later release says more.\n")
        target.mkdir(parents=True, exist_ok=True)
        run("dpkg-deb", "--build", "-Znone", root, target)


def stage(host: Host) -> None:
    """Puts the packages and what they need in /lab/debs, and their next version in /lab/debs/next."""
    with tempfile.TemporaryDirectory() as scratch:
        debs = Path(scratch, "debs")
        fetch_dependencies(host.release, debs, map(deb, NAMES))
        for name in NAMES:
            shutil.copy(deb(name), debs)
            _write_next_version(name, debs / "next")
        shutil.copytree(debs, host.path("/lab/debs"))


def engine_files(system: Host | Guest) -> str:
    """The name and checksum of every file that configures an engine."""
    return system.sh("find /etc/docker /etc/containerd /etc/containers /usr/share/containers -type f | sort | "
                     "xargs sha256sum").stdout


def etc(system: Host | Guest) -> str:
    """Everything in /etc: its name, kind, mode, owner, and a link's target or a file's checksum."""
    return system.sh("cd /etc; find . -printf '%p %y %m %U:%G %l\\n' | sort; "
                     "find . -type f -print0 | sort -z | xargs -0 sha256sum").stdout
