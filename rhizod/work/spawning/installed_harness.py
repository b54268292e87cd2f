"""Whether a harness can be started from an environment, and which conversation it would resume."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from rhizod.base import disk
from rhizod.base.edits import check
from rhizod.base.edits.install_site import InstallSite
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.core.agents.checkout import Checkout
from rhizod.core.agents.roster import Agent
from rhizod.core.config.team import Engine
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.activity import session_lookup
from rhizod.harness.activity.catalog import Catalog, folder_of
from rhizod.harness.sessions import interface
from rhizod.harness.sessions.interface import HARNESSES, Harness
from rhizod.harness.sessions.launch import Starter


@dataclass(frozen=True)
class InstalledHarness:
    """A harness that is installed, and set up, for an environment."""

    engine: Engine
    harness: Harness
    starter: Starter
    program: str
    env: Mapping[str, str]

    @classmethod
    async def find(
        cls, daemon: Daemon, engine: Engine, env: Mapping[str, str], folder: Path
    ) -> "InstalledHarness":
        """Find the engine's harness on PATH. Raise if it is missing, or lacks Rhizo's hooks."""
        harness = interface.named(engine.harness)
        if not (starter := harness.starter):
            hint = f"These can: {', '.join(sorted(n for n, h in HARNESSES.items() if h.starter))}."
            raise Invalid("cannot_spawn", f"{harness.title} cannot be spawned.", hint)
        if engine.mode and engine.mode not in starter.modes:
            hint = f"It has: {', '.join(starter.modes)}." if starter.modes else "Leave it out."
            raise Invalid("unknown_mode", f"{harness.title} has no mode {engine.mode!r}.", hint)
        home = daemon.home
        site = InstallSite(
            Path(env.get("HOME", "/")), env, rhizo_home=home.root, socket=home.socket
        )

        def probe() -> tuple[str | None, bool]:
            checkout = Checkout.around(folder)
            local = replace(site, project=checkout.repository.worktree if checkout else folder)
            found = (f for each in (site, local) for f in check.check(harness.hooks(each)))
            program = shutil.which(starter.program, path=env.get("PATH", ""))
            return program, any(each.state != "absent" for each in found)

        program, is_set_up = await disk.read(folder, probe)
        if not program:
            hint = f"Install {harness.title}, or spawn from a shell that finds it."
            raise Refused("harness_missing", f"`{starter.program}` is not on PATH.", hint)
        if not is_set_up:
            hint = f"Run `rhizoctl setup --agents {harness.name}`."
            raise Refused("not_set_up", f"{harness.title} does not have Rhizo's hooks.", hint)
        if harness.transcripts and (root := folder_of(harness.name, site)):
            daemon.service(Catalog).learn(harness.name, root)
        return cls(engine, harness, starter, program, env)

    async def conversation_of(self, daemon: Daemon, agent: Agent) -> str | None:
        """Return the id of the agent's last session, if this harness can resume it."""
        if not self.starter.resumes:
            return None
        own = (
            k for k in session_lookup.by_name(daemon, agent.name) if k.project == agent.project.name
        )
        for known in islice(own, 5):  # the latest sessions may have no transcript
            if await daemon.service(Catalog).find(known.key):
                return await self.resumable(daemon, known.key)
        return None

    async def resumable(self, daemon: Daemon, session_key: str) -> str | None:
        """Return a session's id, if this harness can resume that session."""
        kind, _, session_id = session_key.partition(":")
        is_own = self.starter.resumes and kind == self.harness.name
        return session_id if is_own and await daemon.service(Catalog).find(session_key) else None
