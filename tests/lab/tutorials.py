"""Follows a tutorial of the manual as its reader would."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lab.host import REPOSITORY, Host

FOLDER = REPOSITORY / "docs/tutorials"
# What differs from one run to the next: the release, an age, a container's id, and its pid and time of start.
_VARYING = r"(?<=rocport[ :])(\d+\.\d+\.\d+|VERSION)|\b(\d+m)?\d+[sm]$|\b[0-9a-f]{64}\b|\d+ +[\d-]+T[\d:]+Z"


@dataclass(frozen=True)
class File:
    name: str
    text: str


@dataclass(frozen=True)
class Command:
    line: str
    shown: str


def tutorial(name: str) -> str:
    """Its text. Give the name as a literal, by which test_examples.py knows that the page has a test."""
    return (FOLDER / name).read_text()


def steps(page: str) -> Iterator[File | Command]:
    """Every block of the page is a console's, or a file that the sentence before it names last."""
    for before, language, block in re.findall(r"(.*?)^ *```(\w*)\n(.*?)^ *```$", page, re.DOTALL | re.MULTILINE):
        if language == "console":
            first, *commands = re.split(r"^\$ ", block, flags=re.MULTILINE)
            assert commands and not first, f"a console block must begin with a command:\n{block}"
            for command in commands:
                line, shown = re.split(r"(?<!\\)\n", command, maxsplit=1)
                yield Command(line, shown)
        else:
            named = re.search(r"\sas\s`([\w.-]+)`:\s+$", before)
            assert named, f"this block would not be run:\n{block}"
            yield File(named[1], block)


def matches(shown: str, printed: str) -> bool:
    """Three dots stand for any lines, or for the rest of one. The widths of columns do not count."""
    def steady(text: str) -> list[str]:
        return [" ".join(re.sub(_VARYING, "*", line.rstrip()).split()) + "\n" for line in text.splitlines()]

    def pattern(line: str) -> str:
        if line == "...\n":
            return r"(?:.*\n)*"
        return re.escape(line.removesuffix("...\n")) + (r".*\n" if line.endswith("...\n") else "")

    return bool(re.fullmatch("".join(map(pattern, steady(shown))), "".join(steady(printed))))


def follow(page: str, host: Host, repeated: Sequence[str] = (), failing: Sequence[str] = ()) -> None:
    """Runs each command in root's home, and compares all that it prints with the page.

    A command that holds one of `repeated` only looks at something that takes a moment, and is tried again. One that
    holds one of `failing` must fail, and all others must succeed.
    """
    for step in steps(page):
        if isinstance(step, File):
            host.write(f"/root/{step.name}", step.text)
            continue
        deadline = time.monotonic() + 60 * any(words in step.line for words in repeated)
        while True:
            done = host.run("bash", "-o", "pipefail", "-c", f"cd; exec 2>&1; {step.line}", check=False, timeout=360)
            if matches(step.shown, done.stdout) or time.monotonic() >= deadline:
                break
            time.sleep(0.3)
        assert matches(step.shown, done.stdout), f"$ {step.line}\n{done.stdout}\nThe page shows:\n{step.shown}"
        assert (done.returncode != 0) == any(words in step.line for words in failing), \
            f"$ {step.line}\n{done.stdout}\nIt exited with {done.returncode}."
