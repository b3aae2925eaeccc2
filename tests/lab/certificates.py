"""A certificate authority that lives in a test host."""

import subprocess

from lab.host import Host

# Where nodes reach the control plane. QEMU leads this address to its test host's loopback.
PLANE_ADDRESS = "10.0.2.2"
# Of the Service "kubernetes", where pods look for the API server.
SERVICE_ADDRESS = "10.96.0.1"
_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]


class Authority:
    """Keeps its files in `folder` of the test host. Paths are as seen in there."""

    def __init__(self, host: Host, folder: str) -> None:
        self._folder = folder
        self._outside = host.path(folder)
        self._outside.mkdir(parents=True)
        self.certificate, _ = self._make("ca", "/CN=lab authority", "-addext", "keyUsage=keyCertSign")

    def issue(self, name: str, group: str = "lab") -> tuple[str, str]:
        """(certificate, key) for a client of that name, or a server on loopback or at either address above."""
        names = f"DNS:localhost,IP:127.0.0.1,IP:{PLANE_ADDRESS},IP:{SERVICE_ADDRESS}"
        return self._make(name, f"/O={group}/CN={name}", "-CA", "ca.crt", "-CAkey", "ca.key",
                          "-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={names}")

    def _make(self, name: str, subject: str, *more: str) -> tuple[str, str]:
        subprocess.run(["openssl", "req", "-x509", *_KEY, "-days", "2", "-subj", subject, "-out", f"{name}.crt",
                        "-keyout", f"{name}.key", *more], cwd=self._outside, check=True, capture_output=True)
        return f"{self._folder}/{name}.crt", f"{self._folder}/{name}.key"
