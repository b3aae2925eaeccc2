"""A slim image runs on the host's ROCm."""

import json
import shutil

import pytest

from lab import bundles, images, rocm
from lab.doors import WAYS, Door, Way
from lab.host import LIBRARIES
from lab.images import opens, results
from lab.rocm import ROCMINFO, listed_gpus

FIRST, SECOND = "GPU-9a1b2c3d4e5f6071", "GPU-0123456789abcdef"
MOUNTS = ("grep", "-E", " /opt/| /etc", "/proc/mounts")


@pytest.fixture
def door(host):
    rocm.install(host)
    return Door(host, Way("debian13", 2, "bundle", "runc", "shim"))


def rocminfo_spec(image, **more):
    config = bundles.spec(image, *ROCMINFO, annotations={"rocport.gpus": "1", "rocport.rocm": "host"}, **more)
    config["mounts"].append(bundles.bind("/sys", "/sys", "ro"))
    return config


def has_rocm(door, image, **options):
    return door.run("0", image, "test", "-e", "/opt/rocm/bin/rocminfo", check=False, **options).returncode == 0


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_rocminfo_lists_exactly_the_granted_gpus(new_host, way):
    if way.release == "testing":
        host = new_host(way.release, way.cgroup, binds={"/lab/debian13": rocm.tree("debian13")})
        host.sh(f"cp -an /lab/debian13{LIBRARIES}/lib[dn][ru]m* {LIBRARIES}")
        rocm.lay_out(host.path("/opt/rocm"))
    else:
        host = new_host(way.release, way.cgroup)
        rocm.install(host)
    door, image = Door(host, way), rocm.slim_image(host)
    assert not [path for path in host.path(image + LIBRARIES).iterdir() if path.name.startswith(("libelf", "libdrm"))]
    mounts = host.path("/proc/1/mountinfo").read_text
    assert listed_gpus(door.run("1", image, *ROCMINFO, sysfs=True).stdout) == [SECOND]
    assert "tmpfs rocport" not in mounts() and "/opt" not in mounts()


def test_the_tree_is_read_only_with_its_submounts(door, host):
    host.sh("mkdir /opt/rocm/share; mount -t tmpfs lab /opt/rocm/share; touch /opt/rocm/share/data")
    image = rocm.slim_image(host)
    mounts = {line.split()[1]: line.split()[3] for line in door.run("all", image, *MOUNTS).stdout.splitlines()}
    assert {"/opt/rocm-6.1.2", "/opt/rocm-6.1.2/share", "/opt/rocport/lib/libelf.so.1"} <= set(mounts)
    assert all(options.startswith("ro,nosuid,nodev") for options in mounts.values())
    assert not any("libc." in path or "libm." in path for path in mounts)
    assert listed_gpus(door.run("all", image, *ROCMINFO, sysfs=True).stdout) == [FIRST, SECOND]
    assert door.run("0", image, "cat", "/usr/share/libdrm/amdgpu.ids").stdout == host.path(
        "/usr/share/libdrm/amdgpu.ids").read_text()
    assert not has_rocm(door, image, wishes={"rocm": "none"})


def test_a_kernel_without_mount_setattr_still_mounts_read_only(door, host):
    config = bundles.spec(rocm.slim_image(host), *MOUNTS, annotations={"rocport.gpus": "0"})
    bundles.wrap_hook(config, "strace", "-o/tmp/trace", "-einject=mount_setattr:error=ENOSYS")
    lines = bundles.run(host, config, "none").stdout.splitlines()
    assert "INJECTED" in host.path("/tmp/trace").read_text()
    assert len(lines) > 5 and all(" ro,nosuid,nodev" in line for line in lines)
    # Where it cannot be made so, it does not stay mounted.
    for failing in range(2, 24, 3):
        bundles.wrap_hook(config, "strace", "-o/tmp/trace", "-einject=mount_setattr:error=ENOSYS",
                          f"-einject=mount:error=EPERM:when={failing}")
        config["linux"]["cgroupsPath"] += "a"
        lines = bundles.run(host, config, "none", check=False).stdout.splitlines()
        assert all(" ro,nosuid,nodev" in line for line in lines if not line.startswith("rocport "))


def test_a_container_picks_among_versions_layouts_and_prefixes(door, host):
    for version in "5.7.1", "6.2.0", "6.2.4", "6.20.0":
        rocm.install(host, version, default=False)
    rocm.lay_out(host.path("/srv/nightly"), "10.1.0")
    host.write(bundles.SETTINGS, 'rocm_prefixes = ["/srv/nightly"]\n')
    image = rocm.slim_image(host)
    for wish, version in ("auto", "6.1.2"), ("host", "6.1.2"), ("6.2", "6.2.4"), ("10", "10.1.0"), ("5.7.1", "5.7.1"):
        output = door.run("0", image, "sh", "-c", f"cat /opt/rocm/.info/version; {' '.join(ROCMINFO)}",
                          wishes={"rocm": wish}, sysfs=True).stdout
        assert output.startswith(version) and listed_gpus(output) == [FIRST]
    listed = json.loads(host.run("rocport", "list", "--json").stdout)["rocm"]
    assert [tree["version"] for tree in listed] == ["10.1.0", "6.20.0", "6.2.4", "6.2.0", "6.1.2", "5.7.1"]
    assert [tree["path"] for tree in listed if tree["default"]] == ["/opt/rocm-6.1.2"]
    refusal = door.run("0", image, "true", wishes={"rocm": "7.0"}, check=False).stderr
    assert "asks for ROCm 7.0" in refusal and "6.2.4" in refusal
    assert "use auto, none, host" in door.run("0", image, "true", wishes={"rocm": "6.x"}, check=False).stderr


def test_therock_layout_with_absolute_links(host):
    rocm.lay_out(host.path("/opt/rocm/core-7.9"), "7.9.0")
    host.sh("for name in bin lib; do ln -s /opt/rocm/core-7.9/$name /etc/alternatives/rocm-$name;"
            "ln -s /etc/alternatives/rocm-$name /opt/rocm/$name; done; ln -s /opt/rocm/core-7.9 /opt/rocm/core")
    config = rocminfo_spec(rocm.slim_image(host))
    config["process"]["args"] = ["sh", "-ec", f"test -e /opt/rocm/core-7.9/bin/rocminfo; {' '.join(ROCMINFO)}"]
    assert listed_gpus(bundles.run(host, config).stdout) == [SECOND]


def test_distribution_packages_are_explained_even_behind_a_link(host):
    host.path("/opt/rocm").symlink_to("/usr")
    refusal = bundles.run(host, rocminfo_spec(rocm.slim_image(host)), check=False).stderr
    assert "comes from distribution packages" in refusal


def test_no_mount_source_comes_from_the_image(door, host):
    tempting = rocm.slim_image(host, "tempting")
    for folder in "/usr/local/rocm/compat", "/opt/amdgpu/lib", "/opt/rocport/lib", "/run/rocport/rocm":
        host.write(f"{tempting}{folder}/libelf.so.1", "bait")
    host.write(f"{tempting}/etc/rocport/config.toml", 'rocm_prefixes = ["/etc"]')
    plain, baited = ([line.split()[3:5] for line in door.run("0", image, "grep", " /opt", "/proc/self/mountinfo")
                      .stdout.splitlines()] for image in (rocm.slim_image(host), tempting))
    assert plain == baited != []


def test_the_images_own_libraries_win_even_uncached(door, host):
    image = rocm.slim_image(host, "own-elf", None, "libelf.so.1", "libz.so.1", "libzstd.so.1")
    shutil.copy(host.path(f"{LIBRARIES}/libnuma.so.1"), host.path(image + LIBRARIES))
    host.sh(f"cp /opt/rocm/lib/libhsakmt.so.1 {image}{LIBRARIES}")
    loaded = door.run("0", image, "env", "LD_TRACE_LOADED_OBJECTS=1", ROCMINFO[-1]).stdout
    found = {words[0]: words[2] for words in map(str.split, loaded.splitlines()) if "=>" in words}
    assert {name for name, path in found.items() if path.startswith("/opt/")} == {
        "libhsa-runtime64.so.1", "libdrm.so.2", "libdrm_amdgpu.so.1", "libstdc++.so.6", "libgcc_s.so.1"}


@pytest.mark.parametrize("own", ["tree", "versioned tree", "packages", "volume"])
def test_an_image_with_its_own_rocm_is_left_alone(door, host, own):
    image = rocm.slim_image(host)
    config = bundles.spec(image, "sh", "-c", "probe; cat /proc/mounts >&2", annotations={"rocport.gpus": "0"})
    if own == "packages":
        host.sh(f"cp /opt/rocm/lib/libhsa-runtime64.so.1 {image}{LIBRARIES}")
    elif own == "volume":
        config["mounts"].append(bundles.bind("/srv", "/opt/rocm"))
    else:
        host.write(f"{image}/opt/{'rocm' if own == 'tree' else 'rocm-5.0.0'}/lib/own.so", "")
    cache = host.path(f"{image}/etc/ld.so.cache").read_bytes()
    result = bundles.run(host, config)
    assert results(result.stdout) == opens(128)
    assert "/opt/rocport" not in result.stderr and "rocm-6.1.2" not in result.stderr
    assert host.path(f"{image}/etc/ld.so.cache").read_bytes() == cache
    forced = rocminfo_spec(image)
    forced["mounts"] += config["mounts"][2:]
    result = bundles.run(host, forced, check=False)
    assert "is on a volume" in result.stderr if own == "volume" else listed_gpus(result.stdout) == [SECOND]


@pytest.mark.parametrize("cache", ["present", "absent", "link"])
@pytest.mark.parametrize("root", ["writable", "read-only", "read-only mount"])
def test_the_loader_finds_everything_on_any_root(door, host, root, cache):
    image = rocm.slim_image(host)
    host.sh(f"cd {image}; mkdir opt; touch etc/hosts opt/kept; rm bin/ldconfig;" + {
        "present": "", "absent": "rm etc/ld.so.cache",
        "link": "mv etc/ld.so.cache cache; ln -s /cache etc/ld.so.cache"}[cache])
    if root == "read-only mount":
        host.run("mount", "--bind", "-o", "ro", image, image)
    config = rocminfo_spec(image)
    config["root"]["readonly"] = root != "writable"
    config["mounts"].append(bundles.bind("/etc/hosts", "/etc/hosts"))
    config["process"]["args"] = ["sh", "-ec", f"grep lab /etc/hosts; test -e /opt/kept; {' '.join(ROCMINFO)}"]
    for _ in range(2):
        assert listed_gpus(bundles.run(host, config).stdout) == [SECOND]


def test_ldconfig_restart_and_commit_keep_rocm(new_host):
    host = new_host()
    rocm.install(host)
    door = Door(host, Way("debian13", 2, "docker", "runc", "shim"))
    docker, options = door.engine, [*door.options("1"), "--volume=/sys:/sys:ro"]
    container = docker.start(options, rocm.slim_image(host))
    docker("exec", "--user=0", container, "ldconfig")
    assert listed_gpus(docker("exec", container, *ROCMINFO).stdout) == [SECOND]
    docker("restart", container)
    assert listed_gpus(docker("exec", container, *ROCMINFO).stdout) == [SECOND]
    docker("commit", container, "committed")
    host.sh("rm -r /opt/rocm-6.1.2")
    rocm.install(host, "6.3.0")
    assert listed_gpus(docker("run", "--network=none", *options, "committed", *ROCMINFO).stdout) == [SECOND]
    docker("run", "--network=none", "--user=0", "committed", "sh", "-ec", "ldconfig; LD_PRELOAD=libm.so.6 true")


def test_the_cache_that_we_write_is_the_one_that_ldconfig_would(door, host):
    image = rocm.slim_image(host)
    host.sh(f"cp -a {LIBRARIES}/lib[a-b]*.so* {LIBRARIES}/libs[a-s]*.so* {image}{LIBRARIES}; cd {image}{LIBRARIES};"
            f"mkdir -p glibc-hwcaps/x86-64-v2; cp libm.so.6 glibc-hwcaps/x86-64-v2; chroot {image} /bin/ldconfig")
    script = "ldconfig -p | grep '^.lib'; echo; ldconfig; ldconfig -p | grep '^.lib'"
    ours, theirs = door.run("0", image, "sh", "-ec", script, user="0:0").stdout.split("\n\n")
    assert ours.splitlines() == theirs.splitlines() and "x86-64-v2" in ours and "libhsakmt" in ours


def foreign_glibc(host):
    image = rocm.slim_image(host, "arm")
    libc = host.path(f"{image}{LIBRARIES}/libc.so.6")
    libc.write_bytes(libc.read_bytes()[:18] + b"\xf3\0" + libc.read_bytes()[20:])
    return image


def damaged(file):
    def make(host):
        image = rocm.slim_image(host, "damaged")
        host.run("truncate", "--size=100", image + file)
        return image
    return make


def musl(host):
    host.write(f"{images.busybox(host, 'musl')}/lib/ld-musl-x86_64.so.1", "")
    return "/lab/images/musl"


@pytest.mark.parametrize("make_image, reason", [
    (lambda host: rocm.slim_image(host, "old", "debian12"),
     "needs GLIBC_2.38 from libc.so.6, and the image's has GLIBC_2.36"),
    (musl, "needs glibc, and the image has musl"),
    (images.busybox, "needs glibc, and the image has none"),
    (foreign_glibc, "and the image for riscv"),
    (damaged(f"{LIBRARIES}/libc.so.6"), "libc.so.6 is a damaged ELF file"),
    (damaged("/etc/ld.so.cache"), "is a damaged loader cache"),
], ids=["old glibc", "musl", "no libc", "other architecture", "damaged libc", "damaged cache"])
def test_an_image_that_cannot_load_the_tree_gets_devices_alone(door, host, system_log, make_image, reason):
    image = make_image(host)
    result = door.run("0", image, "sh", "-c", "probe; cat /proc/mounts >&2")
    assert results(result.stdout) == opens(128) and "/opt" not in result.stderr
    assert reason in system_log()
    refused = door.run("0", image, "true", wishes={"rocm": "host"}, check=False)
    assert refused.returncode != 0 and reason in refused.stderr and "ROCm 6.1.2" in refused.stderr


def test_an_old_libstdcxx_is_named(door, host):
    image = rocm.slim_image(host)
    shutil.copy(rocm.tree("debian12") / LIBRARIES[1:] / "libstdc++.so.6", host.path(image + LIBRARIES))
    refusal = door.run("0", image, "true", wishes={"rocm": "host"}, check=False).stderr
    assert "needs GLIBCXX_3.4.32 from libstdc++.so.6, and the image's has GLIBCXX_3.4.30" in refusal


def test_the_scan_is_kept_and_notices_an_upgrade(door, host):
    image = rocm.slim_image(host)

    def start():
        assert listed_gpus(door.run("1", image, *ROCMINFO, sysfs=True).stdout) == [SECOND]
        (stored,) = host.path("/run/rocport/rocm").iterdir()
        return stored, stored.stat().st_ino

    stored, first = start()
    assert start()[1] == first
    host.sh(f"cd {LIBRARIES}; mv $(readlink libnuma.so.1) libnuma.so.1.16; ln -sf libnuma.so.1.16 libnuma.so.1")
    assert start()[1] != first
    stored.write_bytes(stored.read_bytes()[:300])
    start()
    host.sh("truncate --size=5000 /opt/rocm/lib/libhsakmt.so.1")
    assert "damaged ELF file" in door.run("1", image, "true", wishes={"rocm": "host"}, check=False).stderr


def refusal_for_link(link, target):
    """None if the container starts."""
    if link == "dev":
        return ("/dev: too many levels of symbolic links" if target == "loop" else  # runc's own words
                "rocport-hook: the container's /dev is not a tmpfs of its own")
    if link == "etc" and target.startswith(("loop", "/proc")):
        return "rocport-hook: cannot reach the image's /etc/group"
    return None


@pytest.mark.parametrize("target", ["/canary/{}", "../../../../../../canary/{}", "loop", "/proc/1/root/canary/{}"])
@pytest.mark.parametrize("link", ["opt", "opt/rocm", "opt/rocport", "etc", "etc/ld.so.conf.d", "usr/share", "dev"])
def test_links_in_the_image_never_reach_the_host(door, host, link, target):
    image = rocm.slim_image(host)
    host.sh(f"mkdir -p /canary/{link}; echo render:x:7: >/canary/{link}/group; cd {image}; mkdir -p $(dirname {link});"
            f"rm -rf {link}; ln -s {target.format(link).replace('loop', '/' + link)} {link}")
    state = "find /canary -printf '%p %y %m %s %C@\\n'; cat /proc/1/mountinfo"
    # An older runc itself follows a linked /dev, so what counts is the host as the hook finds it.
    config = bundles.add_hook(bundles.spec(image, annotations={"rocport.gpus": "0"}))
    config["hooks"]["prestart"].insert(0, {"path": "/bin/sh", "args": ["sh", "-c", f"({state}) >/tmp/before"]})
    host.sh(f"({state}) >/tmp/before")
    result = bundles.run(host, config, "none", check=False)
    assert " 7 0660" not in result.stdout
    if refusal := refusal_for_link(link, target):
        assert result.returncode != 0 and refusal in result.stderr
    else:
        assert (result.returncode, results(result.stdout)) == (0, opens(128)), result.stderr
    assert host.sh(state).stdout == host.path("/tmp/before").read_text()


@pytest.mark.parametrize("volume", ["/opt", "/etc", "/data"])
def test_nothing_is_written_or_mounted_in_a_shared_volume(door, host, volume):
    image = rocm.slim_image(host)
    host.sh(f"mkdir /srv/shared; ln -s /data {image}/opt" if volume == "/data" else "mkdir /srv/shared")
    config = bundles.spec(image, annotations={"rocport.gpus": "0"})
    config["linux"]["rootfsPropagation"] = "rshared"
    config["mounts"].append(bundles.bind("/srv/shared", volume, "rshared"))
    mounts = host.path("/proc/1/mountinfo").read_text()
    assert results(bundles.run(host, config).stdout) == opens(128)
    assert not list(host.path("/srv/shared").iterdir())
    assert [line for line in host.path("/proc/1/mountinfo").read_text().splitlines()
            if "/srv" in line or "/opt" in line] == [line for line in mounts.splitlines() if "/srv" in line]
