"""rocport-burn on PoCL. The kernels really run, and every fault comes from outside the program."""

import contextlib
import json
import os
import pty
import re
import signal
import struct
import subprocess
import termios
from pathlib import Path

import pytest

from lab import machine as machines
from lab.host import ENVIRONMENT, wait_for
from lab.pocl import BURN, TWO_GPUS, burn, command, pocl_host

MIB = 1 << 20
TINY = "--memory=4"
# The sizes of the three reads in such a run.
DIGESTS, SAMPLE, TOTALS = 4 * 24, MIB, 256 * 256 * 8


@pytest.fixture(scope="module")
def shared_host():
    """Its first run fills PoCL's cache, so that no later step waits for the compiler."""
    with pocl_host() as host:
        burn(host, "--cpu", TINY)
        yield host


@pytest.fixture
def host(shared_host):
    shared_host.set_machine(machines.no_driver())
    shared_host.sh("rm -rf /dev/rocport")
    return shared_host


@pytest.fixture
def gpu_host(host):
    host.set_machine(machines.reference())
    return host


def results(report):
    return [device["result"] for device in report["devices"]]


def start(host, *options):
    """A long run, once it is under load, and its one worker."""
    run = host.spawn(*command("--cpu", "--json", "--seconds=600", *options))
    run.wait_for_log("1/1 running")
    (worker,) = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
    return run, int(worker)


def report_of(run):
    assert run.wait() == 1
    return json.loads(run.log()[run.log().index("{\n"):])


def test_it_loads_every_granted_gpu_at_once_and_reports_each(gpu_host):
    report, log = burn(gpu_host, "--memory=7", env=TWO_GPUS, seconds=2)
    assert report["passed"] and report["problems"] == [] and results(report) == ["passed", "passed"]
    assert [(each["pci_address"], each["render_node"]) for each in report["devices"]] == [
        ("0000:3d:00.0", "/dev/dri/renderD128"), ("0000:da:00.0", "/dev/dri/renderD129")]
    for device in report["devices"]:
        assert (device["type"], device["memory_bytes"], device["errors"]) == ("gpu", 7 * MIB, 0)
        assert device["seconds"] >= 2 and device["rounds"] >= 2
        assert device["gflops"] > 0 and device["memory_gb_per_second"] > 0
    assert "2/2 running, 0 errors" in log and "\r" not in log and "\x1b" not in log


def test_on_a_terminal_one_line_redraws_itself_and_a_table_follows(host):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 40))
    with open(ours, "rb", buffering=0) as screen, subprocess.Popen(
            host.command(*command("--cpu", "--seconds=1", TINY)), stdout=theirs, stderr=theirs,
            env=ENVIRONMENT | {"TERM": "xterm"}) as run:
        os.close(theirs)
        shown = ""
        with contextlib.suppress(OSError):
            while data := screen.read(4096):
                shown += data.decode()
    assert run.returncode == 0
    bars = re.findall(r"\r(\[[#.]{10}\] ./1 s[^\n]*?)\x1b\[K", shown)
    assert bars and max(map(len, bars)) < 40
    assert re.search(r"\r\x1b\[KDEVICE .*\nCPU 0 +- +4 MiB +\d+ +[\d.]+ +[\d.]+ +0 +passed\r\nPASSED\r\n$", shown)


def test_it_needs_neither_input_nor_a_log(host):
    ran = host.run("sh", "-c", '"$@" <&- 2>&-', "sh", *command("--cpu", "--seconds=1", TINY))
    assert ran.stdout.endswith("PASSED\n")


def flip_bits_of_the_pattern(worker):
    """One bit in each MiB of the process's memory whose words rise by one odd step, as the random pattern's do."""
    os.kill(worker, signal.SIGSTOP)
    wait_for(lambda: "(stopped)" in Path(f"/proc/{worker}/status").read_text(), "the worker to stop")
    regions = re.findall(r"^(\w+)-(\w+) rw-p 0+ 00:00 0", Path(f"/proc/{worker}/maps").read_text(), re.MULTILINE)
    with open(f"/proc/{worker}/mem", "r+b", buffering=0) as memory:
        for place in (place for first, end in regions for place in range(int(first, 16), int(end, 16), MIB)):
            words = struct.unpack("8Q", os.pread(memory.fileno(), 64, place))
            steps = {(after - before) % 2**64 for before, after in zip(words, words[1:])}
            if len(steps) == 1 and steps.pop() % 2 == 1 and words[0] > 2**48:
                os.pwrite(memory.fileno(), bytes([words[0] & 0xFF ^ 0x10]), place)
    os.kill(worker, signal.SIGCONT)


def test_a_bit_that_another_process_flips_in_the_devices_memory_is_caught(host):
    run, worker = start(host, TINY)
    wait_for(lambda: flip_bits_of_the_pattern(worker) or "in round" in run.log(), "the error")
    run.stop()
    (device,) = report_of(run)["devices"]
    assert device["result"] == "wrong" and device["memory_errors"] >= 1 and device["matrix_errors"] == 0
    assert "memory at 0x" in device["problems"][0]


@pytest.mark.parametrize("fault, kind, words", [
    (f"flip:{TOTALS}", "matrix", "wrong in 1 of its 256 rows, from row 128 on"),
    (f"flip:{DIGESTS}", "memory", "checksum of the 512 KiB of memory at 0x100000"),
    (f"flip:{SAMPLE}", "memory", "reached the host as"),
    # A kernel that stops running leaves what was right a round ago.
    ("skip:multiply", "matrix", "wrong in 256 of its 256 rows"),
    ("skip:fill", "memory", "the bits 0xffffffffffffffff wrong"),
    ("skip:inspect", "memory", "checksum"),
])
def test_a_result_that_is_wrong_or_stale_after_a_good_round_is_caught(host, fault, kind, words):
    report, log = burn(host, "--cpu", TINY, env={"FAULT": fault, "FAULT_AFTER": "1"})
    (device,) = report["devices"]
    assert not report["passed"] and device["result"] == "wrong" and device["errors"] == device[f"{kind}_errors"] > 0
    assert device["problems"][0].startswith("in round 2") and words in device["problems"][0] and words in log


@pytest.mark.parametrize("fault, result, words", [
    ("skip:multiply", "wrong", "a matrix product is wrong"),
    ("hang:multiply", "hung", "hung while multiplying matrices"),
    ("crash:inspect", "crashed", "crashed while reading memory: Aborted"),
    ("quit:fill", "crashed", "exited with status 0 while filling memory"),
    ("fail:fill", "failed", "clEnqueueNDRangeKernel failed with OpenCL's error -5"),
    ("hang:exit", "hung", "hung while shutting OpenCL down"),
    ("crash:release", "crashed", "crashed while releasing the device"),
])
def test_a_gpu_that_fails_is_named_and_the_other_is_tested_to_the_end(gpu_host, fault, result, words):
    # Only a hang can be told by time, and a busy machine may make the good GPU miss a short limit too.
    hangs = result == "hung"
    report, log = burn(gpu_host, TINY, f"--timeout={5 if hangs else 60}",
                       env=TWO_GPUS | {"FAULT": fault, "FAULT_DEVICE": "1"})
    assert not report["passed"] and results(report) == ["passed", result]
    assert words in report["devices"][1]["problems"][0] and re.search(f"GPU 1: .*{words}", log)
    assert (r"GPU 1: the runtime says: Memory access fault \x1b[31mby" in log) == fault.startswith("crash")


@pytest.mark.parametrize("fault, words", [("hang:start", "hung while looking for devices"),
                                          ("crash:start", "crashed while looking for devices"),
                                          ("crash:exit", "crashed while shutting OpenCL down")])
def test_a_runtime_that_cannot_even_list_its_devices_fails_the_run(host, fault, words):
    report, _ = burn(host, "--cpu", f"--timeout={2 if 'hang' in fault else 60}", env={"FAULT": fault})
    assert not report["passed"] and words in report["problems"][0]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_no_pass_and_leaves_no_worker(host, how):
    run, worker = start(host, TINY)
    run.stop(how)
    report = report_of(run)
    assert not report["passed"] and results(report) == ["interrupted"] and report["devices"][0]["rounds"] >= 2
    wait_for(lambda: not Path(f"/proc/{worker}").exists(), "the worker to end")


def test_a_worker_does_not_outlive_a_program_that_is_killed(host):
    run, worker = start(host, TINY)
    # Stopped, it cannot notice that by itself.
    os.kill(worker, signal.SIGSTOP)
    run.stop(signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{worker}").exists(), "the worker to end")


def test_with_no_gpu_it_fails_and_leaves_the_processor_alone(host):
    host.write("/dev/rocport/report", "GPU: none\nNote: ignored \x1b[2J\n")
    report, log = burn(host)
    assert not report["passed"] and report["devices"] == [] and report["container_report"].startswith("GPU: none\n")
    assert re.search(r"found no GPU: there is no /dev/kfd.*--cpu", log) and r"Note: ignored \x1b[2J" in log


def test_a_granted_gpu_that_opencl_does_not_show_fails_the_run_though_the_rest_pass(gpu_host):
    report, _ = burn(gpu_host, TINY, env={"POSE_AS": "gpu", "ROCR_VISIBLE_DEVICES": "0"})
    assert not report["passed"] and results(report) == ["passed"]
    assert "and not /dev/dri/renderD129 (0000:da:00.0): ROCR_VISIBLE_DEVICES='0' may hide" in report["problems"][0]


def test_a_gpu_that_has_vanished_since_its_grant_is_missed_and_a_processor_is_no_substitute(host):
    host.write("/dev/rocport/report", "GPU: 1 (pci-0000-da-00.0, gfx90a), at /dev/dri/renderD129\n")
    report, _ = burn(host, "--cpu", TINY)
    assert not report["passed"] and results(report) == ["passed"] and "/dev/dri/renderD129" in report["problems"][0]


def test_it_names_what_keeps_opencl_from_the_gpus(gpu_host, new_host):
    assert "runtime does not load (libamdocl64.so: cannot open" in burn(gpu_host)[1]
    as_nobody = gpu_host.run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                             *command(env={"POCL_CACHE_DIR": "/tmp/nobody"}), check=False)
    assert as_nobody.returncode == 1 and "this user may not open /dev/kfd" in as_nobody.stderr
    with_no_loader = new_host().run("rocport-burn", check=False)
    assert with_no_loader.returncode == 1 and "install ocl-icd-libopencl1" in with_no_loader.stderr


@pytest.mark.parametrize("variables, words", [
    ({"ROCPORT_GPU_MEM_SHARE_GIB": "1"}, "leaves room for 768"),
    ({"ROCPORT_GPU_MEM_SHARE_GIB": "3Gi"}, "ROCPORT_GPU_MEM_SHARE_GIB is"),
])
def test_more_memory_than_the_share_is_refused(gpu_host, variables, words):
    report, log = burn(gpu_host, "--memory=1000", env=TWO_GPUS | variables)
    assert not report["passed"] and words in log and ("container's share" in log) == ("768" in words)


def test_by_default_it_takes_one_time_slices_part_and_knows_an_apu_by_its_carve_out(gpu_host):
    gpu_host.write("/sys/class/drm/renderD129/device/mem_info_vram_total", f"{512 * MIB}\n")
    report, log = burn(gpu_host, env=TWO_GPUS | {"ROCPORT_GPU_REPLICAS": "1,256"})
    assert report["passed"] and "3d:00.0, with 4 MiB of its memory" in log
    assert "da:00.0, with 4 MiB of the system's memory" in log


@pytest.mark.parametrize("option", ["--seconds=0", "--seconds=-1", "--seconds=1.5", "--seconds=5m", "--memory=3",
                                    "--memory=4G", "--timeout=0", "--seconds=99999999999", "60"])
def test_a_bad_option_is_wrong_usage(host, option):
    ran = host.run(BURN, option, check=False)
    assert ran.returncode == 2 and option.split("=")[0] in ran.stderr and ran.stdout == ""
