"""What a client tells the daemon about the place that it runs in."""

import os

_HARNESS_SUFFIXES = ("_SESSION_ID", "_THREAD_ID", "_CONVERSATION_ID", "_PID")


def describes_caller(variable: str) -> bool:
    return variable.startswith(("RHIZO_", "VALKEY_URL")) or variable.endswith(_HARNESS_SUFFIXES)


def surroundings() -> dict[str, object]:
    """The fields of `hello` that a process can find out for itself."""
    env = {name: value for name, value in os.environ.items() if describes_caller(name)}
    try:
        cwd = os.getcwd()  # noqa: PTH109 - the hook imports this, and pathlib is slow to load
    except FileNotFoundError:
        cwd = None
    return {"pid": os.getpid(), "cwd": cwd, "env": env, "terminal": _terminal()}


def _terminal() -> int | None:
    """The leader of the controlling terminal's session, unless that is this very process."""
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return None
    leader = os.getsid(0)
    return leader if leader != os.getpid() else None
