"""A stand-in for `rx4 serve SOCKET`, with its framing, token rules and errors.

It prints each prompt. The run then lasts until a line comes on stdin: "ok", or an error's text.
"""

import json
import os
import sys
import threading
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

TOKEN = os.environ.get("RX4_IPC_TOKEN")
AGENT = threading.Lock()


def answer(method, params):
    if method != "ping" and (params.get("token") != TOKEN if TOKEN else method == "prompt"):
        return {"error": {"code": -32000, "message": "invalid token"}}
    if method in ("ping", "plugins"):
        return {"result": "pong" if method == "ping" else []}
    with AGENT:
        if method == "state":
            return {"result": {"model": "m"}}
        print(json.dumps(params["text"]), flush=True)
        if (outcome := sys.stdin.readline().strip()) == "ok":
            return {"result": "prompt completed"}
        return {"error": {"code": -32603, "message": f"prompt failed: {outcome}"}}


class Handler(StreamRequestHandler):
    def handle(self):
        for request in map(json.loads, self.rfile):
            reply = answer(request["method"], request.get("params", {})) | {"id": request["id"]}
            self.wfile.write(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    with ThreadingUnixStreamServer(sys.argv[1], Handler) as server:
        print(json.dumps("ready"), flush=True)
        server.serve_forever()
