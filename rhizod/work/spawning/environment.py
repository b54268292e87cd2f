"""The environment of a spawned agent: its caller's, without any session's identity."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from rhizod.core.agents.caller import OWNER_VARIABLES, SESSION_VARIABLES, Caller
from rhizod.core.agents.environment import environment_of, environment_of_process
from rhizod.core.config.settings import KEYS, SYNONYMS, variables_of
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions.interface import HARNESSES
from rhizod.work.spawning.records import Spawns, Window

MARK = "RHIZO_SPAWNED"
"""The variable that shows that a window's launcher has received its environment."""
_NOT_INHERITED = (
    *("RHIZO_AGENT_NAME", "RHIZO_SESSION_ID", "RHIZO_OWNER_PID", "RHIZO_OFF"),
    *("RHIZO_FENCING_TOKEN", "RHIZO_TASK_ID", "RHIZO_SLOT", "RHIZO_PORT", "RHIZO_PREAPPROVED"),
    # These describe the caller's terminal and repository, and would mislead in another.
    *("TERM", "TERM_PROGRAM*", "TMUX", "TMUX_PANE", "STY", "COLUMNS", "LINES", "OLDPWD"),
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"),
)


class Environments:
    """The environment in which each window's harness was started. It has keys, and is never stored.

    The daemon's memory and the window's launcher each have it, so it is lost only if both end.
    """

    def __init__(self, daemon: Daemon) -> None:
        self._spawns = daemon.service(Spawns)
        self.by_window: dict[str, Mapping[str, str]] = {}

    async def of(self, window: Window | None) -> Mapping[str, str] | None:
        if window and window.id not in self.by_window and window.launcher.is_alive:
            env = await environment_of_process(window.launcher.pid)
            if MARK in env:
                self.by_window.setdefault(window.id, without_identity(env))
        return self.by_window.get(window.id) if window else None

    def forget_unused(self) -> None:
        records = [r for each in self._spawns.table.values() for r in (each, each.earlier) if r]
        for window_id in self.by_window.keys() - {
            each.window.id for each in records if each.window
        }:
            del self.by_window[window_id]


async def for_agent_of(caller: Caller) -> dict[str, str]:
    """Return the environment for an agent that `caller` spawns.

    Settings that the caller gave as flags become variables, so that the agent joins the same bus.
    """
    env = await environment_of(caller)
    for name, value in caller.cascade.flags.items():
        key = SYNONYMS.get(name, name)
        is_path = key in ("config", "secret_file") and caller.cwd
        variable = variables_of(key)[0] if key in KEYS else f"RHIZO_{key.upper()}"
        env[variable] = str(caller.cwd / str(value) if is_path and caller.cwd else value)
    if root := caller.daemon.home.root:
        env["RHIZO_HOME"] = root
    return without_identity(env) | {MARK: "1"}


def without_identity(env: Mapping[str, str]) -> dict[str, str]:
    """Return `env` without the variables that identify a session, terminal or repository."""
    patterns = [*_NOT_INHERITED, *SESSION_VARIABLES, *OWNER_VARIABLES]
    patterns += [pattern for harness in HARNESSES.values() for pattern in harness.own_variables]
    return {k: v for k, v in env.items() if not any(fnmatchcase(k, each) for each in patterns)}
