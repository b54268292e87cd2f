"""Tells a session's own commands from programs that merely inherited the session's variables.

A tmux server, an editor or another harness that an agent starts passes those variables on to
everything that it runs, for as long as it lives.
"""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from rhizod.core.agents import ancestry
from rhizod.core.agents.bindings import Bindings
from rhizod.core.agents.caller import OWNER_VARIABLES, SESSION_VARIABLES, Hello
from rhizod.core.agents.process import Process
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions.live import Sessions


@dataclass
class SessionClaim:
    """The sessions and processes of one harness that a caller's variables claim it belongs to."""

    variables: set[str] = field(default_factory=set)
    sessions: set[str] = field(default_factory=set)
    processes: set[Process] = field(default_factory=set)


def without_inherited(daemon: Daemon, hello: Hello, pid: int) -> Hello:
    """Return `hello` without the variables of sessions that the process `pid` is not part of."""
    if not (claims := _claims(daemon, hello.env)):
        return hello
    own = _owners_by_ancestry(daemon, claims, pid)
    # An orphan, or a program in a container: believe it unless its terminal differs.
    if own is None:
        own = {kind for kind in claims if not _has_other_terminal(hello, claims[kind])}
    if not (disproved := [claim for kind, claim in claims.items() if kind not in own]):
        return hello
    inherited = {variable for claim in disproved for variable in claim.variables}
    bindings = daemon.service(Bindings).sessions
    names = {bindings[key].name for claim in disproved for key in claim.sessions if key in bindings}
    if not own and hello.env.get("RHIZO_AGENT_NAME", "").lower() in names:
        inherited.add("RHIZO_AGENT_NAME")
    env = {name: value for name, value in hello.env.items() if name not in inherited}
    return hello.model_copy(update={"env": env})


def _claims(daemon: Daemon, env: dict[str, str]) -> dict[str, SessionClaim]:
    records = daemon.service(Sessions).records
    keys = {name: f"{kind}:{env[name]}" for name, kind in SESSION_VARIABLES.items() if name in env}
    if env.get("RHIZO_SESSION_ID") in records:  # any other value was set by hand
        keys["RHIZO_SESSION_ID"] = env["RHIZO_SESSION_ID"]
    claims: dict[str, SessionClaim] = defaultdict(SessionClaim)
    for variable, key in keys.items():
        claim = claims[key.partition(":")[0]]
        claim.variables.add(variable)
        claim.sessions.add(key)
        claim.processes.update(records[key].processes if key in records else [])
    for variable, kind in OWNER_VARIABLES.items():
        if (text := env.get(variable, "").strip()).isdecimal() and len(text) <= 9:
            claims[kind].variables.add(variable)
            claims[kind].processes.update(filter(None, [Process.find(int(text))]))
    return claims


def _owners_by_ancestry(
    daemon: Daemon, claims: dict[str, SessionClaim], pid: int
) -> set[str] | None:
    """Return the claimed harnesses that own `pid`, judged by its nearest harness ancestor.

    Returns None if no ancestor settles the matter.
    """
    for process in ancestry.iter_lineage(pid):
        if own := {kind for kind, claim in claims.items() if process in claim.processes}:
            return own
        if not (kind := ancestry.harness_running_as(process)):
            continue
        # A harness with no pid variable may run commands in another process, as OpenCode 2 does.
        if kind in claims and kind not in OWNER_VARIABLES.values():
            return {kind}
        if any(process in each.processes for each in daemon.service(Sessions).records.values()):
            return {kind} & claims.keys()
    return None


def _has_other_terminal(hello: Hello, claim: SessionClaim) -> bool:
    for process in claim.processes:
        with suppress(OSError):
            if os.getsid(process.pid) == hello.terminal:
                return False
    return hello.terminal is not None
