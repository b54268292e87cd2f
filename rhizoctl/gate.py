"""Running a gate command in the client, and what the daemon says alike when it runs one."""

from collections.abc import Callable
from typing import Any

from rhizoctl.errors import RhizoError

GATE_TIMEOUT = 1800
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

    # Not a pipe, which a build server that the gate leaves running would hold open.
    with tempfile.TemporaryFile() as log:
        try:
            gate = subprocess.Popen(
                command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        except OSError as error:
            raise RhizoError(*missing(command, error)) from None
        try:
            if gate.wait(GATE_TIMEOUT) == 0:
                return
            problem = f"failed with exit code {gate.returncode}"
        except subprocess.TimeoutExpired:
            from rhizoctl import stopping

            stopping.stop(gate.pid)
            gate.wait()
            problem = f"took more than {GATE_TIMEOUT} seconds"
        log.seek(max(log.tell() - SHOWN_BYTES, 0))
        printed = log.read(SHOWN_BYTES).decode(errors="replace").strip()
    raise RhizoError(*failure(command, problem, printed))


def missing(command: list[str], error: OSError) -> tuple[str, str, str]:
    """The code, message and hint of the error."""
    hint = f"Install {command[0]}, set gate.command, or pass --skip-gate."
    return "gate_missing", f"Cannot run `{name_of(command)}`: {error.strerror}.", hint


def failure(command: list[str], problem: str, printed: str) -> tuple[str, str, str]:
    hint = (
        "Nothing was sent or completed. Fix that and try again. To report progress or to ask for "
        "help, reply with the type status or query (--type status), which needs no gate."
    )
    return "gate_failed", f"The gate `{name_of(command)}` {problem}.\n{printed}".strip(), hint


def name_of(command: list[str]) -> str:
    return command[-1] if command[1] == "-c" else " ".join(command)
