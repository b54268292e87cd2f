"""Where an installation happens: the folders and variables of the user who asked for it."""

import shlex
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

IF_INSTALLED = ("/bin/sh", "-c", '[ -x "$0" ] && exec "$0" "$@"; cat >/dev/null; echo {}')
"""A command prefix that runs the program after it, or prints `{}` if that program is missing.

Settings are often synced to machines without Rhizo.
"""


@dataclass(frozen=True)
class InstallSite:
    """The inputs of one installation. Edits depend only on these, not on the daemon's variables."""

    home: Path
    environment: Mapping[str, str] = field(default_factory=dict)
    project: Path | None = None
    """With `--local`, the worktree whose files are edited in place of the user's."""
    programs: Path = Path(sysconfig.get_path("scripts"))
    rhizo_home: str | None = None
    socket: str = ""
    lists_all_tools: bool = False

    def folder(self, variable: str, default: str) -> Path:
        """The folder that `variable` names, or else `default` under the user's home."""
        return self.home / (self.environment.get(variable) or default)

    def argv(self, program: str, *arguments: str) -> list[str]:
        """How to run one of our programs, whatever PATH and variables a harness passes on."""
        return [*self._variables, str(self.programs / program), *arguments]

    def command(self, program: str, *arguments: str) -> str:
        """Return a hook's command line, which is a no-op on a machine that lacks the program."""
        program = str(self.programs / program)
        return shlex.join([*self._variables, *IF_INSTALLED, program, *arguments])

    def mcp_argv(self, harness: str) -> list[str]:
        return self.argv("rhizo-mcp", harness, *([] if self.lists_all_tools else ["--core"]))

    def mcp_server(self, harness: str) -> dict[str, object]:
        """The `command` and `args` that most harnesses describe an MCP server with."""
        command, *args = self.mcp_argv(harness)
        return {"command": command, "args": args}

    @property
    def _variables(self) -> list[str]:
        return ["/usr/bin/env", f"RHIZO_HOME={self.rhizo_home}"] if self.rhizo_home else []
