"""The Python API: connect, call, iterate over events.

    from rhizoctl.client import connect

    with connect(agent="lead") as rhizo:
        rhizo.call("mail.send", to="worker", subject="Tests", body="pytest tests/auth")
        for event in rhizo.events():
            print(event["kind"])

docs/reference/methods.md lists the methods. A `Client` blocks, and serves one thread at a time.
"""

import _socket  # `socket` takes as long to load as a call takes
import json
import os
import select
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from rhizoctl.common import PROTOCOL, __version__, build
from rhizoctl.common.errors import REFUSED, UNREACHABLE, USAGE, RhizoError, unreachable, usage
from rhizoctl.common.home import Home
from rhizoctl.environment import surroundings

__all__ = ["Client", "RhizoError", "connect", "stop_daemon"]

_GREETING_TIMEOUT = 20
_STOP_TIMEOUT = 30
_MAX_QUICK_LOSSES = 10
_OVERLOAD_PAUSES = (0.2, 0.5, 1, 2, 2, 4, 4, 8, 8)
OUTAGES = ("store_unreachable", "store_full", "host_unreachable")
"""Error codes that a worker loop retries, as does a wait resumed after a daemon restart."""
_EXIT_CODES = {-32700: USAGE, -32601: USAGE, -32602: USAGE, 1003: UNREACHABLE}
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

OnProgress = Callable[[list[dict[str, Any]]], None]


def connect(
    *,
    home: str | None = None,
    autostart: bool = True,
    on_notice: Callable[[str], None] | None = None,
    on_progress: OnProgress | None = None,
    **hello: Any,
) -> "Client":
    """Connect to this user's daemon, starting it if need be and replacing an older one.

    `hello` may give `agent`, `project`, `session_id`, `settings`, `cwd`, `env` or `terminal`; the
    last three default to this process's own. `home` stands in for `RHIZO_HOME`. `on_notice` gets
    warnings and progress, as text for a person. `on_progress` gets the slow steps that a call is
    waiting for whenever they change, and an empty list once there are none.
    """
    return Client(Home(home), surroundings() | hello, autostart, on_notice, on_progress)


def stop_daemon(home: Home) -> bool:
    """Stop the daemon and wait until it has gone. Returns whether one was running."""
    from rhizoctl import launcher

    try:
        with Client(home, {}, autostart=False) as client:
            pid = client.call("daemon.stop")
    except RhizoError as error:
        if error.code == "daemon_not_running":
            return False
        raise
    deadline = time.monotonic() + _STOP_TIMEOUT
    # A socket means that another daemon has the lock by now.
    while launcher.is_running(home) and not os.access(home.socket, os.F_OK):
        if time.monotonic() > deadline:
            raise unreachable("daemon_stuck", "The daemon does not stop.", f"Run `kill -9 {pid}`.")
        time.sleep(0.01)
    return True


class Client:
    """A connection to the daemon that survives the daemon's restart.

    A call that was cut off is made again under the same `request_id`, so that it takes effect once.
    """

    def __init__(
        self,
        home: Home,
        hello: dict[str, Any],
        autostart: bool,
        on_notice: Callable[[str], None] | None = None,
        on_progress: OnProgress | None = None,
    ) -> None:
        self._home = home
        wanted = {"notices": on_notice is not None, "progress": on_progress is not None}
        self._hello = {"protocol": PROTOCOL} | wanted | hello
        self._autostart = autostart
        self._on_notice = on_notice or (lambda text: None)
        self._on_progress = on_progress or (lambda steps: None)
        self._has_steps = False
        self._socket: _socket.socket | None = None
        self._replies: BinaryIO
        self._last_id = 0
        self.welcome: dict[str, Any] = {}
        """The daemon's answer to `hello`."""
        self._open()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection. Mail that was received and not confirmed goes back to its inbox."""
        if self._socket:
            self._replies.close()
            self._socket.close()
            self._socket = None

    def call(self, method: str, params: dict[str, Any] | None = None, /, **more: Any) -> Any:
        """Call a method and return its result, or raise `RhizoError`.

        Parameters whose value is None are left out.
        """
        given = {
            name: value for name, value in ((params or {}) | more).items() if value is not None
        }
        return _result_of(self._exchange(method, given))

    def events(self, **params: Any) -> Iterator[dict[str, Any]]:
        """Yield the project's events for ever, beginning with one of the kind `subscribed`."""
        for event in self.stream("events.subscribe", params):
            params["after"] = event["seq"]
            yield event

    def stream(self, method: str, params: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Yield a call's notifications, on a connection of its own.

        After a restart of the daemon the call is made again with `params` as they then stand.
        """
        hello = self._hello | {"progress": False}
        with Client(self._home, hello, self._autostart, self._on_notice) as own:
            yield from own._exchange(method, params)

    def _exchange(self, method: str, params: dict[str, Any]) -> Generator[Any, None, Any]:
        """Make a call, yield its notifications and return its result, reconnecting as needed."""
        params.setdefault("request_id", os.urandom(12).hex())
        deadline = time.monotonic() + (params.get("timeout") or float("inf"))
        was_waiting, quick_losses, pauses = False, 0, iter(_OVERLOAD_PAUSES)
        while True:
            began = time.monotonic()
            try:
                if not self._socket:
                    self._open()
                return (yield from self._send(method, params))
            except ConnectionError:
                self.close()
                quick_losses = quick_losses + 1 if time.monotonic() - began < 1 else 0
                if quick_losses > _MAX_QUICK_LOSSES:
                    raise _lost() from None
            except RhizoError as error:
                if error.code == "stopping":
                    self.close()
                    self._await_daemon(deadline, error)
                elif error.code == "overloaded":  # the daemon has hung up, perhaps after the call
                    self.close()
                    if not (pause := next(pauses, None)):
                        raise
                    time.sleep(pause * (0.5 + os.urandom(1)[0] / 512))  # with jitter
                elif was_waiting and error.code in OUTAGES and began < deadline:
                    time.sleep(1)
                else:
                    raise
            except BaseException:  # interrupted: closing tells the daemon to cancel the call
                self.close()
                raise
            was_waiting = was_waiting or method in self.welcome["waiting_methods"]
            if params.get("timeout"):
                params["timeout"] = max(deadline - time.monotonic(), 0.001)

    def _send(
        self, method: str, params: dict[str, Any], reply_timeout: float = 0
    ) -> Generator[Any, None, Any]:
        """Send one request, yield its notifications and return its result. Does not retry."""
        assert self._socket
        self._last_id += 1
        request = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}
        try:
            line = _encode(request).encode() + b"\n"
        except UnicodeEncodeError:
            hint = "Rhizo carries UTF-8 text only; encode anything else, as with base64."
            raise usage("An argument or a variable is not valid UTF-8.", hint) from None
        with suppress(ConnectionError):  # the daemon may have said why it hung up
            self._socket.sendall(line)
        if reply_timeout:
            (answer := select.poll()).register(self._socket, select.POLLIN)
            if not answer.poll(reply_timeout * 1000):
                raise TimeoutError
        try:
            while (line := self._replies.readline()).endswith(b"\n"):
                message = json.loads(line.decode())
                if "result" in message:
                    return message["result"]
                if "error" in message:
                    raise _as_error(message["error"])
                if message["method"] == "notice":
                    self._on_notice(message["params"]["text"])
                elif message["method"] == "progress":
                    self._report(message["params"]["steps"])
                else:
                    yield message["params"]
        finally:
            self._report([])
        raise ConnectionResetError

    def _report(self, steps: list[dict[str, Any]]) -> None:
        if steps or self._has_steps:
            self._has_steps = bool(steps)
            self._on_progress(steps)

    def _open(self) -> None:
        self._greet()
        if self._autostart and self._daemon_is_older():
            self._replace_daemon()
            self._greet()
            if self._daemon_is_older():
                self._on_notice("The daemon is still an older build; see `rhizoctl doctor`.")

    def _greet(self) -> None:
        """Connect, starting the daemon if that is allowed, and exchange `hello`."""
        for _ in range(_MAX_QUICK_LOSSES):
            self._socket = self._dial() or self._start()
            self._replies = open(self._socket.fileno(), "rb", closefd=False)  # noqa: SIM115
            try:
                self.welcome = _result_of(self._send("hello", self._hello, _GREETING_TIMEOUT))
                return
            except ConnectionError:  # the daemon was just stopping
                self.close()
            except TimeoutError:
                self.close()
                raise _lost() from None
            except RhizoError as error:
                self.close()
                if error.code != "stopping":
                    raise
        raise _lost()

    def _daemon_is_older(self) -> bool:
        return build.is_newer_than(*build.of(self.welcome))

    def _replace_daemon(self) -> None:
        from rhizoctl import launcher

        def stop() -> None:
            # On the connection that was greeted, so that a newer daemon is never stopped.
            with suppress(OSError, RhizoError):
                _result_of(self._send("daemon.stop", {}, _STOP_TIMEOUT))
            self.close()

        theirs = build.describe(*build.of(self.welcome))
        ours = build.describe(__version__, build.current())
        self._on_notice(f"Replacing daemon {theirs} with {ours}.")
        launcher.replace(self._home, stop, self._dial, self._on_notice).close()

    def _dial(self) -> _socket.socket | None:
        """Connect to the daemon's socket. Return None if nothing listens there."""
        connection = None
        try:
            self._home.prepare()
            connection = _socket.socket(_socket.AF_UNIX)
            connection.connect(self._home.socket)
        except OSError as error:
            if connection:
                connection.close()
                if isinstance(error, (FileNotFoundError, ConnectionRefusedError)):
                    return None
            raise _blocked(
                f"Cannot use the daemon's socket {self._home.socket}: {error}."
            ) from None
        return connection

    def _start(self) -> _socket.socket:
        if not os.access(self._home.data, os.W_OK):  # a sandbox may hide a running daemon's socket
            raise _blocked(f"Cannot reach the daemon, and {self._home.data} is read-only.")
        if not self._autostart:
            hint = "Run `rhizoctl daemon start`; any other command starts it too."
            raise unreachable("daemon_not_running", "The daemon is not running.", hint)
        from rhizoctl import launcher  # imports subprocess, which most runs never need

        return launcher.start(self._home, self._dial, self._on_notice)

    def _await_daemon(self, deadline: float, stopped: RhizoError) -> None:
        """Wait for somebody else to start the daemon, or raise `stopped` at the deadline.

        The daemon was stopped on purpose, so a waiting call must not start it again.
        """
        while time.monotonic() < deadline and os.access(self._home.data, os.F_OK):
            time.sleep(0.1)
            if connection := self._dial():
                return connection.close()
        raise stopped


def _result_of(exchange: Generator[Any, None, Any]) -> Any:
    """Run an exchange to its end, discarding notifications, and return its result."""
    try:
        while True:
            next(exchange)
    except StopIteration as finished:
        return finished.value


def _as_error(error: dict[str, Any]) -> RhizoError:
    details = error["data"]
    exit_code = _EXIT_CODES.get(error["code"], REFUSED)
    return RhizoError(
        details.pop("code"), error["message"], details.pop("hint"), exit_code, details
    )


def _blocked(message: str) -> RhizoError:
    hint = (
        "In a sandbox, use Rhizo's MCP tools, such as `task`, `land` and `send`. Outside one, "
        "check that folder, or set RHIZO_HOME."
    )
    return unreachable("socket_blocked", message, hint)


def _lost() -> RhizoError:
    hint = "See `rhizoctl daemon logs`."
    return unreachable("daemon_unreachable", "The daemon does not answer.", hint)
