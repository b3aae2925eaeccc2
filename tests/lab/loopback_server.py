"""An HTTP server on a test host's loopback, for the stand-ins for the API server."""

import http.client
import http.server
import threading
from collections.abc import Callable

from lab.host import Host


def serve_on_loopback(host: Host, answer: Callable[[http.server.BaseHTTPRequestHandler], None],
                      protocol: str = "HTTP/1.0") -> http.server.HTTPServer:
    """It serves until it is shut down. If `answer` loses a connection, the client's is closed."""
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = protocol
        disable_nagle_algorithm = True

        def serve(self) -> None:
            try:
                answer(self)
            except (OSError, http.client.HTTPException):
                self.close_connection = True

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

        def log_message(self, *_: object, **__: object) -> None:
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 128

    with host.network():
        server = Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.02]).start()
    return server
