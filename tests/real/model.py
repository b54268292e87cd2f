"""A scripted model on loopback. It records each request, and answers with its next step."""

import json
import queue
import threading
import time
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.real import dialects
from tests.support.host import until


@dataclass
class Request:
    at: float
    """When it arrived, by `time.monotonic`."""
    body: dict

    @cached_property
    def text(self):
        """Every string of the request: the whole conversation so far."""
        return "\n".join(_strings(self.body))

    @property
    def tools(self):
        return dialects.tool_names(self.body)


@dataclass
class Fail:
    """An API error. As a step it fails one request, and as `model.failing` every one."""

    status: int = 429
    type: str = "rate_limit_error"
    headers: dict = field(default_factory=dict)
    message: str = ""

    @property
    def body(self):
        message = self.message or f"Scripted {self.type}"
        error = {"type": self.type, "code": self.type, "message": message}
        return json.dumps({"type": "error", "error": error}).encode()


class Model(ThreadingHTTPServer):
    """A step is a `Call` of a tool, or text that ends the turn. With no step left it says "Done."

    Requests on the side, such as those for a title, are answered and only counted.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.side_requests = 0
        self.failing = None
        self.mind = lambda request: "Done."
        """Answers when no step is left."""
        self._steps = queue.SimpleQueue()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def script(self, *steps):
        for step in steps:
            self._steps.put(step)

    def saw(self, text):
        """The first request that held `text`, if any."""
        return next((request for request in self.requests if text in request.text), None)

    def await_text(self, text):
        return until(lambda: self.saw(text), f"the model to see {text!r}")

    def answer(self, request):
        if not request.tools or "format" in request.body.get("text", {}):
            self.side_requests += 1
            return '{"title": "A test"}'
        self.requests.append(request)
        step = self.failing or (self.mind(request) if self._steps.empty() else self._steps.get())
        return step() if callable(step) else step

    def handle_error(self, request, client_address):
        """An interrupted harness hangs up in mid-answer."""


class Reply:
    """A step whose answer is held back until `release`: a model that is slow to end its turn."""

    def __init__(self, step="Done."):
        self._step = step
        self._asked, self._released = threading.Event(), threading.Event()
        self.release = self._released.set

    def __call__(self):
        self._asked.set()
        self._released.wait()
        return self._step

    def await_start(self):
        until(self._asked.is_set, "the model to be asked")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        arrived = time.monotonic()
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not (speak := dialects.for_path(self.path)):
            return self.send_error(404)
        step = self.server.answer(Request(arrived, body))
        if isinstance(step, Fail):
            return self._fail(step)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in speak(step):
            kind = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{kind}data: {json.dumps(event)}\n\n".encode())
        return None

    def _fail(self, step):
        self.send_response(step.status)
        for name, value in ({"Content-Type": "application/json"} | step.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(step.body)

    def log_message(self, *arguments):
        pass


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)
