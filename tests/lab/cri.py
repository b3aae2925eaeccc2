"""Starts pods through containerd's CRI plugin, as a kubelet would. `ctr` never reads that plugin's configuration."""

from collections.abc import Mapping, Sequence

import grpc

from lab.engines import new_id
from lab.host import Host, wait_for
from lab.images import IMAGE, busybox, image_archive
from lab.kubelet import decode, encode

NOBODY = 65534
_HOST_NETWORK = encode((1, 2))
# A test host has no cpu controller, and containerd 2 cannot be told to give a sandbox no shares.
_RUNC_WITHOUT_SHARES = """#!/bin/sh
case " $* " in *" create "*) sed -i -E 's/"shares": ?[0-9]+/"shares":0/' config.json ;; esac
exec /usr/bin/runc.real "$@"
"""


class Cri:
    """containerd must be running, with IMAGE as its sandbox image. Messages go by the field numbers of CRI v1."""

    def __init__(self, host: Host) -> None:
        self._address = f"unix:{host.path('/run/containerd/containerd.sock')}"
        runc = host.sh('runc=$(realpath "$(command -v runc)"); mv "$runc" /usr/bin/runc.real; echo "$runc"').stdout
        host.write(runc.strip(), _RUNC_WITHOUT_SHARES, 0o755)
        host.run("tar", "-C", busybox(host), "-cf", "/tmp/layer.tar", ".")
        host.write("/tmp/image.tar", image_archive(IMAGE, host.path("/tmp/layer.tar").read_bytes()))
        wait_for(self.is_ready, "the CRI plugin")
        host.run("ctr", "--namespace=k8s.io", "images", "import", "/tmp/image.tar")
        wait_for(lambda: self._call("ImageService/ImageStatus", (1, encode((1, IMAGE)))), "the image")

    def probe(self, handler: str = "", annotations: Mapping[str, str] | None = None, devices: Sequence[str] = (),
              cdi_names: Sequence[str] = ()) -> str:
        """The probe's report from a new pod's container that runs as nobody."""
        pod = encode((1, encode((1, new_id()), (2, new_id()), (3, "default"))),
                     *((7, encode((1, key), (2, value))) for key, value in (annotations or {}).items()),
                     (8, encode((2, encode((1, _HOST_NETWORK))))))
        sandbox = self._call("RuntimeService/RunPodSandbox", (1, pod), (2, handler))
        settings = encode((1, encode((1, "work"))), (2, encode((1, IMAGE))),
                          *((8, encode((1, path), (2, path), (3, "rw"))) for path in devices),
                          (15, encode((2, encode((3, _HOST_NETWORK), (5, encode((1, NOBODY))))))),
                          *((17, encode((1, name))) for name in cdi_names))
        container = self._call("RuntimeService/CreateContainer", (1, sandbox), (2, settings), (3, pod))
        self._call("RuntimeService/StartContainer", (1, container))
        return self._call("RuntimeService/ExecSync", (1, container), (2, "probe")).decode()

    def cgroup_driver(self) -> str:
        """What a kubelet is told, and from 1.31 obeys. containerd 1 does not answer."""
        return "cgroupfs" if decode(self._call("RuntimeService/RuntimeConfig"))[1] == [1] else "systemd"

    def is_ready(self) -> bool:
        try:
            return bool(self._call("RuntimeService/Status"))
        except grpc.RpcError:
            return False

    def _call(self, method: str, *fields: tuple[int, str | bytes]) -> bytes:
        """The first field of the answer."""
        with grpc.insecure_channel(self._address, [("grpc.default_authority", "localhost")]) as channel:
            return b"".join(decode(channel.unary_unary(f"/runtime.v1.{method}")(encode(*fields), timeout=120))[1])
