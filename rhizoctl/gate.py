"""Running a gate command. The daemon does it this way too, for callers that cannot."""

from collections.abc import Callable
from typing import Any

from rhizoctl.errors import RhizoError

PATIENCE = 1800
SHOWN_BYTES = 8000


def call_through(call: Callable[..., Any], method: str, params: dict[str, Any]) -> Any:
    """Call a gated method, running its gate in this process if the daemon asks for one."""
    try:
        return call(method, params, gate="client")
    except RhizoError as error:
        if error.code != "gate_required":
            raise
        asked: dict[str, Any] = error.details
    run(asked["command"], asked["folder"])
    return call(method, params, gate="passed")


def run(command: list[str], folder: str) -> None:
    import subprocess  # most replies meet no gate

    name = command[-1] if command[1] == "-c" else " ".join(command)
    try:
        ran = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=PATIENCE,
        )
    except OSError as error:
        hint = f"Install {command[0]}, set gate.command, or pass --skip-gate."
        raise RhizoError("gate_missing", f"Cannot run `{name}`: {error.strerror}.", hint) from None
    except subprocess.TimeoutExpired:
        problem = f"took more than {PATIENCE} seconds."
    else:
        if ran.returncode == 0:
            return
        printed = ran.stdout[-SHOWN_BYTES:].decode(errors="replace").strip()
        problem = f"failed with exit code {ran.returncode}.\n{printed}".strip()
    hint = "Nothing was sent or completed. Fix that and try again, or pass --skip-gate."
    raise RhizoError("gate_failed", f"The gate `{name}` {problem}", hint)
