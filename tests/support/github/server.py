"""HTTP on a Unix socket, and the means to stop a request in its middle."""

import json
import socketserver
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

from tests.support.host import WAIT_TIMEOUT


@dataclass
class Request:
    kind: str
    """From `gh`: `create`, `graphql` or `rest`. From git: `fetch`, `connect` (to push), `push`
    (before a ref moves) or `pushed` (after it has)."""
    method: str
    path: str
    body: str
    token: str = ""
    points: int = 0


@dataclass
class Reply:
    status: int = 200
    body: object = ""
    """A text, or else a value to send as JSON."""
    headers: dict = field(default_factory=dict)


class ApiError(Exception):
    """A failure, with the `type` that GraphQL gives it."""

    def __init__(self, kind, message):
        super().__init__(message)
        self.kind = kind


class Hold:
    """Keeps one request waiting. `with hold:` runs its block meanwhile, and then releases it."""

    def __init__(self, drop):
        self._drop = drop
        self.reached, self.released = threading.Event(), threading.Event()

    def __call__(self):
        self.reached.set()
        self.released.wait()
        if self._drop:
            raise ConnectionAbortedError

    def __enter__(self):
        assert self.reached.wait(WAIT_TIMEOUT), "gave up waiting for the request to hold"

    def __exit__(self, *exception):
        self.released.set()


class Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, path, answer):
        super().__init__(str(path), _Handler)
        self.answer, self.errors = answer, []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        body = b"".join(self._pieces()).decode()
        token = self.headers.get("Authorization", "").rpartition(" ")[2]
        request = Request(self._kind(body), self.command, self.path, body, token)
        try:
            reply = self.server.answer(request)
        except ConnectionAbortedError:
            reply = Reply(502, "Bad Gateway")
        except Exception as error:
            self.server.errors.append(error)
            raise
        with suppress(ConnectionError):  # the client was killed meanwhile
            self._send(reply)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _handle  # noqa: N815

    def _pieces(self):
        """`gh api --input -` sends its body in chunks."""
        yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
            yield self.rfile.read(size)
            self.rfile.readline()

    def _kind(self, body):
        if self.path.startswith("/git/"):
            return self.path.removeprefix("/git/")
        if self.path.endswith("/graphql"):
            return "create" if "createPullRequest(" in body else "graphql"
        return "create" if self.command == "POST" and self.path.endswith("/pulls") else "rest"

    def _send(self, reply):
        is_text = isinstance(reply.body, str)
        body = (reply.body if is_text else json.dumps(reply.body)).encode()
        kind = "text/plain" if is_text else "application/json; charset=utf-8"
        self.send_response(reply.status)
        headers = {"Content-Type": kind, "Content-Length": len(body)} | reply.headers
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
