"""The one way to run the gate, `worktree.setup` and git's hooks, in a sandbox or without."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import trio

from rhizod.base import children
from rhizod.base.git import TIMEOUT, Git, listed
from rhizod.base.rpc.errors import Refused
from rhizod.work.workspace import files, missing_programs, submodules
from rhizod.work.workspace.snapshots import with_index_copy
from rhizod.work.workspace.transcript import TAIL_BYTES, Transcript

MOST_OUTPUT = 256 * children.MIB
LONGEST_SUMMARY = 300
_NOT_FOUND = 127
_SIGNS_OF_SANDBOX = re.compile(
    r"read-only file system|EROFS|permission denied|EACCES|operation not permitted|EPERM"
    r"|resource busy|EBUSY|\.sock\b|\.s\.PGSQL|docker daemon|no new privileges|bwrap:",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Sandbox:
    """How to confine the commands of one worktree."""

    wrapper: Sequence[str]
    advice: str
    """What to tell the person if the sandbox seems to have made a command fail."""

    def confine(
        self, command: Sequence[str], env: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """Return the confined command and its environment.

        The sandbox's own programs run outside it, so they must load no library of the worktree's.
        """
        outside = {k: v for k, v in env.items() if not k.startswith(("LD_", "DYLD_"))}
        inside = (f"{name}={env[name]}" for name in env if name not in outside)
        return [*self.wrapper, "/usr/bin/env", *inside, *command], outside


def describe_failure(subject: str, ran: children.CommandResult, sandbox: Sandbox | None) -> str:
    """Say how a command failed, with the end of its output."""
    output = ran.output[-2 * TAIL_BYTES :]
    advice = sandbox.advice if sandbox and _SIGNS_OF_SANDBOX.search(output) else ""
    meaning = ", which means that a program was not found" if ran.code == _NOT_FOUND else ""
    return "\n".join(filter(None, [f"{subject} {ran.problem}{meaning}.", output, advice]))


def summary_of(report: str) -> str:
    """Return the line of a failure's report that says what failed, without any of its output."""
    return report.partition("\n")[0][:LONGEST_SUMMARY]


def shell(command: str) -> list[str]:
    return ["/bin/sh", "-c", command]


def name_of(command: list[str]) -> str:
    """Return a command as the user wrote it, without the shell around it."""
    return command[-1] if command[1] == "-c" else " ".join(command)


async def run_hooks(
    command: Sequence[str], place: Git, sandbox: Sandbox | None
) -> children.CommandResult:
    """Run a command that runs git's hooks, with the variables of `place` but not its options."""
    env = {**place.env, "GIT_EDITOR": ":", "GIT_TERMINAL_PROMPT": "0"}
    if sandbox:
        command, env = sandbox.confine(command, env)
    return await children.run(
        command, cwd=place.folder, env=env, timeout=TIMEOUT, lock=place.lock, umask=place.umask
    )


async def has_hook(git: Git, event: str) -> bool:
    """Whether git may have a hook for an event: in a file, or in its config."""
    git = replace(git, options=())
    file = await git.text("rev-parse", "--git-path", f"hooks/{event}")
    is_there = await trio.Path(git.folder, file).exists()
    return is_there or bool(await git.ask("config", "--get-regexp", r"^hook\."))


@dataclass(frozen=True)
class Runner:
    """Runs setup or the gate in one place, and keeps what it prints in a transcript."""

    place: Git
    env: Mapping[str, str]
    timeout: float
    transcript: Transcript
    sandbox: Sandbox | None

    async def run_setup(self, command: str) -> None:
        """Run `worktree.setup`, and raise unless it succeeds."""
        if (ran := await self._run(shell(command), self.place.folder, self.env)).ok:
            return
        message = describe_failure(f"worktree.setup, `{command}`,", ran, self.sandbox)
        if ran.code == _NOT_FOUND:
            message += f"\n{missing_programs.advice_for_setup(ran.output)}"
        raise Refused("setup_failed", message, "Fix that, and try again.")

    async def run_gate(
        self,
        command: list[str],
        *,
        cwd: Path | None = None,
        in_repository: bool = True,
        is_clean: bool = False,
    ) -> None:
        """Run the gate in `place`, or its folder `cwd`. Raise unless it passes and changes no file.

        `is_clean` says that every tracked file is known to match the index, which saves a scan.
        """
        place, cwd = self.place, cwd or self.place.folder
        if not in_repository:
            await self._require_pass(command, cwd)
            return
        # Files are compared with a copy of the index, since a gate may stage or commit its changes.
        async with with_index_copy(place) as watched:
            before = {} if is_clean else await _changed_files(place, watched)
            await self._require_pass(command, cwd)
            after = await _changed_files(place, watched)
        if changed := {name for name, _ in before.items() ^ after.items()}:
            raise Refused(
                "gate_changed_files",
                f"The gate `{name_of(command)}` changed tracked files: {listed(changed)}.",
                "Run it yourself and commit what it changes, or make it only check.",
            )

    async def _require_pass(self, command: list[str], cwd: Path) -> None:
        name = name_of(command)
        try:
            ran = await self._run(command, cwd, {**self.env, "CI": "true"})
        except OSError as error:
            hint = f"Install {command[0]}, or set gate.command."
            raise Refused("gate_missing", f"Cannot run `{name}`: {error.strerror}.", hint) from None
        if ran.ok:
            return
        message = describe_failure(f"The gate `{name}`", ran, self.sandbox)
        if ran.code == _NOT_FOUND:
            message += f"\n{missing_programs.advice_for_gate(ran.output)}"
        raise Refused("gate_failed", message, "Fix that, and try again.")

    async def _run(
        self, command: list[str], cwd: Path, env: Mapping[str, str]
    ) -> children.CommandResult:
        if self.sandbox:
            command, env = self.sandbox.confine(command, env)
        ran = await children.run(
            command,
            cwd=cwd,
            env=env,
            timeout=self.timeout,
            limit=MOST_OUTPUT,
            tail=TAIL_BYTES,
            on_output=self.transcript.write,
            lock=self.place.lock,
            umask=self.place.umask,
            ends_descendants=True,  # a server that it left would answer the next gate
        )
        return replace(ran, stdout=await self.transcript.end_command())


async def _changed_files(place: Git, watched: Git) -> dict[str, str]:
    """The digest of each tracked file that differs from the index, in submodules too."""
    if not (names := await watched.unstaged()):
        return {}
    for folder in await submodules.checked_out_in(place):
        inside = await place.at(folder).unstaged()
        names += (str((folder / name).relative_to(place.folder)) for name in inside)
    return await trio.to_thread.run_sync(files.digests, place.folder, names)
