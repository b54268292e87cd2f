"""A stand-in for a System 1 service, and short ways to write routes and answers."""

import csv
import json
import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from textwrap import dedent

from rhizod.bus.routing.layers import BUILT_IN, Source
from rhizod.bus.routing.routes import Routes

DOWNLOADS = {name: value for name, value in os.environ.items() if name.startswith("HF_HUB_")}
"""What a throwaway home needs of the environment to fetch the model."""


def choice(option, confidence=0.9, **probabilities):
    fields = {"choice": option, "confidence": confidence, "probabilities": probabilities}
    return {"type": "choice"} | fields


def score(value, confidence=0.8):
    return {"type": "score", "score": value, "confidence": confidence, "legend": {"0": "low"}}


def noul(value, confidence=0.7):
    return {"type": "noul", "noul": value, "confidence": confidence}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dedent(text).lstrip("\n"))
    return path


def make_repository(folder):
    write(folder / ".git" / "HEAD", "ref: refs/heads/main\n")


def routes_of(*texts):
    """The built-in routes under files named 1.yaml, 2.yaml and so on."""
    data = (
        text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode() for text in texts
    )
    written = (Source(Path(f"{n}.yaml"), each, True) for n, each in enumerate(data, 1))
    return Routes((Source.read(BUILT_IN, is_users_own=True), *written))


@dataclass
class Request:
    path: str
    authorization: str | None
    body: dict | None


class StandIn(ThreadingHTTPServer):
    """A fake service. It replies with `answers` or `answers(text)`, unless `pages` has the path.

    A page is a status and a body, or a function that is given the connection's handler.
    """

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers = {"domain": choice("database", 0.94), "urgency": score(0.4)}
        self.pages = {"/healthz": (200, {"status": "ok", "engine": "stand-in", "mock": False})}
        self.requests = []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def page_for(self, request):
        self.requests.append(request)
        if request.path in self.pages:
            return self.pages[request.path]
        if request.path != "/v1/systemone":
            return 404, {"detail": "Not Found"}
        answers = self.answers(request.body["state"]) if callable(self.answers) else self.answers
        return 200, {"model": "stand-in", "answers": answers, "usage": {"input_tokens": 1}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        page = self.server.page_for(Request(self.path, self.headers["Authorization"], body))
        with suppress(ConnectionError):
            page(self) if callable(page) else self.reply(*page)

    def do_POST(self):
        self.do_GET()

    def reply(self, status, body, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(data)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


def labelled(name):
    """Model-labelled tasks: `development` to tune on, `held_out` only to measure."""
    with Path(__file__).with_name("tasks").joinpath(f"{name}.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
