"""Runs each libFuzzer target for ROCPORT_FUZZ_SECONDS. The corpus and any finding stay under build-fuzz/corpus."""

import os
import re
import subprocess

import pytest

from lab.fuzz_seeds import SEEDS, write_seeds
from lab.host import REPOSITORY

FUZZ_BUILD = REPOSITORY / "build-fuzz"


@pytest.mark.parametrize("target", SEEDS)
def test_no_input_breaks_the_parser(target):
    corpus = FUZZ_BUILD / "corpus" / target
    write_seeds(target, corpus)
    result = subprocess.run(
        [FUZZ_BUILD / "tests/fuzzer", f"-max_total_time={os.environ.get('ROCPORT_FUZZ_SECONDS', 600)}", "-timeout=60",
         f"-artifact_prefix={corpus}.", corpus],
        env={"FUZZ_TARGET": target}, capture_output=True, text=True, errors="replace")
    corpus.with_suffix(".log").write_text(result.stderr)
    assert result.returncode == 0, result.stderr[-5000:]
    assert int(re.search(r"Done (\d+) runs", result.stderr)[1]) > 100
