"""`rhizo-mcp [HARNESS]`: a relay between a harness's pipes and the MCP server in the daemon.

Every harness session runs one, so it imports little. It keeps only what a restarted daemon must be
told again: the handshake, and the requests that have no answer yet.
"""

import json
import os
import select
import socket
import sys
import time
from collections.abc import Iterator
from typing import Any

from rhizoctl.common import PROTOCOL, __version__, build, mcp_manifest
from rhizoctl.common.home import Home
from rhizoctl.common.session_files import note_missed_check
from rhizoctl.environment import surroundings
from rhizoctl.hook import hook_timeout, is_off

DAEMON_TIMEOUT = 30
LINGER = 10
"""Seconds for which requests may still be answered once stdin has closed."""
MAX_LOSSES = 5
REDIAL = 0.02

_NEUTRAL = {"content": [{"type": "text", "text": "{}"}], "resultType": "complete"}
_USAGE = """usage: rhizo-mcp [HARNESS] [--core]

Rhizo's MCP server, on stdin and stdout. `rhizoctl setup` registers it with your harnesses.
Given a harness's name, which may be any word, it answers in sentences. Without one, in JSON.
With --core it lists the tools of a working day, and one through which the others are reached."""


class Request:
    """A request from the harness that the daemon has not answered yet."""

    def __init__(self, mcp_id: str | int, frame: bytes, hook: dict[str, Any] | None) -> None:
        self.mcp_id = mcp_id
        self.frame = frame
        self.hook = hook
        """The hook's input, if this request calls the `hook` tool."""
        self.deadline = float("inf") if hook is None else time.monotonic() + hook_timeout()
        self.losses = 0
        self.is_answered = False


class LineBuffer:
    """Splits a byte stream into its non-blank lines."""

    def __init__(self) -> None:
        self._partial = bytearray()

    def feed(self, data: bytes) -> Iterator[bytearray]:
        self._partial += data
        if b"\n" in data:
            *lines, self._partial = self._partial.split(b"\n")
            yield from (line for line in lines if line.strip())


class DaemonStarter:
    """Starts the daemon from a child process, since the imports would cost the relay 3 MB."""

    def __init__(self) -> None:
        self._pid = 0

    def start(self) -> None:
        if not self._pid:
            command = [sys.executable, "-P", "-m", "rhizoctl", "daemon", "start"]
            quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
            self._pid = os.posix_spawn(command[0], command, os.environ, file_actions=quiet)

    def has_failed(self) -> bool:
        pid, status = os.waitpid(self._pid, os.WNOHANG) if self._pid else (0, 0)
        if pid:
            self._pid = 0
        return status != 0


class Relay:
    """The `select` loop that forwards messages both ways, and reconnects to the daemon."""

    def __init__(self, harness: str) -> None:
        self._home, self._starter = Home(), DaemonStarter()
        hello = surroundings() | {"protocol": PROTOCOL, "terminal": None}
        serve = {"harness": harness, "instance": os.urandom(8).hex(), "parent": os.getppid()}
        self._opening = _frame("hello", hello, "hello") + _frame("mcp.serve", serve, "serve")
        self._handshake = b""
        self._probe = ""
        self._requests: dict[str, Request] = {}
        self._daemon: socket.socket | None = None
        self._unsent = bytearray()
        self._from_daemon = LineBuffer()
        self._may_start = True
        self._give_up_at = 0.0

    def run(self) -> None:
        from_harness, leave_at = LineBuffer(), float("inf")
        while (listening := leave_at == float("inf")) or self._requests:
            if self._requests and not self._daemon:
                self._dial()
            self._flush()
            due = min([leave_at, *(request.deadline for request in self._requests.values())])
            wait = REDIAL if self._requests and not self._daemon else due - time.monotonic()
            daemon = [self._daemon.fileno()] if self._daemon else []
            sources = [0, *daemon] if listening else daemon
            sinks = daemon if self._unsent else []
            ready = select.select(sources, sinks, [], min(max(wait, 0), 86400))[0]
            if daemon and daemon[0] in ready:
                self._receive()
            if 0 in ready:
                if not (data := os.read(0, 1 << 16)):
                    leave_at = time.monotonic() + LINGER
                for line in from_harness.feed(data or b"\n"):
                    self._handle_harness_line(line.decode("utf-8-sig", errors="replace"))
            for key, request in list(self._requests.items()):
                if request.deadline <= time.monotonic():
                    self._fail(key, "The daemon is slow.")
            if leave_at <= time.monotonic():
                break
        self._flush()

    def _handle_harness_line(self, line: str) -> None:
        """Handle one line from the harness: answer it here, or forward it to the daemon."""
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            return _answer(None, error={"code": -32700, "message": "Parse error"})
        if not isinstance(message, dict):
            return _answer(None, error={"code": -32600, "message": "Send one object a line."})
        method, params = message.get("method"), message.get("params")
        params = params if isinstance(params, dict) else {}
        if method == "notifications/cancelled":
            self._requests.pop(json.dumps(params.get("requestId")), None)
        elif method == "initialize":  # kept for replay, under an id whose answer is dropped
            self._handshake = _frame("mcp.feed", {"line": json.dumps(message | {"id": "again"})})
            if self._probe:  # the harness fell back from `server/discover`: start a new connection
                self._requests.pop(self._probe, None)
                self._hang_up()
        elif method == "server/discover":
            self._probe = json.dumps(message.get("id"))
        if not (method and isinstance(message.get("id"), (str, int))):
            return self._send(_frame("mcp.feed", {"line": line}))
        if is_off():
            return _answer(message["id"], **_without_daemon(method, params))

        if method == "tools/list" and self._handshake:
            listed = mcp_manifest.tools(core=mcp_manifest.CORE_VARIABLE in os.environ)
            return _answer(message["id"], result={"tools": listed})

        key = json.dumps(message["id"])
        hook = None
        if method == "tools/call" and params.get("name") == "hook":
            hook, meta = params.get("arguments") or {}, params.get("_meta") or {}
            frame = _frame("mcp.hook", {"input": hook, "meta": meta, "id": message["id"]}, key)
        else:  # under one request_id however often it is sent, so that it takes effect once
            frame = _frame("mcp.feed", {"line": line, "request_id": os.urandom(12).hex()}, key)
        self._requests[key] = request = Request(message["id"], frame, hook)
        if method == "initialize" and isinstance(version := params.get("protocolVersion"), str):
            _answer(request.mcp_id, result=mcp_manifest.greeting(version))
            request.is_answered = True  # the daemon must still get the request
        self._may_start, self._give_up_at = True, time.monotonic() + DAEMON_TIMEOUT
        return self._send(frame)

    def _receive(self) -> None:
        assert self._daemon
        try:
            data = self._daemon.recv(1 << 16)
        except OSError:
            data = b""
        for line in self._from_daemon.feed(data):
            self._handle_daemon_message(json.loads(line))
        if not data:
            self._hang_up()

    def _handle_daemon_message(self, message: dict[str, Any]) -> None:
        key = message.get("id")
        if message.get("method") == "mcp.answer":
            self._deliver(**message["params"])
        elif error := message.get("error"):
            self._handle_error(
                key, error["data"]["code"], f"{error['message']} {error['data']['hint']}"
            )
        elif key == "hello":
            if build.is_newer_than(*build.of(message["result"])):
                self._starter.start()  # replaces the older daemon
        elif hook_answer := message.get("result"):
            self._deliver(**hook_answer)

    def _handle_error(self, key: str | None, code: str, reason: str) -> None:
        if code == "stopping":  # on purpose, so only a new request starts it again
            self._may_start = False
        elif code == "cancelled":  # the daemon is hanging up, and will be asked again
            pass
        elif code == "frame_too_large" and self._requests:
            self._fail(max(self._requests, key=lambda k: len(self._requests[k].frame)), reason)
        elif key in self._requests:
            self._fail(key, reason)
        elif key in ("hello", "serve"):
            self._fail_all(reason)
            self._hang_up()

    def _deliver(self, key: str, line: str, confirm: bool) -> None:
        """Write the daemon's answer to the harness. With `confirm`, report the outcome."""
        request = self._requests.pop(key, None)
        if written := bool(request and not request.is_answered):
            _write(line)
        if confirm:
            self._send(_frame("mcp.written", {"key": key, "written": written}))

    def _fail(self, key: str, reason: str) -> None:
        """Answer a request without the daemon: a hook neutrally, and any other with an error."""
        request = self._requests.pop(key)
        if request.hook is not None:
            note_missed_check(self._home, request.hook)
            _answer(request.mcp_id, result=_NEUTRAL)
        elif not request.is_answered:
            _answer(request.mcp_id, error={"code": -32603, "message": reason})

    def _fail_all(self, reason: str) -> None:
        for key in list(self._requests):
            self._fail(key, reason)

    def _dial(self) -> None:
        """Try once to connect, and queue the handshake and every open request to be sent again."""
        daemon = socket.socket(socket.AF_UNIX)
        daemon.setblocking(False)
        has_failed = self._starter.has_failed()
        try:
            self._home.prepare()
            daemon.connect(self._home.socket)
        except OSError as error:
            daemon.close()
            if has_failed or time.monotonic() > self._give_up_at:
                hint = "Run `rhizoctl daemon start` to see why."
                self._fail_all(f"Cannot reach Rhizo's daemon: {error}. {hint}")
            # In a sandbox it can only wait, as for a daemon that is being restarted.
            elif self._may_start and not _is_read_only(self._home.run):
                self._starter.start()
            return
        self._daemon, self._from_daemon = daemon, LineBuffer()
        frames = [request.frame for request in self._requests.values()]
        self._unsent += b"".join([self._opening, self._handshake, *frames])

    def _hang_up(self) -> None:
        if self._daemon:
            self._daemon.close()
        self._daemon, self._give_up_at = None, time.monotonic() + DAEMON_TIMEOUT
        self._unsent.clear()
        for key, request in list(self._requests.items()):
            request.losses += 1
            if request.losses > MAX_LOSSES:
                self._fail(key, "Rhizo's daemon keeps stopping. See `rhizoctl daemon logs`.")

    def _send(self, frame: bytes) -> None:
        if self._daemon:
            self._unsent += frame

    def _flush(self) -> None:
        """Send what the socket takes without blocking: a frozen daemon must not hold up a hook."""
        try:
            while self._daemon and self._unsent:
                del self._unsent[: self._daemon.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # the next read finds the connection closed
            self._unsent.clear()


def _without_daemon(method: str, params: dict[str, Any]) -> dict[str, Any]:
    """Answer a request under RHIZO_OFF, as a server with no tools.

    A harness would complain about a server that quit.
    """
    if method == "initialize":
        server = {"name": "rhizo", "version": __version__}
        offer = {"serverInfo": server, "capabilities": {"tools": {}}}
        return {"result": {"protocolVersion": params.get("protocolVersion"), **offer}}
    if method == "tools/call" and params.get("name") == "hook":
        return {"result": _NEUTRAL}
    if method in ("tools/list", "ping"):
        return {"result": {"tools": []} if method == "tools/list" else {}}
    return {"error": {"code": -32601, "message": "RHIZO_OFF is set, so Rhizo offers nothing."}}


def _is_read_only(folder: str) -> bool:
    return os.access(folder, os.F_OK) and not os.access(folder, os.W_OK)


def _frame(method: str, params: dict[str, Any], key: str | None = None) -> bytes:
    message = {"jsonrpc": "2.0", "method": method, "params": params} | ({"id": key} if key else {})
    return json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"


def _answer(mcp_id: str | int | None, **outcome: object) -> None:
    _write(json.dumps({"jsonrpc": "2.0", "id": mcp_id, **outcome}))


def _write(line: str) -> None:
    rest = memoryview(f"{line}\n".encode())
    while rest:
        select.select([], [1], [])  # some harnesses give us a non-blocking pipe
        rest = rest[os.write(1, rest) :]


def main() -> None:
    if "--core" in (arguments := sys.argv[1:]):
        arguments.remove("--core")
        os.environ[mcp_manifest.CORE_VARIABLE] = "1"  # `hello` carries it to the daemon
    if arguments == ["--version"]:
        print(f"rhizo-mcp {__version__}")
    elif arguments in (["--help"], ["-h"]):
        print(_USAGE)
    elif len(arguments) > 1 or "".join(arguments).startswith("-"):
        print(_USAGE, file=sys.stderr)
        sys.exit(2)
    else:
        try:
            Relay("".join(arguments)).run()
        except (OSError, KeyboardInterrupt):  # the harness has gone; unwritten mail stays queued
            sys.exit(1)
