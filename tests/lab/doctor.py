"""What `rocport doctor` says in a test host."""

import json
from collections.abc import Sequence
from typing import Any

from lab.host import Host


def findings(host: Host, *flags: str, user: Sequence[str] = ()) -> list[dict[str, Any]]:
    """`user` is a command that runs the doctor as someone else, or somewhere else."""
    result = host.run(*user, "rocport", "doctor", "--json", *flags, check=False, timeout=600)
    report = json.loads(result.stdout)
    found: list[dict[str, Any]] = report["findings"]
    assert report["healthy"] == (result.returncode == 0) == all(each["level"] != "problem" for each in found)
    assert all(bool(each["remedy"]) == (each["level"] != "ok") for each in found)
    return found


def said(host: Host, check: str, *levels: str, user: Sequence[str] = ()) -> str:
    """Messages and remedies of one check, a finding to a line."""
    return "\n".join(f"{each['message']} -> {each['remedy']}" for each in findings(host, user=user)
                     if each["check"] == check and each["level"] in levels)


def pretend(host: Host, program: str, version: str) -> None:
    """A release that no test host has."""
    host.write(f"/usr/local/sbin/{program}", f"#!/bin/sh\necho '{program} version {version}, build 1'\n", 0o755)
