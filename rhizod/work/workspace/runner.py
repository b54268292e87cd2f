"""The one way to run the gate, and `worktree.setup`."""

from collections.abc import Mapping
from dataclasses import replace

import trio

from rhizod.base import children
from rhizod.base.git import Git, listed
from rhizod.base.rpc.errors import Refused
from rhizod.work.workspace import files, submodules
from rhizod.work.workspace.snapshots import with_index_copy
from rhizod.work.workspace.transcript import TAIL_BYTES, Transcript

MOST_OUTPUT = 256 * children.MIB
_NOT_FOUND = 127


def shell(command: str) -> list[str]:
    return ["/bin/sh", "-c", command]


def name_of(command: list[str]) -> str:
    """Return a command as the user wrote it, without the shell around it."""
    return command[-1] if command[1] == "-c" else " ".join(command)


async def run_setup(
    command: str, place: Git, env: Mapping[str, str], timeout: float, transcript: Transcript
) -> None:
    if not (ran := await _run(shell(command), place, env, timeout, transcript)).ok:
        message = f"worktree.setup, `{command}`, {ran.problem}.\n{ran.output}".strip()
        raise Refused("setup_failed", message, "Fix that, and try again.")


async def run_gate(
    command: list[str],
    place: Git,
    env: Mapping[str, str],
    timeout: float,
    transcript: Transcript,
    *,
    in_repository: bool = True,
    is_clean: bool = False,
) -> None:
    """Run the gate in `place`, and raise unless it passes and changes no tracked file.

    `is_clean` says that every tracked file is known to match the index, which saves a scan.
    """
    if not in_repository:
        return await _require_success(command, place, env, timeout, transcript)
    # The files are compared with a copy of the index, since a gate may stage or commit its changes.
    async with with_index_copy(place) as watched:
        before = {} if is_clean else await _changed_files(place, watched)
        await _require_success(command, place, env, timeout, transcript)
        after = await _changed_files(place, watched)
    if changed := {name for name, _ in before.items() ^ after.items()}:
        raise Refused(
            "gate_changed_files",
            f"The gate `{name_of(command)}` changed tracked files: {listed(changed)}.",
            "Run it yourself and commit what it changes, or make it only check.",
        )
    return None


async def _require_success(
    command: list[str], place: Git, env: Mapping[str, str], timeout: float, transcript: Transcript
) -> None:
    name = name_of(command)
    try:
        ran = await _run(command, place, {**env, "CI": "true"}, timeout, transcript)
    except OSError as error:
        hint = f"Install {command[0]}, or set gate.command."
        raise Refused("gate_missing", f"Cannot run `{name}`: {error.strerror}.", hint) from None
    if ran.ok:
        return
    message = f"The gate `{name}` {ran.problem}.\n{ran.output}".strip()
    if ran.code == _NOT_FOUND:
        message += (
            "\nA program was not found. Install it with a line in .rhizo.toml such as "
            '`worktree.setup = "npm ci"`, or run `rhizoctl config trust` in a shell that finds it.'
        )
    raise Refused("gate_failed", message, "Fix that, and try again.")


async def _run(
    command: list[str], place: Git, env: Mapping[str, str], timeout: float, transcript: Transcript
) -> children.CommandResult:
    ran = await children.run(
        command,
        cwd=place.folder,
        env=env,
        timeout=timeout,
        limit=MOST_OUTPUT,
        tail=TAIL_BYTES,
        on_output=transcript.write,
        lock=place.lock,
        umask=place.umask,
        ends_descendants=True,  # a server that it left would answer the next gate
    )
    return replace(ran, stdout=await transcript.end_command())


async def _changed_files(place: Git, watched: Git) -> dict[str, str]:
    """The digest of each tracked file that differs from the index, in submodules too."""
    if not (names := await watched.unstaged()):
        return {}
    for folder in await submodules.checked_out_in(place):
        inside = await place.at(folder).unstaged()
        names += (str((folder / name).relative_to(place.folder)) for name in inside)
    return await trio.to_thread.run_sync(files.digests, place.folder, names)
