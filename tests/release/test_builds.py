"""Builds that take minutes each: with no cache, for arm64, with shared libraries, and against an old C library."""

import os
import re
from pathlib import Path

import pytest

from lab import bundles, conda, packages
from lab.host import BIN, BUILD, REPOSITORY
from lab.images import busybox, opens, results
from lab.packages import run

CORE = ("rocport", "rocport-runtime", "rocport-hook")


@pytest.fixture(scope="module")
def second_release(tmp_path_factory):
    """Made later, in another folder, with another umask and time zone, and with nothing from the compiler's cache."""
    packages.folder()
    umask = os.umask(0o077)
    try:
        return packages.release(tmp_path_factory.mktemp("second") / "dist", "--arm64",
                                env={"CCACHE_DISABLE": "1", "TZ": "Asia/Tokyo"})
    finally:
        os.umask(umask)


def test_two_runs_give_the_same_sums(second_release):
    first, second = ((dist / "SHA256SUMS").read_text().splitlines() for dist in (packages.folder(), second_release))
    assert first == [line for line in second if "aarch64" not in line]


def test_the_arm64_programs_do_what_the_native_ones_do(second_release, new_host):
    """Under qemu-user, which has no seccomp and always a second thread, so the hook cannot enter a container."""
    host = new_host(binds={"/lab/dist": second_release})
    host.sh("mkdir /opt/arm; tar -xzf /lab/dist/*aarch64.tar.gz -C /opt/arm --strip-components=1")
    for name in CORE:
        headers = run("readelf", "--file-header", "--program-headers", host.path(f"/opt/arm/bin/{name}"))
        assert "AArch64" in headers and "INTERP" not in headers
    # The seccomp filters were compiled during the build, and begin by comparing the architecture.
    hook = host.path("/opt/arm/bin/rocport-hook").read_bytes()
    assert re.search(rb"\x15\x00..\xb7\x00\x00\xc0", hook, re.DOTALL)
    emulated = "/lab/usr/bin/qemu-aarch64-static /opt/arm/bin/"
    host.write("/lab/runtime", '#!/bin/sh\nexit 0\n', 0o755)
    host.write(bundles.SETTINGS, 'runtime = "/lab/runtime"\n')
    host.write("/lab/prices.csv", "Model,Price per hour (€)\n*,2\n".encode("cp1252"))
    host.write("/lab/ledger.db", (REPOSITORY / "tests/integration/released/ledger.db").read_bytes())
    config = bundles.spec(busybox(host), "probe", env=["AMD_VISIBLE_DEVICES=1"])

    def outputs(prefix):
        bundle = bundles.write(host, config)
        return [host.sh(prefix + command).stdout.replace("/opt/arm/bin", BIN) for command in (
            "rocport list --json", "rocport cdi generate >/dev/null; cat /run/cdi/rocport.json; rm /run/cdi/*",
            "rocport configure containerd --dry-run", "rocport usage /lab/ledger.db --prices=/lab/prices.csv",
            "rocport-hook --help", f"rocport-runtime create --bundle {bundle} job; cat {bundle}/config.json")]

    native = outputs("")
    assert "renderD129" in native[-1]
    assert outputs(emulated) == native


def test_a_clone_makes_debs_of_its_version_on_the_systems_shared_libraries(tmp_path):
    run("dpkg-buildpackage", "--build=binary", "--no-sign", cwd=packages.clone(tmp_path / "source"), env={
        "DEB_BUILD_OPTIONS": "noautodbgsym", "DEB_CPPFLAGS_SET": "", "DEB_CXXFLAGS_SET": "",
        "CCACHE_DIR": run("ccache", "--get-config", "cache_dir").strip(),
        "EXTRA_CMAKE_FLAGS": f"{packages.RELEASE_FLAG} -DROCPORT_BUNDLE=OFF"})
    assert "libsqlite3" in run("dpkg-deb", "--field", tmp_path / f"rocport_{packages.version()}_amd64.deb", "Depends")


def test_the_sources_compile_against_glibc_2_28_and_shim_and_hook_built_so_give_a_gpu(tmp_path, new_host):
    """conda-forge's compiler has RHEL 8's C library. Debian's headers serve for every other library."""
    compiler = conda.environment("glibc-2.28", "gxx_impl_linux-64=12 sysroot_linux-64=2.28") / "bin"
    system = run("dpkg", "--listfiles", "libc6-dev", "linux-libc-dev").split()
    (tmp_path / "include").mkdir()
    for header in [*Path("/usr/include").iterdir(), *Path("/usr/include/x86_64-linux-gnu").iterdir()]:
        if str(header) not in system and not (tmp_path / "include" / header.name).exists():
            (tmp_path / "include" / header.name).symlink_to(header)
    (tmp_path / "cap/sys").mkdir(parents=True)
    (tmp_path / "cap/sys/capability.h").symlink_to("/usr/include/sys/capability.h")

    objects = {}
    for command in run("ninja", "-C", BUILD, "-t", "commands", *os.listdir(BUILD / "bin")).splitlines():
        if found := re.search(r"/c\+\+ (.*) -MD .* -o (\S+) -c (\S+)", command):
            flags, output, source = found.groups()
            wanted = re.search(r"rocport[-_](sys|host|core|hook|shim|runtime)\.dir", output)
            objects[output] = tmp_path / f"{len(objects)}.o"
            action = f"-c -o {objects[output]}" if wanted else "-fsyntax-only"
            run("sh", "-c", f"{compiler}/x86_64-conda-linux-gnu-g++ {flags} -O0 -U_FORTIFY_SOURCE -w {action} {source} "
                            f"-idirafter {tmp_path}/include -idirafter {tmp_path}/cap", cwd=BUILD)
    assert len(objects) > 30

    (tmp_path / "bin").mkdir()
    for program, library in ("runtime", "shim"), ("hook", "hook"):
        parts = [path for output, path in objects.items()
                 if re.search(rf"rocport(-{program}|_{library}|_sys|_host|_core)\.dir", output)]
        run(compiler / "x86_64-conda-linux-gnu-g++", "-static", "-pthread", "-o", tmp_path / f"bin/rocport-{program}",
            *parts, "/usr/lib/x86_64-linux-gnu/libcap.a")
    host = new_host(binds={BIN: tmp_path / "bin"})
    ran = bundles.run(host, bundles.spec(busybox(host), "probe", env=["AMD_VISIBLE_DEVICES=1"]))
    assert results(ran.stdout) == opens(129)
