"""What a client tells the daemon about the place that it runs in."""

import os

_HARNESS_SUFFIXES = ("_SESSION_ID", "_THREAD_ID", "_CONVERSATION_ID", "_PID", "_SESSION_ATTENDED")


def describes_caller(variable: str) -> bool:
    return variable.startswith(("RHIZO_", "VALKEY_URL")) or variable.endswith(_HARNESS_SUFFIXES)


def surroundings() -> dict[str, object]:
    """The fields of `hello` that a process can find out for itself."""
    env = {name: value for name, value in os.environ.items() if describes_caller(name)}
    found: dict[str, object] = {"pid": os.getpid(), "env": env, "terminal": _terminal()}
    try:
        # As the daemon reads it, which is in UTF-8 whatever this process's locale.
        cwd = os.getcwdb().decode(errors="surrogateescape")  # noqa: PTH109 - pathlib is slow
    except OSError as error:
        return found | {"cwd": None, "cwd_errno": error.errno}
    return found | {"cwd": cwd}


def _terminal() -> int | None:
    """The leader of the controlling terminal's session. It may be this very process."""
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return None
    return os.getsid(0)
