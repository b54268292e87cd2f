"""The gate: work is reported as done only after the repository's own check has passed."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from rhizoctl import gate
from rhizod import children, disk
from rhizod.agents.caller import Acting, Caller
from rhizod.agents.environment import environment_of
from rhizod.config.settings import Settings
from rhizod.config.trust import needs_consent
from rhizod.repository import Repository
from rhizod.rpc.errors import Refused

MOST_OUTPUT = 256 * children.MIB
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
    is_trusted: bool = True


async def clear(caller: Caller, params: Gated) -> Verdict | None:
    """Get past the gate of the caller's folder, or raise. None if that folder has no gate."""
    await caller.look_around()
    if caller.config.refusal and "gate.command" in caller.config.withheld:
        if params.skip_gate:
            return "skipped"
        raise caller.config.refusal
    if not (caller.cwd and (found := await disk.read(caller.cwd, _gate_of, caller))):
        return None
    if params.skip_gate:
        return "skipped"
    if not found.is_trusted:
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
        await _run(caller, found)
    return "passed"


async def _run(caller: Caller, found: Gate) -> None:
    env = await environment_of(caller)
    name = hashlib.sha256(bytes(found.folder)).hexdigest()[:16]
    async with children.exclusive(Path(caller.daemon.home.run, "gates", name)) as lock:
        try:
            ran = await children.run(
                found.command,
                cwd=found.folder,
                env=env,
                timeout=gate.GATE_TIMEOUT,
                limit=MOST_OUTPUT,
                tail=gate.SHOWN_BYTES,
                lock=lock,
            )
        except OSError as error:
            raise Refused(*gate.missing(found.command, error)) from None
    if not ran.ok:
        raise Refused(*gate.failure(found.command, ran.problem, ran.output))


def _gate_of(caller: Caller) -> Gate | None:
    if not caller.cwd:
        return None
    if command := caller.settings.gate_command:
        root = caller.repository.worktree if caller.repository else caller.cwd
        return Gate(["/bin/sh", "-c", command], root)
    if strand := _strand_around(caller.cwd):
        return Gate(VINE, strand, caller.daemon.trust.covers(_anchor(strand), _CONSENT))
    return None


def _strand_around(cwd: Path) -> Path | None:
    return next((f for f in (cwd, *cwd.parents) if (f / ".vine.json").is_file()), None)


def _anchor(strand: Path) -> Path:
    """What consent is tied to. A repository's worktrees share it."""
    repository = Repository.around(strand)
    return (repository.common_dir if repository else strand) / ".vine.json"


@needs_consent
def vine_gate(cwd: Path, settings: Settings) -> dict[Path, dict[str, str]]:
    return {_anchor(strand): _CONSENT} if (strand := _strand_around(cwd)) else {}
