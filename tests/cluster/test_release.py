"""What ./release writes, read from the artifacts themselves."""

import hashlib
import json
import os
import re
import subprocess
import tarfile

import pytest
import yaml

from lab import packages
from lab.control_plane import kubernetes_folder
from lab.engines import Podman
from lab.host import BUILD, REPOSITORY
from lab.packages import run, version
from lab.rpms import RHEL_9, rpm

STATIC = {"rocport", "rocport-runtime", "rocport-hook"}
DYNAMIC = {"rocport-agent", "rocport-burn", "rocport-plugin", "rocport-dra", "rocport-scheduler", "kubectl-rocport"}
# The oldest of the distributions that take debs.
UBUNTU_22_04 = {"libc6": "2.35", "libcap2": "1:2.44", "libcurl4": "7.81.0", "libgcc-s1": "12", "libgnutls30": "3.7.3",
                "libsystemd0": "249", "libudev1": "249", "zlib1g": "1:1.2.11"}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """The tarball, the debs and the RPMs, each kind in a folder of its own."""
    root = tmp_path_factory.mktemp("unpacked")
    for kind in "tarball", "debs", "rpms":
        (root / kind).mkdir()
    run("tar", "-xzf", packages.tarball(), "--strip-components=1", cwd=root / "tarball")
    for name in packages.NAMES:
        run("dpkg-deb", "--extract", packages.deb(name), root / "debs")
        run("sh", "-c", 'rpm2archive - <"$0" | tar -xz', rpm(name), cwd=root / "rpms")
    return root


def test_the_sums_cover_every_artifact_and_each_has_the_version(unpacked):
    dist = packages.folder()
    checked = {line.split(": ")[0] for line in run("sha256sum", "--check", "SHA256SUMS", cwd=dist).splitlines()}
    assert checked == {path.name for path in dist.iterdir()} - {"SHA256SUMS"}
    assert len(checked) == 12
    assert {name for name in checked if version() not in name} == {"bundled-libraries.txt"}
    assert run(unpacked / "tarball/bin/rocport", "--version") == f"rocport {version()}\n"


def test_the_version_is_written_in_one_place(tmp_path):
    holders = run("git", "grep", "-lE", rf"(^|[^0-9.]){re.escape(version())}([^0-9.]|$)", "--", ":!tests",
                  cwd=packages.clone(tmp_path / "source"))
    assert holders.split() == [str((REPOSITORY / "VERSION").resolve().relative_to(REPOSITORY))]


@pytest.mark.parametrize("folder", ["tarball/bin", "debs/usr/bin", "rpms/usr/bin"])
def test_the_core_is_static_and_the_rest_needs_only_what_rhel_9_has(unpacked, folder):
    programs = {path.name: path for path in (unpacked / folder).iterdir() if not path.is_symlink()}
    assert programs.keys() == STATIC | DYNAMIC
    for name, path in programs.items():
        headers = run("objdump", "--private-headers", path)
        needed = set(re.findall(r"NEEDED +(\S+)", headers))
        assert "PATH" not in headers
        assert ("INTERP" in headers) == bool(needed) == (name in DYNAMIC)
        assert needed <= RHEL_9.keys()
        for soname, versions in re.findall(r"required from (\S+):\n((?: {4}.*\n)+)", headers):
            assert set(re.findall(r"(\S+)\n", versions)) <= set(RHEL_9[soname]), f"{name} and {soname}"


def test_the_debs_ask_for_nothing_that_ubuntu_22_04_lacks():
    assert run("dpkg-deb", "--field", packages.deb("rocport"), "Depends").strip() == ""
    wanted = "".join(run("dpkg-deb", "--field", packages.deb(name), "Depends") for name in packages.NAMES)
    needs = re.findall(r"([a-z][\w.+-]+)(?: \(>?= (\S+)\))?", wanted)
    assert len(needs) > 8
    for name, least in needs:
        if name not in packages.NAMES:
            assert subprocess.run(["dpkg", "--compare-versions", least, "le", UBUNTU_22_04[name]]).returncode == 0, name


def test_every_library_that_the_build_takes_in_is_listed_with_its_licence(unpacked):
    listing = (packages.folder() / "bundled-libraries.txt").read_text()
    assert (unpacked / "tarball/share/doc/rocport/bundled-libraries.txt").read_text() == listing
    _, *lines = (REPOSITORY / "deploy/release/bundled.txt").read_text().splitlines()
    table = [line.split(maxsplit=2) for line in lines]
    for _, name, licence in table:
        assert re.search(rf"^{re.escape(name)} +{re.escape(licence)} +\S+ \(= \S+\)$", listing, re.MULTILINE)

    commands = run("ninja", "-C", BUILD, "-t", "commands", *STATIC | DYNAMIC)
    archives = {f"/usr/lib/x86_64-linux-gnu/{name}" for name in re.findall(r"(?:-l:|linux-gnu/)(lib\S+\.a)", commands)}
    headers = set(re.findall(r"/usr/include/\S+", run("ninja", "-C", BUILD, "-t", "deps",
                                                      *re.findall(r" -o (\S+\.o) ", commands))))
    found = run("dpkg", "--search", *map(os.path.realpath, archives | headers))
    owners = {line.split(":")[0] for line in found.splitlines()}
    shared = {"linux-libc-dev", "libcurl4-openssl-dev", "libgnutls28-dev", "libsystemd-dev", "libudev-dev",
              "opencl-c-headers"}
    assert "libsqlite3-dev" in owners
    assert owners - shared <= {package for package, _, _ in table}


def test_helm_takes_the_packaged_chart_and_it_names_the_released_image():
    helm, chart = kubernetes_folder() / "bin/helm", packages.folder() / f"rocport-{version()}.tgz"
    described = yaml.safe_load(run(helm, "show", "chart", chart))
    assert described["version"] == described["appVersion"] == version()
    for source in chart, REPOSITORY / "deploy/helm/rocport":
        rendered = run(helm, "template", "rocport", source, "--kube-version=1.34.0")
        assert set(re.findall(r'image: "(.*)"', rendered)) == {f"localhost/rocport:{version()}"}


def test_the_image_is_an_oci_archive_that_podman_runs(new_host):
    with tarfile.open(packages.image()) as archive:
        def blob(descriptor):
            content = archive.extractfile("blobs/" + descriptor["digest"].replace(":", "/")).read()
            assert (f"sha256:{hashlib.sha256(content).hexdigest()}", len(content)) == (descriptor["digest"],
                                                                                       descriptor["size"])
            return content

        (manifest,) = (json.loads(blob(each)) for each in json.load(archive.extractfile("index.json"))["manifests"])
        assert json.loads(blob(manifest["config"]))["architecture"] == "amd64" and all(map(blob, manifest["layers"]))
    podman = Podman(new_host(binds={"/lab/dist": packages.folder()}))
    image = f"oci-archive:/lab/dist/{packages.image().name}"
    ran = podman("run", "--rm", "--network=none", image, "rocport", "--version")
    assert ran.stdout == f"rocport {version()}\n"
