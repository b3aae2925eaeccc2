"""`rocport top`, in tmux and for scripts. Containers and processes are real; the GPUs' figures are files."""

import json
import re
import shutil
import uuid

import pytest

from lab import faults
from lab.agent import SENSORS
from lab.bundles import SETTINGS
from lab.doors import Door, Way
from lab.holders import Holders
from lab.host import Host, wait_for
from lab.images import busybox
from lab.machine import GIB, TOPOLOGY, Card, Machine, partitioned
from lab.overruns import count, is_alive
from lab.pod_resources import Grant, start_process
from lab.terminal import Terminal

FIRST, SECOND = "/sys/bus/pci/devices/0000:3d:00.0", "/sys/bus/pci/devices/0000:da:00.0"
TOP = "LANG=C.UTF-8 rocport top --interval 0.1"
MODES = "alternate_on", "cursor_flag", "keypad_cursor_flag"
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"


def two_cards():
    return Machine([Card("0000:3d:00.0", vram=64 * GIB, files=SENSORS), Card("0000:da:00.0")])


def sample(host, *before):
    return json.loads(host.run(*before, "rocport", "top", "--json").stdout)["gpus"]


def start_named(host, name):
    """The pid of a process outside containers that calls itself `name`."""
    process = host.spawn("sh", "-c", 'printf %s "$0" >/proc/$$/comm; echo "$$ up"; sleep 3600; exit', name)
    process.wait_for_log(" up")
    return int(process.log().split()[0])


@pytest.fixture(scope="module")
def busy_host():
    """GPU 0 has a container and a process with a hostile name. No test changes its GPUs."""
    with Host(machine=two_cards()) as host:
        containers = Holders(host)
        containers.start("train")
        count(host, containers.pid("train"), 1002, 30 * GIB)
        count(host, start_named(host, "\x1b]2;x\x07漢字"), 1002, 2 * GIB)
        yield host


@pytest.fixture
def terminal(busy_host):
    with Terminal(busy_host) as terminal:
        yield terminal


def test_scripts_get_each_containers_memory_and_no_columns_for_pods(new_host):
    host = new_host(machine=two_cards())
    door = Door(host, Way("debian13", 2, "docker", "runc", "shim"))
    train = door.engine.start([*door.options("0,1"), "--name=train"], busybox(host))
    unrecorded = door.engine.start(["--device=/dev/kfd"], busybox(host))
    door.engine("exec", "--detach", train, "sleep", "3599")
    first, other = (int(door.engine("inspect", "--format={{.State.Pid}}", each).stdout) for each in (train, unrecorded))
    worker = int(wait_for(lambda: host.run("pgrep", "-xf", "sleep 3599", check=False).stdout, "the worker"))
    outside = start_named(host, "blender")
    for pid, size in (first, 10), (worker, 20), (other, 4), (outside, 2):
        count(host, pid, 1002, size * GIB)

    busy, idle = sample(host, *AS_NOBODY.split())
    assert {key: busy[key] for key in ("health", "busy_percent", "memory_used_bytes", "memory_total_bytes",
                                       "power_watts", "temperature_celsius")} == {
        "health": "healthy", "busy_percent": 37, "memory_used_bytes": 36 * GIB, "memory_total_bytes": 64 * GIB,
        "power_watts": 212.25, "temperature_celsius": 61.5}
    assert [(each["kind"], each["name"], each["container_id"], each["pid"], each["memory_used_bytes"] // GIB)
            for each in busy["users"]] == [("container", "train", train, first, 30),
                                           ("container", None, unrecorded, other, 4),
                                           ("process", "blender", None, outside, 2)]
    assert [(each["name"], each["memory_used_bytes"]) for each in idle["users"]] == [("train", 0)]
    assert idle["power_watts"] is None

    text = host.run("rocport", "top", "--once").stdout
    assert host.run("rocport", "top", env={"TERM": "xterm"}).stdout == text
    assert [" ".join(line.split()) for line in text.splitlines()] == [
        "GPU HEALTH LOAD USED MEMORY POWER TEMP MODEL", "0 healthy 37% 36.0 GiB 64.0 GiB 212W 62C Simulated Instinct",
        "1 healthy 0% 0.0 GiB 16.0 GiB - - Simulated Instinct", "", "GPU KIND PID USED NAME",
        f"0 container {first} 30.0 GiB train", f"0 container {other} 4.0 GiB {unrecorded[:12]}",
        f"0 process {outside} 2.0 GiB blender", f"1 container {first} 0.0 GiB train"]
    assert "POD" not in host.run("rocport", "list").stdout


def test_pods_are_named_from_the_kubelets_logs(host):
    uid, unrecorded = str(uuid.uuid4()), Grant("privileged", [], namespace="ops")
    Holders(host).start("c0ffee", pod_uid=uid)
    count(host, start_process(host, unrecorded), 1003, GIB)
    assert re.search(f"^0 +pod .* uid:{uid} ", host.run("rocport", "top", "--once").stdout, re.MULTILINE)

    host.sh(f"mkdir -p /var/log/pods/ml_train-0_{uid} /var/log/pods/ops_privileged_{unrecorded.uid}; "
            "chmod 750 /var/log/pods")
    host.write("/var/log/containers/train-0_ml_main-c0ffee.log", "")

    def names(*before):
        return [(each["namespace"], each["pod"], each["name"])
                for gpu in sample(host, *before) for each in gpu["users"]]

    assert names() == [("ml", "train-0", "main"), ("ops", "privileged", None)]
    assert names(*AS_NOBODY.split()) == [("ml", "train-0", "main"), (None, None, None)]
    assert re.search(rf"POD +POD UID .*\n0 .* ml/train-0 +{uid} +main ", host.run("rocport", "list").stdout)


def test_any_user_sees_bars_history_and_names_that_stay_text(terminal):
    title = terminal.state("pane_title")
    terminal.enter(f"LANG=xx_YY.UTF-8 {AS_NOBODY} rocport top --interval 0.1")
    screen = terminal.wait_for(r"^0 +Simulated Instinct +healthy +██░░░░  37% ▄{8} ███░░░  32\.0/64  212W  62C$",
                               r"^ +train +pid \d+ +30\.0$", r"^ +\\x1b]2;x\\x07漢字 +host pid \d+ +2\.0$", "^q quit")
    train, process = (line for line in screen.splitlines() if "pid" in line)
    assert len(train) == len(process) + len("漢字")
    assert terminal.state("pane_title") == title
    assert "\x1b[32mhealthy" in terminal.screen(attributes=True)


@pytest.mark.parametrize("variables", ["LANG=C TERM=vt100", "LC_ALL=de_DE.ISO-8859-1 LANG=C.UTF-8 NO_COLOR=1"])
def test_a_terminal_without_utf8_or_colour_gets_neither(terminal, variables):
    terminal.enter(f"{variables} rocport top --interval 0.1")
    assert terminal.wait_for(r"healthy +##\.{4}  37% -{8} ###\.{3} ", r"x07\?\? ").isascii()
    assert not re.search(r"\x1b\[3[0-8]", terminal.screen(attributes=True))


@pytest.mark.parametrize("name", ["nonsense", "dumb", ""])
def test_a_terminal_that_cannot_be_drawn_on_gets_one_sample(terminal, name):
    terminal.enter(f"TERM={name} rocport top; echo status $?")
    terminal.wait_for(f"cannot draw on the terminal '{name}'", "^0 +healthy +37%", "^status 0")


@pytest.mark.parametrize("ending", ["q", "C-c", "TERM"])
def test_the_terminal_is_left_as_it_was(busy_host, terminal, ending):
    busy_host.write("/tmp/top.sh", """trap : INT; before=$(stty -g)
        sh -c 'echo $$ >/tmp/top.pid; exec rocport top'; echo status $?
        [ "$before" = "$(stty -g)" ] && echo same""")
    terminal.enter("sh /tmp/top.sh")
    terminal.wait_for("q quit")
    assert terminal.state(*MODES) == ["1", "0", "1"]
    if ending == "TERM":
        busy_host.run("kill", busy_host.read("/tmp/top.pid").strip())
    else:
        terminal.press(ending)
    assert "healthy" not in terminal.wait_for("status 0$", "^same$")
    assert terminal.state(*MODES) == ["0", "1", "0"]


def test_it_can_be_suspended(terminal):
    terminal.enter(TOP)
    terminal.wait_for("q quit")
    terminal.press("C-z")
    terminal.wait_for("Stopped")
    assert terminal.state(*MODES) == ["0", "1", "0"]
    terminal.enter("fg; echo status $?")
    terminal.wait_for("q quit")
    terminal.press("q")
    terminal.wait_for("^status 0")


def test_it_ends_with_its_terminal_even_without_a_hangup_signal(busy_host, terminal):
    terminal.enter("setsid --wait sh -c 'echo $$ >/tmp/top.pid; exec rocport top' </dev/null")
    terminal.wait_for("q quit")
    terminal.close()
    wait_for(lambda: not is_alive(busy_host, int(busy_host.read("/tmp/top.pid"))), "it to end")


@pytest.mark.parametrize("interval", ["0", "-1", "nan", "1e9", "soon"])
def test_a_senseless_interval_is_refused(busy_host, interval):
    result = busy_host.run("rocport", "top", f"--interval={interval}", check=False)
    assert (result.returncode, result.stdout) == (2, "") and "--interval" in result.stderr


def test_64_partitions_fit_and_can_be_scrolled_and_resized(new_host):
    host = new_host(machine=partitioned())
    pid = start_named(host, "ranks")
    for device in host.machine.devices()[:62]:
        count(host, pid, device.gpu_id, 12 * GIB)
    with Terminal(host) as terminal:
        terminal.enter("LANG=C.UTF-8 rocport top --interval 3600")
        screen = terminal.wait_for("64 GPUs, 62 in use", r"^56-63 .* 72\.0/192 ", "▅{6}░░ 6 of 8 in use  ranks$",
                                   "q quit")
        assert screen.count("healthy") == 8 and "rows" not in screen
        terminal.press("g")
        terminal.wait_for("rows 1-21 of 71", r"^ +7 +ranks +host pid \d+ ███░░░  12\.0/24$")
        terminal.press("NPage", "Down")
        terminal.wait_for("rows 23-43 of 71")
        terminal.press("End")
        terminal.wait_for("rows 51-71 of 71", "^62-63 +idle$")
        terminal.resize(10, 2)
        terminal.wait_until(lambda text: text.split() == ["rocport", "t…"], "the title alone")
        terminal.resize(140, 80)
        terminal.wait_for("^0-7 .*░{12}", "^62-63 +idle$", "^q quit  g group$", "^GPU.{133}TEMP$")


def test_newcomers_and_faults_show_while_it_runs_and_nothing_is_logged_on_the_screen(new_host):
    host = new_host(machine=two_cards())
    with Terminal(host) as terminal:
        terminal.enter(TOP)
        terminal.wait_for("2 GPUs, 0 in use")
        Holders(host).start("late")
        terminal.wait_for(r"^ +late +pid \d+ +0\.0$")
        host.run("runc", "exec", "--detach", "--pid-file=/lab/worker.pid", "late", "sleep", "3600")
        count(host, int(host.read("/lab/worker.pid")), 1002, 3 * GIB)
        terminal.wait_for(r"^ +late +pid \d+ +3\.0$")

        shutil.rmtree(host.path(f"/sys/{TOPOLOGY}/nodes/3"))
        host.write(SETTINGS, "[[pool")
        screen = terminal.wait_for(r"1 unhealthy \(GPU 1\)", "^1 +Simulated Instinct +vanished", "it has vanished",
                                   "^Note: the settings are as last read")
        assert "rocport:" not in screen


def test_a_sleeping_card_is_not_asked_and_a_hung_one_stops_nothing(new_host):
    host = new_host(machine=Machine([Card("0000:3d:00.0", files=SENSORS | {"power/runtime_status": "suspended"}),
                                     Card("0000:da:00.0", files=SENSORS), Card("0000:db:00.0", files=SENSORS)]))
    sensors = [host.path(f"{FIRST}/{name}") for name in SENSORS if not name.startswith("aer")]
    with faults.opens_hang([*sensors, host.path(f"{SECOND}/hwmon/hwmon3/temp1_input")]):
        table = host.run("rocport", "list").stdout
    assert re.findall(r"healthy +(\S+)", table) == ["asleep", "-", "37%"]
    assert re.findall("No readings.*", table) == ["No readings: GPU 1: its sensors do not answer"]


def test_a_hung_inventory_is_told_and_the_keys_still_work(host):
    with Terminal(host) as terminal, faults.opens_hang([host.path(f"{FIRST}/product_name")]):
        once = host.spawn("rocport", "top", "--once")
        terminal.enter(f"{TOP}; echo status $?")
        terminal.wait_for("sysfs does not answer")
        terminal.press("q")
        terminal.wait_for("^status 0")
        assert once.wait() == 1 and "have not answered for 10 seconds" in once.log()
