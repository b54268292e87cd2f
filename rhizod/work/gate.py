"""The gate before `task complete` and before a reply to a task, run in the caller's folder."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import trio

from rhizoctl.common import forge_tokens
from rhizod.base import children, disk
from rhizod.base.git import NO_HOOKS, Git
from rhizod.base.repository import Repository
from rhizod.base.rpc.errors import Refused
from rhizod.bus.mail.gated import GateParams, Verdict, run_gate
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.environment import environment_of
from rhizod.core.agents.person import is_outside_sessions
from rhizod.core.config.cascade import Cascade
from rhizod.core.config.settings import Settings
from rhizod.core.config.trust import needs_consent
from rhizod.work.workspace import gate_sandbox, runner
from rhizod.work.workspace.transcript import Transcript
from rhizod.work.workspace.trusted_settings import TRUST_HINT, VINE, TrustedSettingsStore
from rhizod.work.workspace.worktrees import Worktree

_CONSENT = {"gate": " ".join(VINE)}
_NOTHING_DONE = (
    "Nothing was sent or completed. To report progress or to ask for help, reply with the type "
    "status or query (--type status), which needs no gate."
)


@dataclass(frozen=True)
class Gate:
    """A gate command, and where to run it."""

    command: list[str]
    folder: Path
    is_trusted: bool = True
    env: dict[str, str] | None = None
    """The gate's environment. None means the caller's."""


@run_gate.provide
async def pass_gate(caller: Caller, params: GateParams) -> Verdict | None:
    """Run or skip the gate of the caller's folder, and raise if it fails.

    Return None if that folder has no gate.
    """
    await caller.read_folder()
    if caller.config.refusal and "gate.command" in caller.config.withheld:
        if params.skip_gate:
            return "skipped"
        raise caller.config.refusal
    if not (found := await _gate_of(caller)):
        return None
    if params.skip_gate:
        return "skipped"
    if not found.is_trusted:
        raise Refused(
            "untrusted_gate",
            f"{found.folder} has a Vine gate, which runs its tests, and that needs your consent.",
            "Run `rhizoctl config trust` there, or pass --skip-gate.",
        )
    if refusal := await _run_while_caller_lives(caller, found):
        raise Refused(refusal.code, refusal.message, f"{refusal.hint} {_NOTHING_DONE}")
    return "passed"


async def _run_while_caller_lives(caller: Caller, found: Gate) -> Refused | None:
    """Run the gate, and return its refusal, if any. If the caller exits, the gate is stopped."""
    refusal: Refused | None = Refused("cancelled", "The gate's caller has ended.", "Try again.")

    async def stop_with_caller() -> None:
        if caller.process:
            await caller.process.wait_for_exit()
            nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(stop_with_caller)
        try:
            await _run(caller, found)
            refusal = None
        except Refused as error:
            refusal = error
        nursery.cancel_scope.cancel()
    return refusal


async def _run(caller: Caller, found: Gate) -> None:
    daemon, env = caller.daemon, found.env or await _own_environment(caller)
    place, timeout, sandbox = Git(found.folder, {}), caller.settings.land_timeout, None
    name = hashlib.sha256(bytes(found.folder)).hexdigest()[:16]
    transcript, checkout = Transcript(), caller.folder_context.checkout
    lock_file = Path(daemon.home.run, "gates", name)
    with caller.following(lock_file):
        async with children.exclusive(lock_file) as lock:
            if checkout:
                worktree = await Worktree.of_checkout(daemon, checkout)
                place, env = worktree.git.with_options(*NO_HOOKS), await worktree.environment(env)
                await worktree.require_isolated(env, runner.name_of(found.command))
                await worktree.hide_own_secrets()
                transcript = worktree.transcript
                sandbox = await gate_sandbox.for_gate(worktree, env)
            gate = runner.Runner(place.with_lock(lock), env, timeout, transcript, sandbox)
            with daemon.progress.step(lock_file, "Running the gate", transcript.latest_line):
                await gate.run_gate(found.command, cwd=found.folder, in_repository=bool(checkout))


async def _own_environment(caller: Caller) -> dict[str, str]:
    """Return the caller's environment, with no forge's token that `land.env` does not name."""
    team = caller.daemon.service(TrustedSettingsStore).of(caller.repository)
    env, named = await environment_of(caller), (team and team.settings.land_env) or ()
    return {k: v for k, v in env.items() if k in named or not forge_tokens.is_token(k)}


async def _gate_of(caller: Caller) -> Gate | None:
    """Return the gate that applies to the caller. For a session, a trusted gate comes first."""
    if not (cwd := caller.cwd):
        return None
    daemon, command, env = caller.daemon, caller.settings.gate_command, None
    team = daemon.service(TrustedSettingsStore).of(caller.repository)
    trusted = team.settings.gate_command if team else None
    if (command or trusted) and not is_outside_sessions(caller):
        if team and trusted:
            command, env = trusted, team.env
        elif caller.chooses_variables:
            command = await _command_from_files(caller, cwd)
    if command:
        root = caller.repository.worktree if caller.repository else cwd
        return Gate(runner.shell(command), root, env=env)
    return await disk.read(cwd, _vine_gate_around, caller, cwd)


async def _command_from_files(caller: Caller, cwd: Path) -> str | None:
    """Return `gate.command` as the config files set it.

    A session controls its own variables and flags, so those must not choose its gate.
    """
    daemon = caller.daemon
    config = await disk.read(cwd, Cascade(daemon.home, cwd).resolve, daemon.trust)
    if (command := config.settings.gate_command) != caller.settings.gate_command:
        await caller.warn(
            f"A session cannot set gate.command. Put it in .rhizo.toml, and {TRUST_HINT}"
        )
    return command


def _vine_gate_around(caller: Caller, cwd: Path) -> Gate | None:
    if strand := _strand_around(cwd):
        return Gate(VINE, strand, caller.daemon.trust.covers(_consent_path(strand), _CONSENT))
    return None


def _strand_around(cwd: Path) -> Path | None:
    """Return the nearest folder with a `.vine.json`, which Vine calls a strand."""
    return next((f for f in (cwd, *cwd.parents) if (f / ".vine.json").is_file()), None)


def _consent_path(strand: Path) -> Path:
    """Return the path that consent to a Vine gate is tied to. A repository's worktrees share it."""
    repository = Repository.around(strand)
    return (repository.common_dir if repository else strand) / ".vine.json"


@needs_consent
def vine_gate(cwd: Path, settings: Settings) -> dict[Path, dict[str, str]]:
    """Return the Vine gate around `cwd`, if any, as something that needs the person's consent."""
    return {_consent_path(strand): _CONSENT} if (strand := _strand_around(cwd)) else {}
