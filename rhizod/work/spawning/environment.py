"""The environment of a spawned agent: its caller's, without any session's identity."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from rhizod.core.agents.caller import OWNER_VARIABLES, SESSION_VARIABLES, Caller
from rhizod.core.agents.environment import environment_of
from rhizod.core.config.settings import KEYS, SYNONYMS, variables_of
from rhizod.harness.sessions.interface import HARNESSES

MARK = "RHIZO_SPAWNED"
"""The variable that shows that a window's launcher has received its environment."""
_NOT_INHERITED = (
    *("RHIZO_AGENT_NAME", "RHIZO_SESSION_ID", "RHIZO_OWNER_PID", "RHIZO_OFF"),
    *("RHIZO_FENCING_TOKEN", "RHIZO_TASK_ID", "RHIZO_SLOT", "RHIZO_PORT"),
    # These describe the caller's terminal and repository, and would mislead in another.
    *("TERM", "TERM_PROGRAM*", "TMUX", "TMUX_PANE", "STY", "COLUMNS", "LINES", "OLDPWD"),
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"),
)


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
