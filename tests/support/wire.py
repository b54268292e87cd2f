"""The socket, with no client library in between."""

import json
import socket

from tests.support.host import WAIT_TIMEOUT


def request(method, request_id=1, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params}


class Wire:
    def __init__(self, host, agent=None, env=None):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(host.status["socket"])
        self.socket.settimeout(WAIT_TIMEOUT)
        self.lines = self.socket.makefile("rb")
        assert "result" in self.ask(request("hello", agent=agent, env=host.env | (env or {})))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.lines.close()
        self.socket.close()

    def write(self, *frames):
        lines = (f if isinstance(f, bytes) else json.dumps(f).encode() for f in frames)
        self.socket.sendall(b"".join(line + b"\n" for line in lines))

    def read(self):
        return json.loads(self.lines.readline())

    def ask(self, frame):
        self.write(frame)
        return self.read()
