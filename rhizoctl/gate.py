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
    import tempfile

    name = command[-1] if command[1] == "-c" else " ".join(command)
    # Not a pipe, which a build server that the gate leaves running would hold open.
    with tempfile.TemporaryFile() as log:
        try:
            gate = subprocess.Popen(
                command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        except OSError as error:
            message = f"Cannot run `{name}`: {error.strerror}."
            hint = f"Install {command[0]}, set gate.command, or pass --skip-gate."
            raise RhizoError("gate_missing", message, hint) from None
        try:
            if gate.wait(PATIENCE) == 0:
                return
            problem = f"failed with exit code {gate.returncode}"
        except subprocess.TimeoutExpired:
            from rhizoctl import stopping

            stopping.stop(gate.pid)
            gate.wait()
            problem = f"took more than {PATIENCE} seconds"
        log.seek(max(log.tell() - SHOWN_BYTES, 0))
        printed = log.read(SHOWN_BYTES).decode(errors="replace").strip()
    hint = "Nothing was sent or completed. Fix that and try again, or pass --skip-gate."
    raise RhizoError("gate_failed", f"The gate `{name}` {problem}.\n{printed}".strip(), hint)
