"""`rocport usage`: periods, groupings, money, formats and several ledgers. Also `rocport ledger`."""

import csv
import io
import json
import random
import shutil
import sqlite3
import subprocess
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import pytest

from lab.host import BUILD
from lab.ledgers import HOUR, MARCH, Gpu, Held, as_version_1, write_ledger

MI210 = Gpu()
MI300X = Gpu("pci-0000-10-00.0", "AMD Instinct MI300X OAM", "0x74a1", "gfx942", gib=192)
EIGHTH = Gpu("pci-0000-20-00.0-p3", MI300X.model, "0x74a1", "gfx942", partitions=8, gib=24)
RADEON = Gpu("pci-0000-da-00.0", "Radeon RX 7900 XTX", "0x744c", "gfx1100", gib=24)
PRICES = "model,price\nMI210,0.75\nMI300X,1.00\nRX 7900,0.50\n"
# ledger-v1.db was made from these by write_ledger(). It must never be made again.
HOLDINGS = [Held(0, 2 * HOUR, MI210, "trainer", "ml", "bert", "uid-1"),
            Held(-HOUR, HOUR, MI300X, "trainer", "ml", "llama", "uid-2"),
            Held(HOUR, 5 * HOUR, RADEON, "notebook", "lab", "ada", "uid-3", share_gib=6),
            Held(0, 8 * HOUR, EIGHTH, "3f2a9c"),
            Held(9 * HOUR, 9 * HOUR, MI210, "77e1b0", pod_uid="uid-4", ending=2)]


def usage(*arguments):
    return subprocess.run([BUILD / "bin/rocport", "usage", *arguments], capture_output=True, text=True)


def rows(*arguments):
    result = usage("--format=csv", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()[1:]


def refusal(*arguments, status=1):
    result = usage(*arguments)
    assert (result.returncode, result.stdout) == (status, "")
    return result.stderr


def change(ledger, statement):
    with closing(sqlite3.connect(ledger, isolation_level=None)) as database:
        database.execute(statement)


@pytest.fixture
def ledger(tmp_path):
    return write_ledger(tmp_path / "ledger.db", HOLDINGS)


@pytest.fixture
def prices(tmp_path):
    def write(content=PRICES):
        (tmp_path / "prices.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return f"--prices={tmp_path}/prices.csv"
    return write


@pytest.fixture(scope="module")
def hour_of_each(tmp_path_factory):
    return write_ledger(tmp_path_factory.mktemp("ledger") / "ledger.db",
                        [Held(0, HOUR, gpu) for gpu in (MI210, MI300X, RADEON)])


def costs(*arguments):
    return [row.split(",")[-1] for row in rows("--by=model", *arguments)]


@pytest.mark.parametrize("by, expected", {
    "namespace": [",2,3600.000,1.000000,1.00", "lab,1,3600.000,1.000000,0.50", "ml,2,14400.000,4.000000,3.50"],
    "pod": [",,1,3600.000,1.000000,1.00", ",uid:uid-4,1,0.000,0.000000,0.00", "lab,ada,1,3600.000,1.000000,0.50",
            "ml,bert,1,7200.000,2.000000,1.50", "ml,llama,1,7200.000,2.000000,2.00"],
    "model": ["AMD Instinct MI210,2,7200.000,2.000000,1.50", "AMD Instinct MI300X OAM,2,10800.000,3.000000,3.00",
              "Radeon RX 7900 XTX,1,3600.000,1.000000,0.50"],
    "gpu": ["node-1,pci-0000-10-00.0,AMD Instinct MI300X OAM,1,7200.000,2.000000,2.00",
            "node-1,pci-0000-20-00.0-p3,AMD Instinct MI300X OAM,1,3600.000,1.000000,1.00",
            "node-1,pci-0000-3d-00.0,AMD Instinct MI210,2,7200.000,2.000000,1.50",
            "node-1,pci-0000-da-00.0,Radeon RX 7900 XTX,1,3600.000,1.000000,0.50"]}.items())
def test_groupings(ledger, prices, by, expected):
    assert rows(ledger, prices(), f"--by={by}") == expected


def test_a_ledger_of_version_1_gives_the_same_table_and_takes_more(tmp_path, prices):
    kept = shutil.copy(Path(__file__).with_name("ledger-v1.db"), tmp_path)
    result = usage(kept, prices())
    assert result.stdout == ("NAMESPACE  POD        CONTAINER  HOLDINGS  GPU-HOURS  COST\n"
                             "-          -          3f2a9c     1         1.000000   1.00\n"
                             "-          uid:uid-4  77e1b0     1         0.000000   0.00\n"
                             "lab        ada        notebook   1         1.000000   0.50\n"
                             "ml         bert       trainer    1         2.000000   1.50\n"
                             "ml         llama      trainer    1         2.000000   2.00\n"
                             "TOTAL                            5         6.000000   5.00\n")
    assert "count until last seen: 1" in result.stderr
    write_ledger(kept, [*HOLDINGS, Held(0, HOUR, MI210)])
    assert costs(kept, prices()) == ["2.25", "3.00", "0.50"]


def test_json(ledger, prices):
    result = usage(ledger, prices("MI210;0,75 €\n*;1 €"), "--format=json", "--by=namespace",
                   "--from=2026-03-01T02:30+01:00", "--to=2026-03-01 02:00")
    assert json.loads(result.stdout) == {
        "from": "2026-03-01T01:30:00Z", "to": "2026-03-01T02:00:00Z", "by": "namespace", "currency": "€",
        "lines": [{"namespace": None, "holdings": 1, "gpu_seconds": "225.000", "gpu_hours": "0.062500", "cost": "0.06"},
                  {"namespace": "lab", "holdings": 1, "gpu_seconds": "450.000", "gpu_hours": "0.125000",
                   "cost": "0.13"},
                  {"namespace": "ml", "holdings": 1, "gpu_seconds": "1800.000", "gpu_hours": "0.500000",
                   "cost": "0.38"}],
        "total": {"holdings": 3, "gpu_seconds": "2475.000", "gpu_hours": "0.687500", "cost": "0.57"}, "unseen_ends": 0}


@pytest.mark.parametrize("period, expected", [
    (["--to=2026-03"], ["ml,1,3600.000,1.000000"]),
    (["--from=2026-03-01", "--to=2026-03-01T00:00:00.25Z"], [",1,0.031,0.000009", "ml,2,0.500,0.000139"]),
    (["--from=2026-02-28T23:00:00-0500"], [",2,1800.000,0.500000", "lab,1,900.000,0.250000"]),
    (["--from=2026-03-01T08:00", "--to=2026-03-01T09:00"], []),
    (["--from=2026-03-01T09:00"], [",1,0.000,0.000000"])])
def test_holdings_are_cut_at_the_ends_of_the_period(ledger, period, expected):
    assert rows(ledger, "--by=namespace", *period) == expected


@pytest.mark.parametrize("time", ["2026", "2026-02-30", "01/03/2026", "26-03-01", "2026-03-01T24:00", "2026-03-01T8",
                                  "2026-03-01 08:00 CET", "2026-13", "yesterday", "2026-03-01T08:00+1"])
def test_a_time_that_could_be_misread_is_refused(hour_of_each, time):
    assert time in refusal(hour_of_each, "--from", time, status=2)


def test_an_empty_period_is_refused(hour_of_each):
    assert "not after" in refusal(hour_of_each, "--from=2026-03-01", "--to=2026-03-01", status=2)


def test_money_is_exact_and_rounded_once(tmp_path, prices):
    thirds = write_ledger(tmp_path / "thirds.db", [Held(0, HOUR, RADEON, share_gib=8)] * 3)
    assert costs(thirds, prices("*,1.005")) == ["1.01"]
    assert costs(thirds, prices("*,1.004999999")) == ["1.00"]
    assert costs(thirds, prices("*,2.5"), "--decimals=0") == ["3"]
    seconds = write_ledger(tmp_path / "seconds.db", [Held(0, 1000, MI210)] * 3600)
    assert costs(seconds, prices("*,0.10"), "--decimals=9") == ["0.100000000"]


def test_time_slices_are_exact_fractions_beside_shares_of_the_same_gpu(tmp_path, prices):
    holdings = [*[Held(0, HOUR, RADEON, "thirds", slice_of=3)] * 3, Held(0, HOUR, RADEON, "share", share_gib=1),
                Held(0, 256 * HOUR, RADEON, "fine", slice_of=256), Held(0, HOUR, RADEON, "only", slice_of=1),
                Held(0, 56 * HOUR, EIGHTH, "partition", slice_of=7)]
    ledger = write_ledger(tmp_path / "slices.db", holdings)
    assert rows(ledger, prices("*,24"), "--decimals=9") == [
        ",,fine,1,3600.000,1.000000,24.000000000", ",,only,1,3600.000,1.000000,24.000000000",
        ",,partition,1,3600.000,1.000000,24.000000000", ",,share,1,150.000,0.041667,1.000000000",
        ",,thirds,3,3600.000,1.000000,24.000000000"]
    assert [row.split(",")[1] for row in rows(ledger, "--by=gpu")] == [EIGHTH.name, RADEON.name]


def test_random_holdings_cost_what_fractions_say(tmp_path, prices):
    chance = random.Random(1)
    gpus = [Gpu(f"gpu-{gib}", partitions=chance.choice([1, 3, 8]), gib=gib) for gib in (15, 23, 47, 64, 191, 287)]
    holdings = [Held(0, chance.randrange(10_000 * HOUR), gpu, f"c{chance.randrange(5)}",
                     share_gib=chance.randrange(gpu.gib + 1)) for gpu in gpus for _ in range(50)]
    lines = rows(write_ledger(tmp_path / "ledger.db", holdings), prices("*,98765.432101234"), "--decimals=9")
    assert len(lines) == 5
    for line in lines:
        hours = sum(Fraction(held.end * (held.share_gib or held.gpu.gib), HOUR * held.gpu.gib * held.gpu.partitions)
                    for held in holdings if held.container == line.split(",")[2])
        assert int(line.split(",")[-1].replace(".", "")) == int(hours * 98765432101234 + Fraction(1, 2))


def test_names_cannot_become_formulas_or_forge_rows(tmp_path):
    names = {"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", " =1": " '=1", "a;=1": "a;'=1",
             "\t=1": "\\x09=1", "a\n=1": "a\\x0a=1", 'a,"b"': 'a,"b"', "a-b": "a-b", "\x1b[2J": "\\x1b[2J"}
    ledger = write_ledger(tmp_path / "ledger.db", [Held(0, 1, MI210, name) for name in names])
    table = csv.DictReader(io.StringIO(usage(ledger, "--format=csv").stdout))
    assert sorted(row["container"] for row in table) == sorted(names.values())
    assert {line["container"] for line in json.loads(usage(ledger, "--format=json").stdout)["lines"]} == set(names)
    assert "\x1b" not in usage(ledger).stdout


def test_ledgers_of_several_nodes_add_up_and_copies_do_not(tmp_path):
    first = write_ledger(tmp_path / "first.db", [Held(0, HOUR, MI210, ending=0)])
    backup = shutil.copy(first, tmp_path / "backup.db")
    write_ledger(first, [Held(0, 2 * HOUR, MI210)])
    second = write_ledger(tmp_path / "second.db", [Held(0, 4 * HOUR, MI210)], node="node-2")
    assert rows("--by=model", backup, first, second, second) == ["AMD Instinct MI210,2,21600.000,6.000000"]


@pytest.mark.parametrize("statement, message", [
    ("PRAGMA user_version = 3", "upgrade rocport"), ("PRAGMA application_id = 0", "is no ledger"),
    ("DROP TABLE holdings", "damaged"), ("DELETE FROM gpus", "damaged"), ("UPDATE gpus SET gib = 0", "damaged"),
    ("UPDATE holdings SET end_ms = 0", "damaged")])
def test_one_unusable_ledger_gives_no_bill(hour_of_each, ledger, statement, message):
    change(ledger, statement)
    before = ledger.read_bytes()
    error = refusal(hour_of_each, ledger)
    assert message in error and str(ledger) in error
    assert ledger.read_bytes() == before


def test_what_is_no_ledger_is_named(ledger, tmp_path):
    whole = ledger.read_bytes()
    for content in b"", b"model,price\n" * 100, whole[:len(whole) // 2]:
        ledger.write_bytes(content)
        assert f"{ledger} is damaged" in refusal(ledger)
    assert "No such file" in refusal(tmp_path / "absent.db")
    assert not (tmp_path / "absent.db").exists()
    assert "not a ledger" in refusal(tmp_path)


def test_a_model_that_nobody_held_in_the_period_needs_no_price(ledger, prices):
    assert costs(ledger, prices("MI300X,1"), "--to=2026-03") == ["1.00"]


@pytest.fixture
def named(tmp_path):
    """In hours from the first of March."""
    return write_ledger(tmp_path / "named.db", [
        Held(-2 * HOUR, HOUR, MI210, "a" * 64, name="train", image="pytorch:2", owner="ada", busy=90),
        Held(0, HOUR, MI210, "b" * 64, name="idle", image="pytorch:2", owner="ada", busy=2),
        Held(0, 2 * HOUR, MI210, "main", "ml", "bert", pod_labels={"example.com/team": "nlp"},
             namespace_labels={"example.com/team": "ml"}),
        Held(0, 4 * HOUR, MI210, "main", "ml", "plain", pod_labels={}, namespace_labels={"example.com/team": "ml"}),
        Held(0, 8 * HOUR, RADEON, "main", "ml", "denied", usable=False)])


@pytest.mark.parametrize("by, expected", {
    "owner": [",3,21600.000,6.000000", "ada,2,14400.000,4.000000"],
    "month,node": ["2026-02,node-1,1,7200.000,2.000000", "2026-03,node-1,5,28800.000,8.000000"],
    "image, name": [",,3,21600.000,6.000000", "pytorch:2,idle,1,3600.000,1.000000",
                    "pytorch:2,train,1,10800.000,3.000000"],
    "label:example.com/team": [",3,14400.000,4.000000", "ml,1,14400.000,4.000000", "nlp,1,7200.000,2.000000"],
    "namespace-label:example.com/team,namespace,namespace": [",,2,14400.000,4.000000", ",ml,1,0.000,0.000000",
                                                             "ml,ml,2,21600.000,6.000000"]}.items())
def test_keys_name_people_and_things_and_combine(named, by, expected):
    assert rows(named, f"--by={by}") == expected


@pytest.mark.parametrize("by", ["", "pods", "pod,", "label:", "label:a'b", 'label:a"', "label"])
def test_a_key_that_is_none_is_refused(named, by):
    assert "--by" in refusal(named, "--by", by, status=2)


def test_names_busy_gpus_and_unusable_time_show_beside_the_hours_and_only_csv_must_be_asked(named, prices):
    options = named, prices("MI210,1")
    result = usage(*options)
    assert [line.split()[3:] for line in result.stdout.splitlines()[:4]] == [
        ["NAME", "IMAGE", "OWNER", "HOLDINGS", "GPU-HOURS", "BUSY", "UNUSABLE-HOURS", "COST"],
        ["train", "pytorch:2", "ada", "1", "3.000000", "90.0%", "0.000000", "3.00"],
        ["idle", "pytorch:2", "ada", "1", "1.000000", "2.0%", "0.000000", "1.00"],
        ["-", "-", "-", "1", "2.000000", "-", "0.000000", "2.00"]]
    assert "8.000000 GPU-hours in which the holder had no usable GPU are not billed" in result.stderr
    assert json.loads(usage(*options, "--format=json").stdout)["total"] == {
        "holdings": 5, "gpu_seconds": "36000.000", "gpu_hours": "10.000000", "busy_percent": "68.0",
        "unusable_gpu_seconds": "28800.000", "unusable_gpu_hours": "8.000000", "cost": "10.00"}
    assert usage(*options, "--format=csv").stdout.startswith(
        "namespace,pod,container,holdings,gpu_seconds,gpu_hours,cost\n")
    wide = list(csv.DictReader(io.StringIO(usage(*options, "--format=csv", "--wide").stdout)))
    assert (wide[1]["name"], wide[1]["busy_percent"], wide[3]["unusable_gpu_hours"]) == ("idle", "2.0", "8.000000")


def test_a_line_of_several_owners_is_not_shown_as_one_of_theirs(tmp_path):
    ledger = write_ledger(tmp_path / "ledger.db", [Held(0, HOUR, MI210, "job", owner=each) for each in ("ada", "bo")])
    assert json.loads(usage(ledger, "--format=json").stdout)["lines"][0]["owner"] == "(several)"


def test_more_lines_than_stay_in_memory_are_merged_and_sorted(tmp_path):
    count = 60_000
    ledger = write_ledger(tmp_path / "ledger.db", [Held(0, 1000, MI210, f"{n % count:05}") for n in range(2 * count)])
    assert rows(ledger) == [f",,{n:05},2,2.000,0.000556" for n in range(count)]


def test_ledgers_that_are_named_after_the_agents_pods_count_once_and_under_one_node(tmp_path):
    early = write_ledger(tmp_path / "early.db", [Held(0, 29_000, MI210, ending=0)])
    late = write_ledger(tmp_path / "late.db", [Held(0, 46_000, MI210)])
    first = as_version_1(early, tmp_path / "first.db", "rocport-node-x7k2p")
    second = as_version_1(late, tmp_path / "second.db", "rocport-node-b94qd")
    assert rows("--by=node", first, second) == ["rocport-node-b94qd,1,46.000,0.012778"]
    assert rows("--by=node", second, early) == ["node-1,1,46.000,0.012778"]
    assert tool("export", "--ledger", second, "--node=retired", tmp_path / "retired.db").returncode == 0
    assert rows("--by=node", first, tmp_path / "retired.db") == ["retired,1,46.000,0.012778"]


def tool(*arguments):
    return subprocess.run([BUILD / "bin/rocport", "ledger", *arguments], capture_output=True)


def test_an_export_is_private_and_whole_and_replaces_nothing(ledger, tmp_path):
    copy = tmp_path / "copy.db"
    assert tool("export", "--ledger", ledger, copy).returncode == 0
    assert rows(copy) == rows(ledger) and copy.stat().st_mode & 0o077 == 0
    assert tool("export", "--ledger", ledger, "-").stdout == copy.read_bytes()
    for target, message in (ledger, b"exists"), (tmp_path / "absent/copy.db", b"No such file"):
        result = tool("export", "--ledger", ledger, target)
        assert result.returncode == 1 and message in result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"ledger.db", "ledger.db-journal", "copy.db"}


def test_pruning_keeps_all_that_later_periods_show_and_the_export_fills_the_gap(tmp_path):
    ledger = write_ledger(tmp_path / "ledger.db", [
        Held(-9 * HOUR, -HOUR, MI210, "old"), Held(-HOUR, 0, MI210, "just-old"), Held(-HOUR, HOUR, MI210, "across"),
        Held(0, 0, MI210, "instant"), Held(-2 * HOUR, -HOUR, MI210, "open", ending=0)])
    change(ledger, f"INSERT INTO watches VALUES (1, 'node-1', {MARCH - 9 * HOUR}, {MARCH + HOUR})")
    change(ledger, f"UPDATE node SET began_ms = {MARCH - 9 * HOUR}")
    whole, march = rows(ledger), rows(ledger, "--from=2026-03")
    tool("export", "--ledger", ledger, tmp_path / "archive.db")
    for wrong in [], ["--before="], ["--before=2999-01"], ["--before=March"]:
        assert tool("prune", "--ledger", ledger, *wrong).returncode == 2
    assert b"Would delete 2 rows" in tool("prune", "--ledger", ledger, "--before=2026-03", "--dry-run").stdout
    assert rows(ledger) == whole
    assert b"Deleted 2 rows" in tool("prune", "--ledger", ledger, "--before=2026-03").stdout
    assert rows(ledger, "--from=2026-03") == march and len(rows(ledger)) == 3
    assert "node node-1 has no record from 2026-02-28T15:00:00Z to 2026-03-01T00:00:00Z" in usage(ledger).stderr
    assert rows(ledger, tmp_path / "archive.db") == whole
    assert usage(ledger, tmp_path / "archive.db").stderr == usage(ledger, "--from=2026-03").stderr == ""


def test_the_table_has_columns_for_pods_only_with_a_pod_or_when_asked(tmp_path):
    ledger = write_ledger(tmp_path / "docker.db", [Held(0, HOUR, MI210, "3f2a9c", name="train")])
    assert usage(ledger).stdout == ("CONTAINER  NAME   HOLDINGS  GPU-HOURS\n"
                                    "3f2a9c     train  1         1.000000\n"
                                    "TOTAL             1         1.000000\n")
    assert usage(ledger, "--by=node,container").stdout.split()[:2] == ["NODE", "CONTAINER"]
    pods = write_ledger(tmp_path / "pods.db", [Held(0, HOUR, MI210, pod="uid:1")], "node-2")
    for more in "--wide", "--by=pod", "--by=container,namespace", pods:
        assert usage(ledger, more).stdout.split()[:2] == ["NAMESPACE", "POD"]
    assert usage(ledger, "--format=csv").stdout.startswith("namespace,pod,container,")
    assert {"namespace", "pod"} < json.loads(usage(ledger, "--format=json").stdout)["lines"][0].keys()
