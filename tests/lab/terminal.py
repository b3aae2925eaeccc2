"""A real terminal: a tmux of its own, with a test host's shell in its one pane."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable

from lab.host import ENVIRONMENT, Host, wait_for

PROMPT = "lab$"


class Terminal:
    def __init__(self, host: Host, columns: int = 80, rows: int = 24) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="rocport-tmux-")
        # The shell takes the terminal over, so that Ctrl-C and Ctrl-Z reach only its own jobs.
        shell = host.command("setsid", "--wait", "--ctty", "env", f"PS1={PROMPT} ", "TERM=tmux-256color", "bash",
                             "--norc")
        self.tmux("new-session", "-d", "-x", str(columns), "-y", str(rows), shlex.join(shell), ";",
                  "set", "status", "off")
        self.resize(columns, rows)
        self.wait_for(re.escape(PROMPT))

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """As when a connection is lost."""
        if os.path.exists(self._folder.name):
            self.tmux("kill-server")
            self._folder.cleanup()

    def tmux(self, *arguments: str) -> str:
        return subprocess.run(["tmux", "-u", "-f", "/dev/null", "-S", f"{self._folder.name}/socket", *arguments],
                              env=ENVIRONMENT | {"LANG": "C.UTF-8", "SHELL": "/bin/sh"}, check=True,
                              capture_output=True, encoding="utf-8").stdout

    def enter(self, command: str) -> None:
        self.tmux("send-keys", "-l", command)
        self.press("Enter")

    def press(self, *keys: str) -> None:
        """By tmux's names, such as q, C-c and NPage."""
        self.tmux("send-keys", *keys)

    def resize(self, columns: int, rows: int) -> None:
        self.tmux("resize-window", "-x", str(columns), "-y", str(rows))

    def screen(self, attributes: bool = False) -> str:
        return self.tmux("capture-pane", "-p", *["-e", "-N"] * attributes)

    def state(self, *names: str) -> list[str]:
        """Of the pane, by tmux's names for them."""
        return self.tmux("display-message", "-p", "\n".join(f"#{{{name}}}" for name in names)).splitlines()

    def wait_until(self, condition: Callable[[str], object], what: str) -> str:
        """The first screen that meets the condition."""
        try:
            return wait_for(lambda: screen if condition(screen := self.screen()) else None, what)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.screen()}") from None

    def wait_for(self, *patterns: str) -> str:
        return self.wait_until(lambda screen: all(re.search(each, screen, re.MULTILINE) for each in patterns),
                               repr(patterns))
