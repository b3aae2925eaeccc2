"""A real API server as seen from a test host, for what it will not do on demand: be down, or be a later version."""

import http.server
import json
import socket
import time
from collections.abc import Callable
from typing import Any

from lab.control_plane import ControlPlane
from lab.host import Host
from lab.loopback_server import serve_on_loopback

Rewrite = Callable[[str, str, Any], Any]


class ApiProxy:
    """Passes requests on as the administrator's."""

    def __init__(self, plane: ControlPlane, host: Host) -> None:
        # As "METHOD PATH".
        self.requests: list[str] = []
        # From having the last request to having its answer.
        self.last_seconds = 0.0
        self.down = False
        # Takes the method, the path and the body of a request, or of its answer, and gives the body to pass on.
        self.rewrite_request: Rewrite = lambda method, path, body: body
        self.rewrite_answer: Rewrite = lambda method, path, body: body
        self._plane = plane
        self._server = serve_on_loopback(host, self._serve, "HTTP/1.1")
        self.kubeconfig = json.dumps({
            "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{self._server.server_port}"}}],
            "users": [{"name": "u", "user": {}}]})

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def writes(self) -> list[str]:
        """Dry runs too."""
        return [each for each in self.requests if not each.startswith("GET ")]

    def claim_version(self, minor: int) -> None:
        self.rewrite_answer = lambda method, path, body: (
            body | {"minor": f"{minor}+", "emulationMinor": str(minor)} if path == "/version" else body)

    def _serve(self, client: http.server.BaseHTTPRequestHandler) -> None:
        started = time.perf_counter()
        method, path = client.command, client.path
        text = client.rfile.read(int(client.headers.get("Content-Length", 0)))
        self.requests.append(f"{method} {path}")
        if self.down:
            raise ConnectionError
        body = self.rewrite_request(method, path, json.loads(text)) if text else None
        with self._plane.exchange(method, path, body) as response:
            if "watch=true" in path:
                client.send_response(response.status)
                client.send_header("Connection", "close")
                client.end_headers()
                while (line := response.readline()) and not self.down:
                    client.wfile.write(line)
                client.connection.shutdown(socket.SHUT_RDWR)
                return
            answer = json.dumps(self.rewrite_answer(method, path, json.load(response))).encode()
        head = f"HTTP/1.1 {response.status} -\r\nContent-Length: {len(answer)}\r\n\r\n".encode()
        self.last_seconds = time.perf_counter() - started
        client.wfile.write(head + answer)
