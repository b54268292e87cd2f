"""The gate: work is reported as done only after the repository's own check has passed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import trio
from pydantic import Field

from rhizoctl import errors, gate
from rhizod.agents.caller import Acting, Caller
from rhizod.config.settings import Settings
from rhizod.config.trust import needs_consent
from rhizod.repository import Repository
from rhizod.rpc.errors import Refused

VINE = ["vine", "gate", "--json"]
_CONSENT = {"gate": " ".join(VINE)}

Verdict = Literal["passed", "skipped"]


class Gated(Acting):
    skip_gate: bool = Field(False, description="Go on without the gate. That is recorded.")
    gate: Literal["daemon", "client", "passed"] = Field(
        "daemon",
        description="Who runs the gate. With `client`, the error `gate_required` gives the "
        "`command` and `folder`; run it, and call again with `passed`.",
    )


@dataclass(frozen=True)
class Gate:
    command: list[str]
    folder: Path


async def clear(caller: Caller, params: Gated) -> Verdict | None:
    """Get past the gate of the caller's folder, or raise. None if that folder has no gate."""
    if not (found := _gate_of(caller)):
        return None
    if params.skip_gate:
        return "skipped"
    if found.command is VINE and not caller.daemon.trust.covers(_anchor(found.folder), _CONSENT):
        raise Refused(
            "untrusted_gate",
            f"{found.folder} has a Vine gate, which runs its tests, and that needs your consent.",
            "Run `rhizoctl config trust` there, or pass --skip-gate.",
        )
    if params.gate == "client":
        hint = "Run the command in the folder, then call again with gate = passed."
        details: dict[str, Any] = {"command": found.command, "folder": str(found.folder)}
        raise Refused("gate_required", "The gate must pass first.", hint, **details)
    if params.gate == "daemon":
        try:
            await trio.to_thread.run_sync(
                gate.run, found.command, str(found.folder), abandon_on_cancel=True
            )
        except errors.RhizoError as error:
            raise Refused(error.code, error.message, error.hint) from None
    return "passed"


def _gate_of(caller: Caller) -> Gate | None:
    if not caller.cwd:
        return None
    if command := caller.settings.gate_command:
        root = caller.repository.worktree if caller.repository else caller.cwd
        return Gate(["/bin/sh", "-c", command], root)
    return Gate(VINE, strand) if (strand := _strand_around(caller.cwd)) else None


def _strand_around(cwd: Path) -> Path | None:
    return next((f for f in (cwd, *cwd.parents) if (f / ".vine.json").is_file()), None)


def _anchor(strand: Path) -> Path:
    """What consent is tied to. A repository's worktrees share it."""
    repository = Repository.around(strand)
    return (repository.common_dir if repository else strand) / ".vine.json"


@needs_consent
def vine_gate(cwd: Path, settings: Settings) -> dict[Path, dict[str, str]]:
    return {_anchor(strand): _CONSENT} if (strand := _strand_around(cwd)) else {}
