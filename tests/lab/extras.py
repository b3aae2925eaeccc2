"""Programs of Debian 13 that few tests need, and that are therefore kept out of its tree."""

import subprocess
import sys
from pathlib import Path

from lab.host import Host
from lab.trees import cached, mirror

_PACKAGES = "runsc criu libjansson4 libnet1 libnftables1 libnftnl11 libnl-3-200 libprotobuf-c1"


def _unpack(target: Path) -> None:
    fetch = f'cd "$1"; APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq download {_PACKAGES}; ' \
            'for deb in *.deb; do dpkg-deb --extract "$deb" extras; rm "$deb"; done'
    subprocess.run(["unshare", "--mount", "mmdebstrap", "--quiet", "--mode=root", "--variant=extract",
                    "--include=libc6", f"--extract-hook={fetch}", "trixie", str(target), mirror()],
                   check=True, stdout=sys.stderr)


def add_gvisor_and_criu(host: Host) -> None:
    """To a Debian 13 test host."""
    subprocess.run(["cp", "-a", cached("extras", _PACKAGES, _unpack) / "extras/usr", host.path("/")], check=True)
