"""The tarball's installer on hosts with only Docker, beginning with the README's own commands."""

import re

import pytest

from lab import packages
from lab.docker_host import access_of, add_debian_image, add_rocm, docker_host, start_holder
from lab.host import REPOSITORY, wait_for
from lab.images import opens
from lab.packages import etc
from lab.units import unit_property

README = (REPOSITORY / "README.md").read_text()
UNPACK = "cd /root; tar -xzf /lab/dist/rocport-*-linux-x86_64.tar.gz"
OUTSIDE_ETC = "find /usr/local /opt /srv /var/lib/rocport /run/cdi -not -path /run/cdi 2>/dev/null | sort"


@pytest.mark.parametrize("release", ["debian11", "debian12", "debian13"])
def test_three_commands_of_the_readme_lead_to_rocminfo_and_removal_leaves_nothing(release):
    block = re.search(r"```console\n(.*?)```", README, re.DOTALL)[1]
    session = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE)
    (uninstall,) = re.findall(r"`(sudo \S+/uninstall)`", README)
    assert "rocminfo" in session[2][0] and "--user nobody" in session[2][0]
    with docker_host(release) as host:
        add_debian_image(host)
        add_rocm(host)
        assert host.sh("command -v cc || command -v c++ || command -v rocport", check=False).returncode != 0
        host.sh(f"cp /lab/dist/{packages.tarball().name} /root")
        before = etc(host), host.sh(OUTSIDE_ETC).stdout
        for command, shown in session:
            printed = host.sh(f"cd /root; {command}").stdout
            assert not shown or printed == shown
        assert '"/usr/local/bin/rocport-hook"' in host.read("/run/cdi/rocport.json")
        host.sh(uninstall)
        assert (etc(host), host.sh(OUTSIDE_ETC).stdout) == before


def test_the_agent_bills_without_kubernetes_from_any_prefix_and_through_an_upgrade():
    prefix = "/srv/gpu tools"
    with docker_host("debian12") as host:
        before = etc(host)
        host.sh(f"{UNPACK}; rocport-*/install --prefix '{prefix}' --agent docker")
        assert not host.path(f"{prefix}/bin/rocport-plugin").exists()
        assert host.read(f"{prefix}/lib/modules-load.d/rocport.conf").split("\n")[-2] == "amdgpu"
        start_holder(host, "job")
        wait_for(lambda: "job" in host.run(f"{prefix}/bin/rocport", "usage", "--by=container", check=False).stdout,
                 "the container in the bill")

        agent = unit_property(host, "rocport-agent", "MainPID")
        host.run("systemctl", "disable", "--now", "rocport-cdi.timer")
        host.sh(f"cd '{prefix}'; touch bin/rocport-former; echo bin/rocport-former >>share/rocport/installed/rocport")
        host.sh(f"/root/rocport-*/install --prefix='{prefix}/'; rm -r /root/rocport-*")
        assert unit_property(host, "rocport-agent", "MainPID") not in (agent, "0")
        assert unit_property(host, "rocport-cdi.timer", "ActiveState") != "active"
        assert not host.path(f"{prefix}/bin/rocport-former").exists()
        assert access_of(host, "job") == opens(129)

        host.run("docker", "rm", "--force", "job")
        host.run(f"{prefix}/bin/rocport", "configure", "docker", "--default")
        host.run(f"{prefix}/share/rocport/uninstall")
        assert etc(host) == before
        assert not host.path(prefix).exists() and host.path("/var/lib/rocport/ledger.db").exists()
        assert host.run("pgrep", "rocport", check=False).stdout == ""


def override_docker(host, *lines):
    host.write("/run/systemd/system/docker.service.d/override.conf", "\n".join(["[Service]", *lines, ""]))
    host.run("systemctl", "daemon-reload")


@pytest.mark.parametrize("release", ["debian11", "debian13"])
def test_the_installer_waits_for_a_docker_that_is_slow_to_reload(release):
    with docker_host(release) as host:
        override_docker(host, "ExecReload=", "ExecReload=systemd-run sh -c 'sleep 3; kill -HUP ${MAINPID}'")
        assert "works now" in host.sh(f"{UNPACK}; rocport-*/install docker").stdout
        start_holder(host, "job")
        assert access_of(host, "job") == opens(129)


def test_the_installer_says_when_docker_refuses_the_reload_and_does_the_rest():
    with docker_host("debian12") as host:
        host.write("/etc/docker/daemon.json", '{"iptables": false, "misspelt": true}')
        done = host.sh(f"{UNPACK}; rocport-*/install docker podman", check=False)
        assert done.returncode == 1 and "works now" not in done.stdout
        assert "Docker does not list the runtime" in done.stderr and "journalctl --unit docker" in done.stderr
        assert "rocport" in host.sh("grep -r rocport /etc/containers").stdout


def test_the_installer_leaves_docker_the_runtimes_that_it_has_as_flags():
    with docker_host("debian12") as host:
        override_docker(host, "Environment='DOCKER_OPTS=--add-runtime other=/usr/sbin/runc'")
        host.run("systemctl", "restart", "docker")
        printed = host.sh(f"{UNPACK}; rocport-*/install docker").stdout
        host.sh("docker run --rm --network=none --runtime=other busybox /bin/true")
        assert "works now" not in printed and "Restart it" in printed
        host.run("systemctl", "restart", "docker")
        start_holder(host, "job")


def test_the_installer_promises_nothing_when_docker_cannot_be_asked():
    with docker_host("debian12") as host:
        done = host.sh(f"{UNPACK}; DOCKER_HOST=unix:///run/absent.sock rocport-*/install docker")
        assert "works now" not in done.stdout and "could not be checked" in done.stdout


def test_removal_stops_a_refresh_of_the_spec_that_is_under_way():
    with docker_host("debian12") as host:
        host.sh(f"{UNPACK}; rocport-*/install")
        host.write("/run/systemd/system/rocport-cdi.service.d/stall.conf",
                   "[Service]\nExecStartPre=/bin/sleep infinity\nTimeoutStartSec=infinity\n")
        host.run("systemctl", "daemon-reload")
        host.run("systemctl", "restart", "--no-block", "rocport-cdi")
        wait_for(lambda: unit_property(host, "rocport-cdi", "SubState") == "start-pre", "the refresh to stall")
        host.run("/usr/local/share/rocport/uninstall")
        assert host.run("systemctl", "list-units", "--no-legend", "--state=active,activating", "rocport*").stdout == ""
        assert not host.path("/run/cdi/rocport.json").exists()


def test_what_cannot_be_installed_is_refused_before_any_change():
    with docker_host("debian11") as host:
        host.sh(UNPACK)
        before = etc(host), host.sh(OUTSIDE_ETC).stdout
        for options, cause in (("--agent", "need glibc 2.34"), ("--prefix=opt", "absolute path"), ("dokcer", "usage:"),
                               ("--prefix '/opt/a|b'", "absolute path"), ("--prefix /root/rocport-*", "somewhere")):
            refused = host.sh(f"/root/rocport-*/install {options}", check=False)
            assert refused.returncode != 0 and cause in refused.stderr
        host.write("/usr/bin/rocport", "")
        assert "a package has installed" in host.sh("/root/rocport-*/install", check=False).stderr
        assert "never installed" in host.sh("/root/rocport-*/share/rocport/uninstall", check=False).stderr
        assert (etc(host), host.sh(OUTSIDE_ETC).stdout) == before
