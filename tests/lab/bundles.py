"""OCI bundles for runc and crun, shaped as an engine would write them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from lab.engines import HOOK, SHIM, new_id
from lab.host import Host, Result

Spec = dict[str, Any]
NOBODY = 65534
SETTINGS = "/etc/rocport/config.toml"
_CAPABILITIES = ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_MKNOD", "CAP_SETGID", "CAP_SETUID"]


def spec(root: str, *command: str, uid: int = NOBODY, gid: int = NOBODY, env: Sequence[str] = (),
         annotations: Mapping[str, str] | None = None) -> Spec:
    capabilities = _CAPABILITIES if uid == 0 else []
    return {
        "ociVersion": "1.0.2",
        "process": {"user": {"uid": uid, "gid": gid}, "args": list(command or ["/bin/probe"]), "cwd": "/",
                    "env": ["PATH=/usr/sbin:/usr/bin:/sbin:/bin", *env],
                    "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], capabilities)},
        "root": {"path": root},
        "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                   {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["nosuid", "mode=755"]}],
        "annotations": dict(annotations or {}),
        "linux": {"resources": {"devices": [{"allow": False, "access": "rwm"}]},
                  "cgroupsPath": f"/lab/{new_id()}",
                  "namespaces": [{"type": kind} for kind in ("pid", "ipc", "uts", "mount")]},
    }


def bind(source: str, destination: str, *options: str) -> Spec:
    return {"destination": destination, "type": "bind", "source": source, "options": ["rbind", *options]}


def add_nodes(config: Spec, host: Host, *paths: str, access: str = "rwm") -> Spec:
    """As `--device` does: the host's numbers, owner and mode, and a rule for each."""
    for name, major, minor, gid in host.machine.nodes():
        if f"/dev/{name}" in paths:
            numbers = {"type": "c", "major": major, "minor": minor}
            config["linux"].setdefault("devices", []).append(
                {"path": f"/dev/{name}", **numbers, "fileMode": 0o660, "uid": 0, "gid": gid})
            config["linux"]["resources"]["devices"].append({"allow": True, **numbers, "access": access})
    return config


def make_privileged(config: Spec, host: Host) -> Spec:
    add_nodes(config, host, *(f"/dev/{name}" for name, *_ in host.machine.nodes()))
    config["linux"]["resources"]["devices"] = [{"allow": True, "access": "rwm"}]
    return config


def add_user_namespace(config: Spec, first: int = 100000) -> Spec:
    config["linux"]["namespaces"].append({"type": "user"})
    config["linux"] |= dict.fromkeys(["uidMappings", "gidMappings"],
                                     [{"containerID": 0, "hostID": first, "size": 65536}])
    return config


def add_hook(config: Spec, stage: str = "prestart") -> Spec:
    config.setdefault("hooks", {})[stage] = [{"path": HOOK, "args": ["rocport-hook", "prestart"], "env": ["LAB=1"]}]
    return config


def wrap_hook(config: Spec, program: str, *arguments: str) -> Spec:
    """The hook alone, started by a program of /usr/bin such as strace. Run it through the door "none"."""
    add_hook(config)["hooks"]["prestart"][0] |= {"path": f"/usr/bin/{program}",
                                                 "args": [program, *arguments, HOOK, "prestart"]}
    return config


def write(host: Host, config: Spec | str) -> str:
    """The new bundle's folder."""
    folder = f"/lab/bundles/{new_id()}"
    host.write(f"{folder}/config.json", config if isinstance(config, str) else json.dumps(config, indent=1))
    return folder


def run(host: Host, config: Spec, door: str = "shim", runtime: str = "runc", check: bool = True) -> Result:
    """Runs it to its end, through the "shim", the "hook" alone, or "none" of rocport."""
    if door == "shim" and runtime != "runc":
        host.write(SETTINGS, f'runtime = "{runtime}"\n')
    folder = write(host, add_hook(config) if door == "hook" else config)
    return host.run(SHIM if door == "shim" else runtime, "run", "--bundle", folder, new_id(), check=check)
