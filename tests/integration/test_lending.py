"""Lending ROCm is safe: it never adds a second one, takes nothing from the image, and says what it left out."""

import shutil

import pytest

from lab import bundles, faults, rocm
from lab.doors import Door, Way
from lab.engines import SHIM, new_id
from lab.host import LIBRARIES, Host
from lab.rocm import ROCMINFO, listed_gpus

FIRST = ["GPU-9a1b2c3d4e5f6071"]
REPORT = "cat /dev/rocport/report"
LENT = "ROCm: the host's ROCm"
SITE = "lib/python3.12/site-packages"
HIP = "libamdhip64.so.6"
WAYS = [Way("debian13", 2, "docker", "runc", "shim"), Way("debian13", 2, "docker", "runc", "cdi"),
        Way("debian13", 2, "podman", "crun", "hook")]


def spec_for(image, script, *, env=(), mounts=(), **wishes):
    annotations = {f"rocport.{key}": value for key, value in {"gpus": "0", **wishes}.items()}
    config = bundles.spec(image, "sh", "-ec", script, uid=0, gid=0, env=env, annotations=annotations)
    config["mounts"] += [bundles.bind("/sys", "/sys", "ro"), *mounts]
    return config


def run(host, image, script, check=True, **more):
    return bundles.run(host, spec_for(image, script, **more), check=check)


@pytest.fixture
def tree(host):
    return rocm.install(host)


@pytest.fixture(scope="module")
def shared_host():
    with Host() as host:
        rocm.install(host)
        yield host


@pytest.mark.parametrize("file, process, script", [
    (f"/usr/local/{SITE}/torch/lib/libamdhip64.so", {}, ""),
    ("/usr/lib/python3/dist-packages/torch/lib/libhsa-runtime64.so", {}, ""),
    (f"/usr/local/lib64/python3.9/site-packages/torch/lib/{HIP}", {}, ""),
    (f"/opt/venv/{SITE}/_rocm_sdk_core/lib/{HIP}", {}, ""),
    (f"/opt/conda/envs/py_3.12/{SITE}/torch/lib/{HIP}", {}, ""),
    (f"/opt/conda/lib/{HIP}", {}, ""),
    (f"/root/miniforge3/envs/ml/lib/{HIP}", {}, ""),
    (f"/home/ada/.local/{SITE}/torch/lib/{HIP}", {}, ""),
    (f"/root/.pyenv/versions/3.12.1/{SITE}/torch/lib/{HIP}", {}, ""),
    (f"/app/.venv/{SITE}/solver.libs/libamdhip64-1a2b3c4d.so.6.2", {}, ""),
    (f"/usr/local/{SITE}/unheard_of/lib/{HIP}", {}, ""),
    (f"/root/.cache/pypoetry/virtualenvs/app-x1-py3.12/{SITE}/torch/lib/{HIP}", {}, ""),
    (f"/usr/lib/ollama/rocm/{HIP}", {}, ""),
    (f"/opt/games/lib/{HIP}", {}, ""),
    ("/opt/renderer/lib/libamd_comgr.so.2", {}, ""),
    (f"/a/b/c/{SITE}/torch/lib/{HIP}", {"env": ["PATH=/a/b/c/bin:/bin"]}, ""),
    (f"/a/b/c/{SITE}/torch/lib/{HIP}", {"env": ["PATH=/bin", "VIRTUAL_ENV=/a/b/c"]}, ""),
    (f"/a/b/c/torch/lib/{HIP}", {"env": ["PATH=/bin", "PYTHONPATH=/x:/a/b/c"]}, ""),
    (f"/a/b/c/{HIP}", {"env": ["PATH=/bin", "LD_LIBRARY_PATH=/a/b/c"]}, ""),
    (f"/a/b/c/mine/{SITE}/torch/lib/{HIP}", {"cwd": "/a/b/c"}, ""),
    (f"/a/b/c/lib/{HIP}", {"args": ["sh", "-c", f"{REPORT}; exit; exec serve"]},
     "mkdir a/b/c/bin; touch a/b/c/bin/serve; ln -s /a/b/c/bin/serve bin/serve"),
    (f"/a/b/c/{SITE}/torch/lib/{HIP}", {"args": ["sh", "-c", f"{REPORT}; exit; /tmp/start"]},
     "mkdir a/b/c/bin; touch a/b/c/bin/python; echo '#!/a/b/c/bin/python' >tmp/start"),
    (f"{LIBRARIES[4:]}/libhsa-runtime64.so.1", {}, f"cd .{LIBRARIES}; seq 10000 | xargs touch"),
    (f"/usr/local/{SITE}/torch/lib/{HIP}", {}, f"cd usr/local/{SITE}; seq 10000 | xargs touch"),
])
def test_an_image_with_a_rocm_of_its_own_is_lent_nothing(shared_host, file, process, script):
    host = shared_host
    image = rocm.slim_image(host, new_id())
    host.write(image + file, "")
    host.sh(f"cd {image}; {script or ':'}")
    config = spec_for(image, REPORT)
    config["process"] |= process
    state = f"find {image} -printf '%p %y %s\\n'"
    before = host.sh(state).stdout
    assert f"ROCm: the image's own ({file})" in bundles.run(host, config).stdout
    assert host.sh(state).stdout == before
    host.path(image + file).unlink()
    assert LENT in bundles.run(host, config).stdout


def test_on_a_host_with_no_tree_the_search_follows_only_the_spec(host):
    image = rocm.slim_image(host)
    host.write(f"{image}/srv/app/lib/{HIP}", "")
    assert f"the image's own (/srv/app/lib/{HIP})" in run(host, image, REPORT, env=["VIRTUAL_ENV=/srv/app"]).stdout
    config = bundles.wrap_hook(spec_for(image, REPORT), "strace", "-fo/tmp/trace", "-e%file")
    report = bundles.run(host, config, "none").stdout
    assert "ROCm: none: this host" in report and "The image may still have its own" in report
    assert '"/etc/group"' in host.read("/tmp/trace") and "/srv" not in host.read("/tmp/trace")
    rocm.install(host)
    assert f"the image's own (/srv/app/lib/{HIP})" in run(host, image, REPORT).stdout


def test_the_search_is_bounded_and_stays_in_the_image(host, tree):
    image = rocm.slim_image(host)
    host.write(f"/canary/lib/{HIP}", "")
    host.sh(f"""cd {image}; mkdir -p opt app usr/local; mkfifo app/lib bin/serve
        ln -s /canary opt/absolute; ln -s ../../../../../../canary opt/climbing; ln -s /proc/1/root/canary opt/magic
        ln -s loop opt/loop; ln -s /proc opt/conda; ln -s /canary/lib/{HIP} app/{HIP}
        mkdir -p $(for a in $(seq 50); do for b in $(seq 50); do echo usr/local/venv$a/venv$b; done; done)""")
    state = "find /canary -printf '%p %y %m %s %C@ %A@\\n'"
    host.sh(state)
    before = host.sh(state).stdout
    config = spec_for(image, f"{REPORT}; exit; serve", env=["PYTHONPATH=/proc/1/root/canary:/../canary"])
    bundles.wrap_hook(config, "strace", "-fo/tmp/trace", "-eopenat2")
    report = bundles.run(host, config, "none").stdout
    assert LENT in report and "too large to search it all" in report
    assert 1000 < host.read("/tmp/trace").count("openat2(") < 1300
    assert host.sh(state).stdout == before


@pytest.mark.parametrize("target", ["/canary", "../../../../../../canary", "/proc/1/root/canary", "/data"])
@pytest.mark.parametrize("link", ["usr/bin", "etc/OpenCL", "etc/OpenCL/vendors", "etc/ld.so.cache",
                                  "etc/ld.so.cache.image", "opt/rocport/rocm", "opt/rocm-6.1.2"])
def test_what_is_written_never_follows_a_link_out_of_the_image(shared_host, link, target):
    host = shared_host
    host.sh("mkdir -p /canary; cd /opt/rocm/lib; cp -u libhsakmt.so.1 libamdocl64.so")
    image = rocm.slim_image(host, new_id())
    host.sh(f"cd {image}; mkdir -p $(dirname {link}); rm -f {link}; ln -s {target} {link}")
    state = "find /canary -printf '%p %y %m %s %C@\\n'; cat /proc/1/mountinfo"
    before = host.sh(state).stdout
    assert "ROCm: " in run(host, image, REPORT, mounts=[bundles.bind("/canary", "/data", "rshared")]).stdout
    assert host.sh(state).stdout == before


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_tools_run_by_name_and_a_rocm_that_is_installed_later_wins(host, tree, way):
    door, image = Door(host, way), rocm.slim_image(host)
    by_name = door.run("0", image, "rocminfo", extra=["--env=LD_PRELOAD=/stand-in.so"], sysfs=True)
    assert listed_gpus(by_name.stdout) == FIRST
    install = ("mkdir /opt/rocm-9.9.0; busybox cp -a /opt/rocm/. /opt/rocm-9.9.0; mkdir -p /etc/alternatives;"
               "busybox ln -s /opt/rocm-9.9.0 /etc/alternatives/rocm; busybox ln -sfn /etc/alternatives/rocm /opt/rocm;"
               "echo mine >/opt/rocm/lib/file; busybox cp -f /bin/busybox /opt/rocm/bin/rocminfo")
    loaded = (f"busybox readlink -f $(LD_TRACE_LOADED_OBJECTS=1 {tree}/bin/rocminfo |"
              "busybox awk '/libhsa-runtime/ {print $3}')")
    script = f"{install}; {loaded}; ldconfig; {loaded}; rocminfo 2>&1 || true"
    before, after, tool = door.run("0", image, "sh", "-ec", script, user="0:0").stdout.splitlines()
    assert before == after and before.startswith("/opt/rocm-9.9.0/lib/") and "applet not found" in tool


def test_the_images_entries_programs_and_vendors_stay_and_win(host, tree):
    image = rocm.slim_image(host)
    host.sh(f"""cp {tree}/lib/libhsakmt.so.1 {tree}/lib/libamdocl64.so; cd {image}
        mkdir -p opt/rocm_tools/lib usr/bin etc/OpenCL/vendors; echo libpocl.so.2 >etc/OpenCL/vendors/pocl.icd
        cp {LIBRARIES}/libattr.so.1 opt/rocm_tools/lib; echo /opt/rocm_tools/lib >etc/ld.so.conf; chroot . /bin/ldconfig
        printf '#!/bin/sh\\necho own\\n' >bin/rocminfo; chmod +x bin/rocminfo""")
    cache = host.path(f"{image}/etc/ld.so.cache").read_bytes()
    entries = set(host.run("chroot", image, "/bin/ldconfig", "-p").stdout.splitlines()[1:-1])
    assert any("/opt/rocm_tools/lib/libattr" in entry for entry in entries)
    assert entries < set(run(host, image, "ldconfig -p").stdout.splitlines())
    output = run(host, image, "rocminfo; cat /etc/OpenCL/vendors/*").stdout
    assert output.split() == ["own", "libpocl.so.2", "libamdocl64.so"]
    assert host.path(f"{image}/etc/ld.so.cache").read_bytes() == cache
    by_bare_name = "LD_TRACE_LOADED_OBJECTS=1 LD_PRELOAD=libdrm_amdgpu.so /opt/rocm/bin/rocminfo | grep 'gpu.so =>'"
    assert run(host, image, f"{by_bare_name}; ldconfig; {by_bare_name}").stdout.count("/opt/rocport/lib/") == 2
    # With nothing lent, what is left in the root is in nobody's way.
    run(host, image, "mkdir -p /opt/rocm/lib; echo mine >/opt/rocm/lib/file", gpus="none")
    assert "the image's own (/opt/rocm)" in run(host, image, REPORT).stdout


def test_a_tree_never_hides_the_images_files_at_its_own_path(host):
    rocm.lay_out(host.path("/srv/nightly"))
    host.write(bundles.SETTINGS, 'rocm_prefixes = ["/srv/nightly"]\n')
    image = rocm.slim_image(host)
    host.write(f"{image}/srv/nightly/data", "kept\n")
    output = run(host, image, f"cat /srv/nightly/data; {' '.join(ROCMINFO)}").stdout
    assert output.startswith("kept") and listed_gpus(output) == FIRST


def test_two_containers_on_one_root_each_keep_their_tree(host, tree):
    other = rocm.install(host, "6.2.0", default=False)
    host.sh(f"mv {other}/lib {other}/lib64")
    image, names = rocm.slim_image(host), {"6.1": new_id(), "6.2": new_id()}
    for version, name in names.items():
        folder = bundles.write(host, spec_for(image, "sleep 600", rocm=version))
        host.run(SHIM, "run", "--detach", "--bundle", folder, name)
    for version, name in names.items():
        output = host.run("runc", "exec", name, "sh", "-ec",
                          "cat /opt/rocm/.info/version; LD_PRELOAD=/stand-in.so rocminfo").stdout
        assert output.startswith(version) and listed_gpus(output) == FIRST


def test_a_volume_among_the_loaders_settings_costs_only_a_note(host, tree):
    host.sh("mkdir /srv/conf")
    output = run(host, rocm.slim_image(host), f"{REPORT}; {' '.join(ROCMINFO)}",
                 mounts=[bundles.bind("/srv/conf", "/etc/ld.so.conf.d")]).stdout
    assert "a later ldconfig will not find ROCm" in output and listed_gpus(output) == FIRST


def test_a_file_that_cannot_load_vetoes_nothing(host, tree):
    host.sh(f"cp /usr/bin/apt-get {tree}/bin/rocgdb; rm {LIBRARIES}/libapt-private.so*;"
            f"head -c 5000 {tree}/lib/libhsakmt.so.1 >{tree}/lib/libhipsolver.so")
    output = run(host, rocm.slim_image(host), f"{REPORT}; ! command -v rocgdb; {' '.join(ROCMINFO)}").stdout
    assert "cannot load ROCm's bin/rocgdb: rocgdb needs libapt-private" in output
    assert "libhipsolver.so is a damaged" in output and listed_gpus(output) == FIRST


def test_a_trees_own_libstdcxx_does_not_excuse_the_images_older_one(host, tree):
    image = rocm.slim_image(host)
    host.sh(f"cp {LIBRARIES}/libstdc++.so.6 {tree}/lib")
    assert listed_gpus(run(host, image, " ".join(ROCMINFO)).stdout) == FIRST
    shutil.copy(rocm.tree("debian12") / LIBRARIES[1:] / "libstdc++.so.6", host.path(image + LIBRARIES))
    assert "ROCm: none: " in (report := run(host, image, REPORT).stdout) and "needs GLIBCXX_3.4.32" in report


def test_the_next_tree_that_fits_is_lent_and_a_missing_package_is_named(host, tree):
    rocm.lay_out(host.path("/opt/rocm-5.2.3"), "5.2.3", "debian12")
    host.sh("mkdir -p /opt/rocm-6.0.0/lib")
    report = run(host, rocm.slim_image(host, "bare", "debian12"), REPORT).stdout
    assert f"the image lacks libelf.so.1, and the host's {LIBRARIES}/libelf" in report
    packages = report.split("; install ")[1].split(" in the image")[0].split()
    assert "libelf1" in packages and "libc6" not in packages

    cured = rocm.slim_image(host, "cured", "debian12", "libelf.so.1", "libz.so.1", "libstdc++.so.6", "libgcc_s.so.1",
                            "libdrm.so.2", "libdrm_amdgpu.so.1", "libnuma.so.1")
    output = run(host, cured, f"{REPORT}; {' '.join(ROCMINFO)}").stdout
    assert f"{LENT} 5.2.3" in output and "ROCm 6.1.2 (/opt/rocm-6.1.2) cannot serve this image" in output
    assert listed_gpus(output) == FIRST


@pytest.mark.parametrize("door", ["shim", "hook"])
def test_a_container_may_have_rocm_with_no_gpu(host, tree, door):
    host.sh("rm -r /sys/devices/virtual/kfd /dev/kfd")
    config = bundles.spec(rocm.slim_image(host), "sh", "-ec", f"probe; command -v rocminfo; {REPORT}",
                          env=["ROCPORT_ROCM=host"])
    assert bundles.run(host, config, door).stdout.startswith(f"/bin/rocminfo\nGPU: none\n{LENT}")
    config["annotations"]["io.kubernetes.pod.uid"] = "any"
    config["process"]["args"][-1] = f"test ! -e /opt/rocm/bin; {REPORT}"
    assert "a pod gets ROCm only with a GPU" in bundles.run(host, config, door).stdout


def test_a_build_step_that_asks_gets_rocm_without_a_trace(host, tree):
    image = rocm.slim_image(host)
    lent = "/dev/rocport/lent"
    rocminfo = f"LD_PRELOAD=/stand-in.so LD_LIBRARY_PATH={lent}/rocm/lib:{lent}/lib {lent}/rocm/bin/rocminfo"
    config = spec_for(image, f"{REPORT}; {rocminfo}", rocm="host") | {"hostname": "buildkitsandbox"}
    state = f"find {image} -printf '%p %y %s\\n'"
    before = host.sh(state).stdout
    output = bundles.run(host, config).stdout
    assert f"run the tools from {lent}/rocm/bin" in output and listed_gpus(output) == FIRST
    assert host.sh(state).stdout == before


def test_a_hung_place_is_not_touched_by_a_start_that_does_not_need_it(host, tree):
    for folder in "/srv/nfs", "/opt/rocm-7.0.0":
        faults.hang(host, folder)
    host.write(bundles.SETTINGS, 'rocm_prefixes = ["/srv/nfs"]\n')
    own = rocm.slim_image(host, "own")
    host.write(f"{own}/opt/venv/lib/{HIP}", "")
    for image, wishes, said in ((own, {}, "the image's own"), (rocm.slim_image(host), {}, LENT),
                                (rocm.slim_image(host), {"rocm": "6.1.2"}, LENT)):
        config = bundles.wrap_hook(spec_for(image, REPORT, **wishes), "strace", "-fo/tmp/trace", "-e%file")
        assert said in bundles.run(host, config, "none").stdout
        assert "/srv/nfs" not in host.read("/tmp/trace") and "rocm-7.0.0" not in host.read("/tmp/trace")


def test_a_known_tree_is_not_touched_for_an_image_whose_own_rocm_the_spec_does_not_point_to(host, tree):
    assert LENT in run(host, rocm.slim_image(host), REPORT).stdout
    own = rocm.slim_image(host, "own")
    host.write(f"{own}/srv/app/lib/{HIP}", "")
    config = bundles.wrap_hook(spec_for(own, REPORT), "strace", "-fo/tmp/trace", "-e%file")
    assert "the image's own" in bundles.run(host, config, "none").stdout
    assert tree not in host.read("/tmp/trace")


@pytest.mark.parametrize("file, wish, sign", [(f"srv/app/lib/{HIP}", "host", "has a ROCm of its own"),
                                              (f"srv/venv/{SITE}/amdsmi/libamd_smi.so", "auto", "SMI: 0"),
                                              ("srv/nothing", "auto", "SMI: 1"), ("srv/nothing", "6.0.0", "SMI: 0")])
def test_a_start_gets_the_same_loan_whichever_tree_was_scanned_last(host, tree, file, wish, sign):
    rocm.install(host, "6.0.0", default=False)
    sample = host.path(f"{LIBRARIES}/libanl.so.1").read_bytes()
    host.write(f"{tree}/lib/libamd_smi.so", sample)
    image = rocm.slim_image(host)
    host.write(f"{image}/{file}", "")
    script = f"{REPORT}; echo SMI: $(/bin/ldconfig -p | grep -c libamd_smi)"
    unscanned = run(host, image, script, rocm=wish).stdout
    assert sign in unscanned
    assert run(host, image, script, rocm=wish).stdout == unscanned
    for version in "6.0.0", "6.1.2":
        run(host, rocm.slim_image(host, "other"), "true", rocm=version)
    assert run(host, image, script, rocm=wish).stdout == unscanned


def test_a_library_link_that_is_turned_is_noticed(host, tree):
    image = rocm.slim_image(host)
    host.write(f"{tree}/lib/spoilt", b"\x7fELF")
    assert LENT in run(host, image, REPORT).stdout
    host.sh(f"ln -sf spoilt {tree}/lib/libhsakmt.so.1")
    assert "damaged ELF file" in run(host, image, REPORT).stdout


def test_a_known_tree_that_hangs_in_part_is_named(host, tree):
    image = rocm.slim_image(host)
    assert LENT in run(host, image, REPORT).stdout
    faults.hang(host, f"{tree}/bin")
    assert f"{tree} did not answer within 5 s" in run(host, image, REPORT).stdout


@pytest.mark.parametrize("wish, other, outcome", [("auto", False, "ROCm: none: "), ("host", False, "rocport-hook: "),
                                                  ("auto", True, LENT)])
def test_a_start_that_needs_a_hung_place_gives_up_with_the_cause(host, wish, other, outcome):
    faults.hang(host, "/srv/nfs")
    host.write(bundles.SETTINGS, 'rocm_prefixes = ["/srv/nfs"]\n')
    if other:
        rocm.install(host, default=False)
    done = run(host, rocm.slim_image(host), REPORT, check=False, rocm=wish)
    assert (done.returncode == 0) == (wish == "auto")
    assert outcome in done.stdout + done.stderr and "/srv/nfs did not answer within 5 s" in done.stdout + done.stderr
