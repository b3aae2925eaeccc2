"""The manual pages, the completions and the commented settings file say what the programs do."""

import os
import pty
import re
import select
import subprocess

import pytest

from lab.bundles import SETTINGS
from lab.host import BUILD, REPOSITORY, wait_for

DEPLOY = REPOSITORY / "deploy"
FLAG = r"(?<![\w-])--?[a-z][\w-]*"
COMMON_FLAGS = {"-h", "--help", "--version"}


def manual(name):
    (page,) = DEPLOY.glob(f"man/{name}.?")
    return page.read_text().replace("\\-", "-")


def interface(*command):
    """Yields (command, flags, choices of values, subcommands) for it and for each command below it."""
    text = subprocess.run([BUILD / "bin" / command[0], *command[1:], "--help"], check=True, capture_output=True,
                          text=True).stdout
    subcommands = re.findall(r"^  ([a-z-]+) ", "".join(re.split("(?i)subcommands:", text)[1:]), re.MULTILINE)
    flags = re.findall(FLAG, " ".join(re.findall(r"^ {2,6}(-\S+(?: --\S+)?)", text, re.MULTILINE)))
    choices = {"|".join(each.split(",")) for each in re.findall(r":\{(.*?)\}", text)}
    yield command, set(flags) - COMMON_FLAGS, choices, subcommands
    for name in subcommands:
        yield from interface(*command, name)


def documented_flags(text):
    return set(re.findall(FLAG, " ".join(re.findall(r"^\.TP\n(.*)", text, re.MULTILINE)))) - COMMON_FLAGS


def test_every_program_has_a_page():
    assert {each.name for each in BUILD.glob("bin/*")} | {"rocport-config"} == {
        page.stem for page in DEPLOY.glob("man/*")}


@pytest.mark.parametrize("program", ["rocport-plugin", "rocport-dra", "rocport-agent", "rocport-scheduler",
                                     "kubectl-rocport", "rocport-burn"])
def test_a_page_has_exactly_its_programs_flags(program):
    _, flags, choices, _ = zip(*interface(program))
    flags, choices = set().union(*flags), set().union(*choices)
    assert flags and documented_flags(manual(program)) == flags
    assert all(choice in manual(program) for choice in choices)


def test_the_page_of_rocport_has_exactly_its_commands_and_their_flags():
    sections = {tuple(re.match(r"[a-z]+(?: [a-z]+(?=[ \n]))*", part)[0].split()): part.split("\n.SH")[0]
                for part in manual("rocport").split("\n.SS ")[1:]}
    commands = {command: (flags, choices) for command, flags, choices, more in interface("rocport")
                if flags or not more}
    assert {name: documented_flags(text) for name, text in sections.items()} == {
        name: flags for name, (flags, _) in commands.items()}
    assert all(choice in sections[name] for name, (_, choices) in commands.items() for choice in choices)


def test_every_setting_is_in_the_page_and_the_commented_file():
    keys = set(subprocess.check_output([BUILD / "tests/settings-keys"], text=True).split()) - {"pool"}
    assert set(re.findall(r"^\.TP\n\.B (\w+)", manual("rocport-config"), re.MULTILINE)) == keys
    assert set(re.findall(r"^#(\w+) =", (DEPLOY / "config.toml").read_text(), re.MULTILINE)) == keys


def test_the_commented_file_changes_nothing_and_its_examples_are_valid(host):
    text = (DEPLOY / "config.toml").read_text()
    default = host.run("rocport", "cdi", "generate", "--output=-").stdout
    for variant in text, re.sub(r"^#(?=\S)", "", text, flags=re.MULTILINE):
        host.write(SETTINGS, variant)
        assert host.run("rocport", "cdi", "generate", "--output=-").stdout == default


SHELLS = {
    "bash": (["bash", "--norc", "-i"], f"source {DEPLOY}/completions/rocport.bash"),
    "zsh": (["zsh", "-f", "-i"], f"fpath+={DEPLOY}/completions; autoload compinit; compinit -u -D"),
}
COMPLETIONS = {
    "conf": "configure", "configure doc": "configure docker", "configure docker --dr": "configure docker --dry-run",
    "cdi gen": "cdi generate", "cdi generate --ou": "cdi generate --output", "usage --by mon": "usage --by month",
    "vfio bind 0 --pe": "vfio bind 0 --persist", "usage --prices pr": "usage --prices prices.csv",
    "configure --dry-run pod": "configure --dry-run podman",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_flags_values_and_files(shell, tmp_path):
    command, loading = SHELLS[shell]
    (tmp_path / "prices.csv").touch()
    # Each line is completed, and then given to echo: ^A goes to its start.
    typing = "".join(f"rocport {line}\t\x01echo >>lines \n" for line in COMPLETIONS)
    ours, theirs = pty.openpty()
    with subprocess.Popen(["setsid", "--ctty", *command], stdin=theirs, stdout=theirs, stderr=theirs, cwd=tmp_path,
                          env={"PATH": f"{BUILD}/bin:/usr/bin:/bin", "TERM": "xterm", "HOME": tmp_path}) as process:
        def has_ended():
            while select.select([ours], [], [], 0)[0]:
                os.read(ours, 4096)
            return process.poll() is not None

        try:
            os.write(ours, f"{loading}\n{typing}exit\n".encode())
            wait_for(has_ended, "the shell to end")
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert (tmp_path / "lines").read_text().splitlines() == [f"rocport {line}" for line in COMPLETIONS.values()]
