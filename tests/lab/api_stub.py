"""A stand-in for the API server, for faults and sizes that the real one will not produce on demand."""

import http.server
import json
import threading
import time
import urllib.parse
import uuid
from collections.abc import Callable
from typing import Any

from lab.host import Host
from lab.loopback_server import serve_on_loopback

Object = dict[str, Any]
# Takes the method and the whole path. Gives the status and body to answer with, or None to let the request through.
Fault = Callable[[str, str], tuple[int, bytes] | None]


class ApiStub:
    """Lists, watches, gets, binds and patches nodes. Pods appear in lists and watches only once they are bound."""

    def __init__(self, host: Host) -> None:
        self.objects: dict[str, dict[str, Object]] = {"nodes": {}, "pods": {}, "namespaces": {}, "configmaps": {},
                                                      "events": {}}
        self.requests: list[str] = []
        # Empty lets everyone in.
        self.token = "first"
        self.fault: Fault = lambda method, path: None
        self._events: list[tuple[str, Object]] = []
        self._cuts = 0
        self._changed = threading.Condition()
        self._server = serve_on_loopback(host, self._serve)
        folder = f"/run/api-stub-{self._server.server_port}"
        self.token_file = host.write(f"{folder}/token", self.token + "\n")
        self.kubeconfig = f"{folder}/kubeconfig"
        host.write(self.kubeconfig, json.dumps({
            "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{self._server.server_port}"}}],
            "users": [{"name": "u", "user": {"tokenFile": "token"}}]}))

    def close(self) -> None:
        self._server.shutdown()
        self.cut_watches()
        self._server.server_close()

    def put(self, kind: str, item: Object, announce: bool = True) -> Object:
        item["metadata"].setdefault("uid", str(uuid.uuid4()))
        self.objects[kind][item["metadata"]["name"]] = item
        if announce and _listed(kind, item):
            self._announce(kind, "MODIFIED", item)
        return item

    def delete(self, kind: str, name: str, announce: bool = True) -> None:
        item = self.objects[kind].pop(name)
        if announce:
            self._announce(kind, "DELETED", item)

    def expire_watch(self, kind: str) -> None:
        self._announce(kind, "ERROR", {"kind": "Status", "code": 410, "message": "too old", "metadata": {}})

    def cut_watches(self) -> None:
        with self._changed:
            self._cuts += 1
            self._changed.notify_all()

    def _announce(self, kind: str, change: str, item: Object) -> None:
        with self._changed:
            metadata = item["metadata"] | {"resourceVersion": str(len(self._events) + 1)}
            self._events.append((kind, {"type": change, "object": item | {"metadata": metadata}}))
            self._changed.notify_all()

    def _serve(self, client: http.server.BaseHTTPRequestHandler) -> None:
        cuts = self._cuts
        body = client.rfile.read(int(client.headers.get("Content-Length", 0)))
        self.requests.append(f"{client.command} {client.path}")
        answer = self.fault(client.command, client.path)
        if self.token and client.headers["Authorization"] != f"Bearer {self.token}":
            answer = 401, b'{"message": "Unauthorized"}'
        if answer is None and client.path.startswith("/apis/"):
            answer = 404, b'{"message": "no such API"}'
        address = urllib.parse.urlsplit(client.path)
        parts, query = address.path.split("/")[3:], dict(urllib.parse.parse_qsl(address.query))
        if answer is None and "watch" not in query:
            answer = self._answer(parts, query, body)
        client.send_response(answer[0] if answer else 200)
        client.send_header("Retry-After", "1")
        if answer:
            client.send_header("Content-Length", str(len(answer[1])))
        client.end_headers()
        if answer:
            client.wfile.write(answer[1])
            return
        sent, end = int(query["resourceVersion"]), time.monotonic() + int(query["timeoutSeconds"])
        while True:
            with self._changed:
                self._changed.wait_for(lambda: len(self._events) > sent or self._cuts != cuts, end - time.monotonic())
                events, sent = self._events[sent:], len(self._events)
            if not events or self._cuts != cuts:
                return
            client.wfile.write("".join(json.dumps(each) + "\n" for kind, each in events if kind == parts[0]).encode())

    def _answer(self, parts: list[str], query: dict[str, str], body: bytes) -> tuple[int, bytes]:
        if len(parts) == 1:
            start, version = map(int, query.get("continue", f"0+{len(self._events)}").split("+"))
            items, end = list(self.objects[parts[0]].values()), start + int(query["limit"])
            return 200, json.dumps({
                "metadata": {"resourceVersion": str(version), "continue": f"{end}+{version}" * (end < len(items))},
                "items": [item for item in items[start:end] if _listed(parts[0], item)]}).encode()
        if parts[0] == "nodes":
            node = self.objects["nodes"][parts[1]]
            return 200, json.dumps(self.put("nodes", _patched(node, json.loads(body))) if body else node).encode()
        if parts[-1] in ("configmaps", "events"):
            return 201, json.dumps(self.put(parts[-1], json.loads(body), announce=False)).encode()
        pod = self.objects["pods"].get(parts[3])
        if pod is None:
            return 404, b'{"message": "no such pod"}'
        if parts[-1] == "binding":
            pod["spec"]["nodeName"] = json.loads(body)["target"]["name"]
            self.put("pods", pod)
        return 200, json.dumps(pod).encode()


def _patched(item: Object, patch: Object) -> Object:
    """As a JSON merge patch."""
    return {key: _patched(item.get(key, {}), value) if key in patch and isinstance(value, dict) else value
            for key, value in (item | patch).items() if value is not None}


def _listed(kind: str, item: Object) -> bool:
    return kind != "pods" or bool(item["spec"]["nodeName"])
