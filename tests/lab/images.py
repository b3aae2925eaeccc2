"""Container images, as folders under /lab/images of a test host."""

import hashlib
import io
import json
import shutil
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass

from lab.host import BUILD, Host

IMAGE_RENDER_GID = 109
IMAGE_VIDEO_GID = 39
GROUPS = f"root:x:0:\nvideo:x:{IMAGE_VIDEO_GID}:\nrender:x:{IMAGE_RENDER_GID}:\nstaff:x:50:\nnogroup:x:65534:\n"
USERS = "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n"
# The name under which a node's containerd has busybox().
IMAGE = "localhost/busybox:latest"
# A bare sleep would ignore SIGTERM as a container's first process, and hold up every shutdown.
IDLE = ["sh", "-c", "trap exit TERM; sleep 86400 & wait"]
_APPLETS = "sh cat echo env false grep id ls mkdir mount rm sleep stat test touch true"


def busybox(host: Host, name: str = "busybox", groups: str | None = GROUPS) -> str:
    """A static image with busybox and /bin/probe. Returns its folder."""
    root = f"/lab/images/{name}"
    if not host.path(root).exists():
        for folder in "bin", "etc", "tmp", "dev", "proc", "sys":
            host.path(f"{root}/{folder}").mkdir(parents=True)
        shutil.copy(host.path("/usr/bin/busybox" if host.path("/usr/bin/busybox").exists() else "/bin/busybox"),
                    host.path(f"{root}/bin/busybox"))
        shutil.copy(BUILD / "tests/probe", host.path(f"{root}/bin/probe"))
        for applet in _APPLETS.split():
            host.path(f"{root}/bin/{applet}").symlink_to("busybox")
        host.write(f"{root}/etc/passwd", USERS)
        if groups is not None:
            host.write(f"{root}/etc/group", groups)
    return root


def image_archive(name: str, layer: bytes, **config: list[str]) -> bytes:
    """What `docker save` would write. Unless `config` has another Cmd it idles, and serves as the sandbox image too."""
    settings = {"os": "linux", "architecture": "amd64",
                "config": {"Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"], "Cmd": IDLE, **config},
                "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}}
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    files = {"layer.tar": layer, "config.json": json.dumps(settings).encode(),
             "manifest.json": json.dumps(manifest).encode()}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for file, content in files.items():
            entry = tarfile.TarInfo(file)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


@dataclass(frozen=True)
class Seen:
    """One line of the probe's report."""

    result: str
    uid: int
    gid: int
    mode: int


# With no driver behind a node, ENXIO means that ownership and the device cgroup both let the open through.
# So does ENODEV, which the kernel gives instead once some other DRM driver is loaded.
OPENS = "opens"


def parse_probe(output: str) -> dict[str, Seen]:
    lines = (line.split() for line in output.splitlines())
    return {path: Seen(OPENS if result in ("OK", "ENXIO", "ENODEV") else result, int(uid), int(gid), int(mode, 8))
            for path, result, uid, gid, mode in lines}


def results(output: str) -> dict[str, str]:
    """The probe's report as {path: OPENS or an errno's name}."""
    return {path: seen.result for path, seen in parse_probe(output).items()}


def opens(*render_minors: int) -> dict[str, str]:
    """What `results` gives for a container that holds exactly these GPUs."""
    return {"/dev/kfd": OPENS} | {f"/dev/dri/renderD{minor}": OPENS for minor in render_minors}


def only_gpu(minors: Mapping[str, int], access: Mapping[str, str]) -> str:
    """Which of {name: render minor} a container holds, given its `results`. Anything but one GPU is a failure."""
    names = [name for name, minor in minors.items() if access == opens(minor)]
    assert names, access
    return names[0]
