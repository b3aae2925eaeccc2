"""What each of the hook's processes can still do, as the kernel reports it."""

import contextlib
import ctypes
import os
import re
import select
import struct
import threading
from pathlib import Path

import pytest

from lab import bundles, rocm
from lab.host import LIBRARIES
from lab.images import opens, results

CAP_DAC_READ_SEARCH = 1 << 2


@contextlib.contextmanager
def openers_of(files):
    """Gives [(a file's name, /proc/PID/status of its opener)]. The kernel holds each opener until that is read."""
    libc = ctypes.CDLL(None, use_errno=True)
    close_on_exec, class_content, mark_add, open_permission, allow = 1, 4, 1, 0x10000, 1
    group = libc.fanotify_init(close_on_exec | class_content, os.O_RDONLY)
    if group < 0:
        pytest.skip("this kernel has no fanotify permission events")
    seen, done = [], threading.Event()

    def answer():
        while not done.is_set():
            if select.select([group], [], [], 0.05)[0]:
                for *_, file, pid in struct.iter_unpack("IBBHQii", os.read(group, 2400)):
                    status = dict(re.findall(r"(\w+):\t(.*)", Path(f"/proc/{pid}/status").read_text()))
                    seen.append((Path(os.readlink(f"/proc/self/fd/{file}")).name, status))
                    os.write(group, struct.pack("iI", file, allow))
                    os.close(file)

    thread = threading.Thread(target=answer)
    thread.start()
    try:
        for file in files:
            assert libc.fanotify_mark(group, mark_add, ctypes.c_uint64(open_permission), -1, bytes(file)) == 0
        yield seen
    finally:
        done.set()
        thread.join()
        os.close(group)


def asking(image):
    return bundles.spec(image, annotations={"rocport.gpus": "0"})


@pytest.mark.parametrize("door, runtime, own_users", [("shim", "runc", False), ("hook", "crun", False),
                                                      ("hook", "runc", True)])
def test_only_a_process_that_can_do_nothing_but_read_opens_the_images_files(host, door, runtime, own_users):
    rocm.install(host)
    image = rocm.slim_image(host)
    host.write(f"{image}/etc/ld.so.conf", "/usr/local/lib\n")
    host.run("chroot", image, "/bin/ldconfig")
    config = asking(image)
    if own_users:
        host.run("chown", "-hR", "100000:100000", image)
        bundles.add_user_namespace(config)
    files = [path for folder in ("/etc", "/bin", LIBRARIES) for path in host.path(image + folder).iterdir()
             if path.is_file() and not path.is_symlink()]
    with openers_of(files) as seen:
        assert results(bundles.run(host, config, door, runtime).stdout) == opens(128)
    assert "zz-rocport.conf" in host.read(f"{image}/etc/ld.so.conf")
    by_hook = [(name, status) for name, status in seen if status["Name"] == "rocport-hook"]
    assert {name for name, _ in by_hook} >= {"group", "ld.so.cache", "ld.so.conf", "libc.so.6", "probe"}
    assert {(int(status["CapPrm"], 16), int(status["CapEff"], 16), status["Uid"].split()[-1], status["NoNewPrivs"])
            for _, status in by_hook} == {(CAP_DAC_READ_SEARCH, CAP_DAC_READ_SEARCH, "65533", "1")}


def test_the_reader_finds_a_rocm_that_only_its_owner_may_see(host):
    rocm.install(host)
    image = rocm.slim_image(host)
    host.write(f"{image}/home/app/venv/lib/libamdhip64.so.6", "")
    host.sh(f"chown -R 1000:1000 {image}/home/app; chmod 700 {image}/home/app")
    config = bundles.spec(image, "cat", "/dev/rocport/report", annotations={"rocport.gpus": "0"})
    assert "the image's own (/home/app/venv" in bundles.run(host, config).stdout


def test_powers_and_calls_go_phase_by_phase(host):
    rocm.install(host)
    config = bundles.wrap_hook(asking(rocm.slim_image(host)), "strace", "-ffo/tmp/trace")
    assert results(bundles.run(host, config, "none").stdout) == opens(128)
    own, planner, reader = (trace.read_text() for trace in sorted(host.path("/tmp").glob("trace.*"),
                                                                  key=lambda path: int(path.suffix[1:])))

    def at(trace, text):
        """The capabilities and the number of filters loaded when `text` first shows."""
        before = trace[:trace.index(text)]
        return (set(re.findall(r"CAP_(\w+)", re.findall(r"capset\(.*permitted=(.*?),", before)[-1])),
                len(re.findall(r"^seccomp\(.*filter=0x.* = 0$", before, re.MULTILINE)))

    mounting = {"SYS_ADMIN", "MKNOD", "CHOWN", "FOWNER", "DAC_OVERRIDE"}
    assert at(own, "bpf(")[0] >= mounting | {"NET_ADMIN"}
    assert at(own, "setns(") == (mounting | {"SYS_PTRACE", "SYS_CHROOT", "SETUID", "SETGID"}, 1)
    assert at(own, "move_mount(") == (mounting, 2)
    assert at(own, '"GPU: 0') == ({"DAC_OVERRIDE"}, 2)
    assert at(planner, "config.toml") == ({"SETUID", "SETGID", "DAC_OVERRIDE", "DAC_READ_SEARCH"}, 1)
    assert at(reader, "/etc/group") == ({"DAC_READ_SEARCH"}, 1)
    assert "config.toml" not in own and "topology" not in own


def test_a_later_start_plans_in_a_thread_that_the_filters_allow(host):
    tree = rocm.install(host)
    config = asking(rocm.slim_image(host))
    bundles.run(host, config, "hook")
    traced = bundles.wrap_hook(config, "strace", "-ffo/tmp/trace")
    assert results(bundles.run(host, traced, "none").stdout) == opens(128)
    *_, reader, thread = (trace.read_text() for trace in sorted(host.path("/tmp").glob("trace.*"),
                                                                key=lambda path: int(path.suffix[1:])))
    assert re.search(r"^clone3\(.* ENOSYS", reader, re.MULTILINE) and "EPERM" not in reader + thread
    assert "libc.so.6" in thread and tree not in thread, "it reads the image, and keeps off a tree that may hang"
    assert f'"{tree}/lib/"' in reader and '"libhsa-runtime64.so.1.' in reader, "each file is checked"
    assert not re.search(rf'^openat\(.*"{tree}/lib/lib', reader, re.MULTILINE), "the stored scan serves"
