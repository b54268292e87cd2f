"""`land log`: reading the full output of a run of the gate."""

import codecs
from pathlib import Path

import trio
from pydantic import Field

from rhizod.base.children import MIB
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import Caller
from rhizod.work.landing.records import LandingId, Landings
from rhizod.work.landing.runs import RUNS_KEPT, GateRun, GateRuns, StoredRun
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore


class ReadOutputParams(Params):
    id: LandingId | None = Field(
        None, description="A run, or a landing for its last run. Unset means the repository's last."
    )
    offset: int = Field(0, ge=0, description="Bytes to skip.")
    length: int = Field(MIB, ge=4, le=MIB, description="The most bytes to return.")


class GateOutput(Model):
    run: GateRun
    text: str = Field(description="What setup and the gate printed. It is not escaped.")
    next_offset: int | None = Field(description="Where to read on, if there is more.")
    total: int = Field(description="Bytes in all of it, so far.")


@method("land.log")
async def read_output(caller: Caller, params: ReadOutputParams) -> GateOutput:
    """The output of a run of setup and the gate, with the secrets of included files masked."""
    caller.ignore_untrusted_settings()
    run = await _find_run(caller, params.id and params.id.lower())
    file = caller.daemon.service(GateRuns).output_file(run)
    data, total = await trio.to_thread.run_sync(_read, file, params.offset, params.length)
    is_last = params.offset + len(data) >= total
    # A character that the page's end would split is left for the next page.
    text, used = codecs.utf_8_decode(data, "replace", is_last)
    next_offset = None if is_last else params.offset + used
    return GateOutput(run=run.shown(), text=text, next_offset=next_offset, total=total)


async def _find_run(caller: Caller, wanted: str | None) -> StoredRun:
    daemon = caller.daemon
    runs = daemon.service(GateRuns)
    if not wanted:
        await caller.read_folder()
        team = daemon.service(TrustedSettingsStore).require(caller.repository)
        found, message = runs.in_repository(team.repository), "The gate has not run here."
    elif wanted.startswith("run_"):
        found, message = list(filter(None, [runs.get(wanted)])), f"There is no run '{wanted}'."
    else:
        found = runs.of_landing(daemon.service(Landings).find(wanted))
        message = f"The gate has not run on {wanted}."
    if not found:
        hint = f"`rhizoctl land list --json` shows the runs. At most the last {RUNS_KEPT} are kept."
        raise Refused("unknown_run", message, hint)
    return found[-1]


def _read(file: Path, offset: int, length: int) -> tuple[bytes, int]:
    """Return part of a file, and its size. A run that has printed nothing has no file."""
    if not file.exists():
        return b"", 0
    with file.open("rb") as opened:
        total = file.stat().st_size
        opened.seek(min(offset, total))
        return opened.read(length), total
