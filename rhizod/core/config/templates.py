"""The files that `config init` writes. Every setting in them is commented out."""

import json

from rhizod.core.config.declarations import TEAM
from rhizod.core.config.settings import DAEMON, KEYS

_HEADING = "# Rhizo. `rhizoctl config show` tells what is in force, and why.\n"
_FOR_A_TEAM = """
# To have agents take tasks to a branch, run `rhizoctl init`, which finds these for your project.
# Or uncomment and adapt the examples, and run `rhizoctl config trust`.

# The check that a change must pass.
# gate.command = "make test"

# The branch that `rhizoctl land` moves, and whether another agent reviews each change first.
# land.branch = {branch}
# land.review = false

# Makes a worktree ready, as by installing dependencies. It runs before every gate, unless the files
# that it reads are named here and are unchanged.
# worktree.setup = "true"
# worktree.setup_inputs = ["package.json", "package-lock.json"]

# Build caches that may survive from one gate to the next.
# gate.keep = ["target"]

# The agents that `rhizoctl spawn --team` starts.
# team.api = {{ harness = "claude", fallback = "codex" }}
# team.web = {{ harness = "codex", tags = ["frontend"] }}

# Other settings, with their defaults.
"""


def for_user() -> str:
    return _HEADING + _settings(TEAM)


def for_repository(branch: str | None) -> str:
    """Return a starter config for a repository whose main checkout is on `branch`."""
    examples = _FOR_A_TEAM.format(branch=json.dumps(branch or "main"))
    return _HEADING + examples + _settings(TEAM, DAEMON)


def _settings(*left_out: object) -> str:
    """List settings with their defaults, except those that have one of the marks `left_out`."""
    examples, lines = {"redis_url": "redis://127.0.0.1:6379", "project": "my-project"}, []
    for key, field in KEYS.items():
        value = examples.get(key, field.default)
        if isinstance(value, (str, int)) and not any(m in field.metadata for m in left_out):
            lines += ["", f"# {field.description}", f"# {key} = {json.dumps(value)}"]
    lines += ["", "# Chosen with --profile staging.", "# [profiles.staging]", '# prefix = "stg:"']
    return "\n".join(lines) + "\n"
