"""What lintian says of the debs, and an install from source. Each takes a minute or two."""

import os
import shutil
import subprocess

from lab import packages
from lab.engines import Docker
from lab.host import BIN
from lab.images import busybox, opens, results
from lab.packages import run


def test_lintian_finds_nothing():
    assert run("lintian", "--allow-root", "--fail-on=error,warning", *map(packages.deb, packages.NAMES)) == ""


def test_an_installed_clone_works_without_its_checkout(tmp_path, new_host):
    prefix = "/srv/gpu tools"
    source = packages.clone(tmp_path / "source")
    run("cmake", "-B", "build", "-G", "Ninja", "-DBUILD_TESTING=OFF", packages.RELEASE_FLAG, cwd=source)
    run("cmake", "--build", "build", f"--parallel={os.cpu_count()}", cwd=source)
    run("cmake", "--install", "build", "--prefix", prefix, cwd=source, env={"DESTDIR": str(tmp_path / "root")})
    shutil.rmtree(source)
    product = tmp_path / "root" / prefix.lstrip("/")
    assert subprocess.run(["grep", "-rlF", tmp_path, product]).returncode == 1

    host = new_host(binds={prefix: product})
    host.run("umount", BIN)
    host.run(f"{prefix}/bin/rocport", "cdi", "generate")
    host.run(f"{prefix}/bin/rocport", "configure", "docker")
    docker = Docker(host, settings=None)
    for request in ["--runtime=rocport", "--env=AMD_VISIBLE_DEVICES=1"], ["--device=amd.com/gpu=1"]:
        assert results(docker.run(["--user=65534", *request], busybox(host), "probe").stdout) == opens(129)
    units = [f"{prefix}/lib/systemd/system/{unit.name}" for unit in product.glob("lib/systemd/system/*")]
    assert len(units) == 7
    assert host.run("systemd-analyze", "verify", "--man=no", *units).stderr == ""
