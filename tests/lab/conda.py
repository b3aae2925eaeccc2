"""Programs from conda-forge, for those that Debian lacks."""

import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from lab.trees import cached


def environment(name: str, packages: str) -> Path:
    """A folder with these packages. The test is skipped if they have to be fetched and micromamba is missing."""
    def install(target: Path) -> None:
        if not shutil.which("micromamba"):
            raise unittest.SkipTest(f"install micromamba, which fetches {name} from conda-forge")
        subprocess.run(["micromamba", "create", "--yes", "--quiet", "--prefix", str(target), "--override-channels",
                        "--channel", "conda-forge", *packages.split()], check=True, stdout=sys.stderr)

    return cached(name, packages, install)
