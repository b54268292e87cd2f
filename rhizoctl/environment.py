"""What a client tells the daemon about its process: variables, folder and terminal."""

import os

_HARNESS_SUFFIXES = ("_SESSION_ID", "_THREAD_ID", "_CONVERSATION_ID", "_PID", "_SESSION_ATTENDED")


def describes_caller(variable: str) -> bool:
    """Return whether an environment variable holds a Rhizo setting or identifies the caller."""
    return variable.startswith(("RHIZO_", "VALKEY_URL")) or variable.endswith(_HARNESS_SUFFIXES)


def surroundings() -> dict[str, object]:
    """Return the fields of `hello` that describe this process."""
    env = {name: value for name, value in os.environ.items() if describes_caller(name)}
    found: dict[str, object] = {"pid": os.getpid(), "env": env, "terminal": _terminal()}
    try:
        # As the daemon reads it, which is in UTF-8 whatever this process's locale.
        cwd = os.getcwdb().decode(errors="surrogateescape")  # noqa: PTH109 - pathlib is slow
    except OSError as error:
        return found | {"cwd": None, "cwd_errno": error.errno}
    return found | {"cwd": cwd}


def _terminal() -> int | None:
    """Return the pid of the session leader, which may be our own, or None without a terminal."""
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return None
    return os.getsid(0)
