"""The containers that the benchmarks start."""

import json
import shutil
from pathlib import Path

from bench.harness import Case
from lab import bundles, images
from lab.bundles import Spec
from lab.engines import Docker
from lab.host import Host


def spec_from_docker(host: Host) -> Spec:
    """A config.json as Docker really writes it, with its seccomp profile."""
    docker = Docker(host)
    container = docker.start(["--user=65534"], images.busybox(host))
    text = host.sh(f"cat $(find /run/docker /run/containerd -path '*{container}/config.json')").stdout
    docker("rm", "--force", container)
    docker.daemon.stop()
    return dict(json.loads(text))


def for_image(config: Spec, image: str) -> Spec:
    """Docker's spec without what needs Docker, running `true` in that folder."""
    return config | {"root": {"path": image}, "hooks": {}, "process": config["process"] | {"args": ["/bin/true"]},
                     "mounts": [mount for mount in config["mounts"] if mount["type"] != "bind"],
                     "linux": config["linux"] | {"cgroupsPath": "/bench"}}


def asking_for(config: Spec, gpus: str | None) -> Spec:
    variables = [*config["process"]["env"], *([f"AMD_VISIBLE_DEVICES={gpus}"] if gpus else [])]
    return config | {"process": config["process"] | {"env": variables}}


def bundle_case(host: Host, config: Spec, command: str) -> Case:
    """The command may name {bundle} and {id}. Each run finds the spec as the engine wrote it."""
    folder = bundles.write(host, json.dumps(config, separators=(",", ":")))
    shutil.copy(host.path(f"{folder}/config.json"), host.path(f"{folder}/fresh.json"))
    return Case(command.format(bundle=folder, id=Path(folder).name).split(),
                (f"{folder}/fresh.json", f"{folder}/config.json"))
