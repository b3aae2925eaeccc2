"""The README's first example, as it is printed, on the platform that it names and on the next."""

import re

import pytest

from lab import hip, rocm
from lab.host import REPOSITORY
from lab.systemd_host import SystemdHost

README = (REPOSITORY / "README.md").read_text()
# A GPU host's containers see its GPUs in their own sysfs, and have a driver to talk to.
RUNC_WITH_SIMULATED_SYSFS = r"""#!/bin/sh
for word; do
  [ "$previous" != --bundle ] ||
    sed -i 's#"type":"sysfs","source":"sysfs","options":\[#"type":"bind","source":"/sys","options":["rbind",#' \
      "$word/config.json"
  previous=$word
done
exec /usr/sbin/runc "$@"
"""


def session():
    """The first console block, as [(command, its output)]."""
    block = re.search(r"```console\n(.*?)```", README, re.DOTALL)[1]
    return re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE)


@pytest.fixture(params=["debian12", "debian13"])
def gpu_host(request):
    """Docker is running, and has the image. The build's programs stand for those that the README installs."""
    with SystemdHost(request.param) as host:
        host.write("/usr/bin/sudo", '#!/bin/sh\nexec "$@"\n', 0o755)
        host.write("/usr/local/sbin/runc", RUNC_WITH_SIMULATED_SYSFS, 0o755)
        host.write("/etc/docker/daemon.json", '{"iptables": false, "ip6tables": false}')
        host.sh(f"systemctl start docker; tar -C {hip.plain_image(host)} -c . | "
                "docker import --change 'ENV LD_PRELOAD=/stand-in.so' - debian:13")
        yield host


def test_the_first_example_prints_what_the_readme_shows(gpu_host):
    (configure,) = re.findall(r"^sudo rocport configure .*", README, re.MULTILINE)
    gpu_host.sh(configure)
    (nodes, shown_nodes), (rocminfo, shown_target) = session()
    assert gpu_host.sh(nodes).stdout == shown_nodes
    rocm.install(gpu_host)
    assert gpu_host.sh(rocminfo).stdout == shown_target
