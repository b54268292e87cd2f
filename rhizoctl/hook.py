"""`rhizo-hook HARNESS [EVENT]`: pass a harness's hook to the daemon, and its answer back.

It never breaks the harness. If the daemon is down, slow or refuses, the answer is one that changes
nothing, and mail stays where it is.
"""

# This runs for every event, and importing `json`, `socket` or `pathlib` costs more than the work.
import _json
import _socket
import os
import select
import sys
import time

from rhizoctl.common.home import Home
from rhizoctl.common.session_files import bell_file, note_missed_check
from rhizoctl.environment import surroundings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HOOK_TIMEOUT = 0.7
"""Seconds, unless RHIZO_HOOK_TIMEOUT says otherwise."""
RESTART_WITHIN = 120
"""Seconds for which a hook that waits at a dialog looks for a daemon that has gone."""
USAGE = "Usage: rhizo-hook HARNESS [EVENT] [--neutral=TEXT] < input; see `rhizoctl hook install`.\n"
_SET_WATCH_LIST = ("SessionStart", "CwdChanged", "FileChanged")
"""Claude Code's hooks that set its watch list. Without the bell file there, no wake arrives."""


def main() -> None:
    os._exit(_run())  # nothing is buffered, and a tidy exit takes a tenth of the whole time


def _run() -> int:
    words = [word for word in sys.argv[1:] if not word.startswith("-")]
    if not words:
        write(1 if "--help" in sys.argv else 2, USAGE)
        return 0 if "--help" in sys.argv else 1
    deadline = time.monotonic() + hook_timeout()
    hook = {"harness": words[0], "event": "".join(words[1:2]), "input": read_input(deadline)}
    if is_off():
        write(1, "{}" if (stated := _stated_neutral()) is None else stated)
        return 0
    home, hello = Home(), surroundings()
    try:
        return _ask(home, hello, hook, deadline)
    except (FileNotFoundError, ConnectionRefusedError):
        note_missed_check(home, _fields(hook), hook["event"])
        _start_daemon(hook)
    except Exception as error:  # noqa: BLE001
        note_missed_check(home, _fields(hook), hook["event"])
        write(2, f"rhizo-hook: {error}\n")
    write(1, _neutral(home, hook))
    return 0


def _ask(home: Home, hello: "dict[str, Any]", hook: dict[str, str], deadline: float) -> int:
    """Call the daemon, write its answer, confirm the delivery, and return the exit code."""
    if os.lstat(home.run).st_uid != os.getuid():
        raise PermissionError(f"{home.run} is not a folder of yours; remove it")
    daemon = _Connection(home.socket, deadline)
    reply = daemon.call("harness.hook", hook, first=_request("hello", hello))
    if dialog := reply.get("dialog"):
        reply = _await_decision(home, hook | {"dialog": dialog}) or reply
    if not (write(1, reply["stdout"]) and write(2, reply["stderr"])):
        return 0
    try:
        if reply["parcel"]:  # the id of the context batch that was just delivered
            daemon.call("harness.confirm", {"parcel": reply["parcel"]})
    except (OSError, RuntimeError):
        pass  # the answer is out; at worst its mail comes again, marked as such
    return int(reply["code"])


def _await_decision(home: Home, hook: dict[str, str]) -> "Any":
    """Wait for the person to answer a dialog through Rhizo. Return None if the daemon stays away.

    The harness's own dialog stays usable meanwhile, and the harness limits the wait.
    """
    failures = 0
    while failures < RESTART_WITHIN:
        began = time.monotonic()
        try:
            return _Connection(home.socket, began + 7 * 86400).call("harness.await_decision", hook)
        except (OSError, RuntimeError):
            failures = failures + 1 if time.monotonic() < began + 10 else 0
            time.sleep(1)
    return None


class _Connection:
    """A minimal JSON-RPC connection to the daemon, with one deadline for all its calls."""

    # The attributes that `_json.make_scanner` reads from a `json.JSONDecoder`.
    strict, object_hook, object_pairs_hook = True, None, None
    parse_float, parse_int, parse_constant = float, int, float

    def __init__(self, path: str, deadline: float) -> None:
        self._deadline = deadline
        self._socket = _socket.socket(_socket.AF_UNIX)
        self._timed_socket().connect(path)

    def call(self, method: str, params: "dict[str, Any]", first: str = "") -> "Any":
        request = first + _request(method, params, '"id":1,')
        self._timed_socket().sendall(request.encode())
        line = b""
        while not line.endswith(b"\n"):
            if not (piece := self._timed_socket().recv(65536)):
                raise ConnectionResetError("the daemon hung up")
            line += piece
        reply, _ = _json.make_scanner(self)(line.decode(), 0)  # type: ignore[arg-type]
        if error := reply.get("error"):
            raise RuntimeError(f"{error['message']} {error['data']['hint']}")
        return reply["result"]

    def _timed_socket(self) -> _socket.socket:
        self._socket.settimeout(max(self._deadline - time.monotonic(), 0.01))
        return self._socket


def _request(method: str, params: "dict[str, Any]", numbered: str = "") -> str:
    return f'{{"jsonrpc":"2.0",{numbered}"method":"{method}","params":{_encode(params)}}}\n'


def _encode(value: object) -> str:
    """Encode dicts, strings, integers and None as JSON, without importing `json`."""
    if isinstance(value, dict):
        return f"{{{','.join(f'{_encode(key)}:{_encode(each)}' for key, each in value.items())}}}"
    if isinstance(value, str):
        return _json.encode_basestring_ascii(value.encode(errors="replace").decode())
    return "null" if value is None else str(value)


def is_off() -> bool:
    """Return whether RHIZO_OFF turns Rhizo off for this process."""
    return os.environ.get("RHIZO_OFF", "").strip().lower() in ("1", "true", "yes", "on")


def hook_timeout() -> float:
    text = os.environ.get("RHIZO_HOOK_TIMEOUT", "")
    return float(text) if text.replace(".", "", 1).isdecimal() and len(text) < 7 else HOOK_TIMEOUT


def read_input(deadline: float) -> str:
    """Return what arrives on stdin before its end or the deadline, whichever is first."""
    pieces = []
    try:
        while select.select([0], [], [], max(deadline - time.monotonic(), 0))[0]:
            pieces.append(os.read(0, 1 << 20))
            if not pieces[-1] or time.monotonic() > deadline:
                break
    except OSError:
        pass
    return b"".join(pieces).decode(errors="replace")


def write(descriptor: int, text: str) -> bool:
    """Write all of `text` to a descriptor, and return whether that succeeded."""
    rest = text.encode(errors="replace")
    try:
        while rest:
            rest = rest[os.write(descriptor, rest) :]
    except OSError:
        return False
    return True


def _fields(hook: dict[str, str]) -> "dict[str, Any]":
    import json

    try:
        return dict(json.loads(hook["input"]))
    except (ValueError, TypeError, RecursionError):
        return {}


def _field(hook: dict[str, str], name: str) -> str:
    return str(_fields(hook).get(name, ""))


def _event(hook: dict[str, str]) -> str:
    return hook["event"] or _field(hook, "hook_event_name")


def _stated_neutral() -> str | None:
    """Return the value of `--neutral=`, if it was given."""
    return next((w.partition("=")[2] for w in sys.argv[1:] if w.startswith("--neutral=")), None)


def _neutral(home: Home, hook: dict[str, str]) -> str:
    """Return the output that changes nothing in the harness, for when the daemon is silent."""
    if (stated := _stated_neutral()) is not None:
        return stated
    if hook["harness"] == "claude" and (event := _event(hook)) in _SET_WATCH_LIST:
        try:
            home.prepare()
            watched = f'"watchPaths":[{_encode(bell_file(home, _field(hook, "session_id")))}]'
        except (OSError, ValueError):
            return "{}"
        return f'{{"hookSpecificOutput":{{"hookEventName":"{event}",{watched}}}}}'
    return "{}"


def _start_daemon(hook: dict[str, str]) -> None:
    """Start the daemon from a background process, and then report this event to it.

    An idle session would send no later event, and so would stay unknown.
    """
    parent = os.getppid()
    try:
        if _event(hook).lower() == "sessionend" or os.fork():
            return
    except OSError:
        return
    try:
        os.setsid()
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):  # the harness waits for these to close
            os.dup2(nothing, descriptor)
        os.closerange(3, 1024)
        from rhizoctl.client import connect

        connect().call("harness.hook", hook, parent=parent)
    finally:
        os._exit(0)
