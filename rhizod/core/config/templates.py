"""The files that `config init` writes. Every setting in them is commented out."""

import json
from pathlib import Path

from rhizod.core.config.declarations import TEAM
from rhizod.core.config.settings import DAEMON, KEYS

_TEST_COMMANDS = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "uv.lock": "uv run pytest",
    "poetry.lock": "poetry run pytest",
    "pyproject.toml": "python -m pytest",
    "pytest.ini": "python -m pytest",
    "setup.py": "python -m pytest",
    "pnpm-lock.yaml": "pnpm test",
    "yarn.lock": "yarn test",
    "package.json": "npm test",
    "gradlew": "./gradlew test",
    "pom.xml": "mvn test",
    "mix.exs": "mix test",
    "Gemfile": "bundle exec rake test",
}
"""Test commands, by a file that reveals the kind of project. The first match wins."""
_HEADING = "# Rhizo. `rhizoctl config show` tells what is in force, and why.\n"
_FOR_A_TEAM = """
# To have agents take tasks to a branch, uncomment these, and run `rhizoctl config trust`.

# The check that a change must pass. It runs outside any agent's sandbox.
# gate.command = {gate}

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


def for_repository(folder: Path, branch: str | None) -> str:
    """Return a starter config for this repository. Reads the disk, so call it in a thread."""
    found = (command for file, command in _TEST_COMMANDS.items() if (folder / file).exists())
    gate, branch = json.dumps(next(found, "make test")), json.dumps(branch or "main")
    return _HEADING + _FOR_A_TEAM.format(gate=gate, branch=branch) + _settings(TEAM, DAEMON)


def _settings(*left_out: object) -> str:
    """List settings with their defaults, except those that have one of the marks `left_out`."""
    examples, lines = {"redis_url": "redis://127.0.0.1:6379", "project": "my-project"}, []
    for key, field in KEYS.items():
        value = examples.get(key, field.default)
        if isinstance(value, (str, int)) and not any(m in field.metadata for m in left_out):
            lines += ["", f"# {field.description}", f"# {key} = {json.dumps(value)}"]
    lines += ["", "# Chosen with --profile staging.", "# [profiles.staging]", '# prefix = "stg:"']
    return "\n".join(lines) + "\n"
