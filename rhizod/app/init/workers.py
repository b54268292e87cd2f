"""Proposing a team from the harnesses that the person has, and foreseeing their first dialogs."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

import trio

from rhizod.app.diagnosis import consent
from rhizod.app.init.proposal import Proposal
from rhizod.base import sandbox
from rhizod.base.edits.install_site import InstallSite
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model
from rhizod.base.sandbox import Confinement
from rhizod.core.config.team import UNATTENDED, Engine
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions.interface import HARNESSES, named
from rhizod.harness.sessions.launch import Start, Starter
from rhizod.work.workspace.confinement import fetcher_of


class FirstDialogs(Model):
    """What one harness will ask its user before it works for the first time."""

    harness: str
    program: str
    questions: list[str]


async def propose(
    proposal: Proposal, daemon: Daemon, checkout: Path, env: Mapping[str, str]
) -> None:
    """Propose an unattended worker for each harness, or two if there is only one harness."""
    if "team" in proposal.existing:
        return
    able = {n: h for n, h in HARNESSES.items() if h.starter and UNATTENDED in h.starter.modes}
    usable = []
    for name, harness in sorted(able.items()):
        assert harness.starter
        if start := await _trial_start(harness.starter, checkout, env, UNATTENDED):
            try:
                await harness.starter.require_mode(start)
                usable.append(name)
            except Refused as refusal:
                proposal.notes.append(f"{refusal.message} {refusal.hint}")
    if not usable:
        titles = ", ".join(sorted(each.title for each in able.values()))
        proposal.notes.append(
            f"There is no team yet, since no harness that can work unattended is on PATH. Install "
            f"one ({titles}), and run `rhizoctl init` again."
        )
        return
    try:
        await sandbox.wrapper(Confinement((), fetcher=fetcher_of(daemon)), env)
    except Refused as refusal:
        proposal.notes.append(f"There is no team yet. {refusal.message} {refusal.hint}")
        return
    numbers = (1, 2) if len(usable) == 1 else (1,)
    team = {
        f"{name}-{n}": {"harness": name, "mode": UNATTENDED} for name in usable for n in numbers
    }
    proposal.add("team", team, "Each agent works in a sandbox, and asks for no permissions.")


async def first_dialogs(
    engines: Iterable[Engine], checkout: Path, env: Mapping[str, str], site: InstallSite
) -> list[FirstDialogs]:
    """Return what these harnesses will still ask, as far as their own files tell."""
    found = []
    for name, mode in {each.harness: each.mode for each in engines}.items():
        starter = (harness := named(name)).starter
        if not (starter and (start := await _trial_start(starter, checkout, env, mode))):
            continue
        questions = await starter.first_dialogs(start)
        findings = await trio.to_thread.run_sync(consent.check, harness, site)
        if any(each.code == "hooks_untrusted" for each in findings):
            questions.append("trust Rhizo's hooks")
        if questions:
            found.append(
                FirstDialogs(harness=harness.title, program=starter.program, questions=questions)
            )
    return found


async def _trial_start(
    starter: Starter, checkout: Path, env: Mapping[str, str], mode: str | None
) -> Start | None:
    """Return a start to ask a starter about, and never to launch. None if it is not on PATH."""
    path = env.get("PATH", "")
    if not (
        program := await trio.to_thread.run_sync(lambda: shutil.which(starter.program, path=path))
    ):
        return None
    return Start(
        program=program,
        name="",
        folder=checkout,
        checkout=checkout,
        env=env,
        prompt="",
        model=None,
        mode=mode,
        resume=None,
        confinement=None,
        socket=Path(),
    )
