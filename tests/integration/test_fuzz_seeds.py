"""The fuzz suite seldom runs, so this keeps its seeds from going stale when a format changes."""

import subprocess

import pytest

from lab.fuzz_seeds import SEEDS, write_seeds
from lab.host import BUILD


def replay(*arguments):
    return subprocess.run([BUILD / "tests/fuzz-replay", *arguments], capture_output=True, text=True)


def test_every_target_has_seeds():
    assert replay().stdout.split() == sorted(SEEDS)


@pytest.mark.parametrize("target", SEEDS)
def test_its_parser_accepts_each_seed(target, tmp_path):
    for seed in write_seeds(target, tmp_path):
        result = replay(target, seed)
        assert (result.returncode, result.stderr) == (0, ""), seed.name


def test_a_stale_seed_is_noticed(tmp_path):
    (seed,) = write_seeds("holding", tmp_path)
    seed.write_text(seed.read_text().replace("rocport-holding 1", "version 1"))
    result = replay("holding", seed)
    assert result.returncode == 1 and "is damaged" in result.stderr
