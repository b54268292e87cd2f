"""Where an installation happens: the folders and variables of the user who asked for it."""

import shlex
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Site:
    """Edits depend on this alone, never on the daemon's own environment."""

    home: Path
    environment: Mapping[str, str] = field(default_factory=dict)
    project: Path | None = None
    """With `--local`, the worktree whose files are edited in place of the user's."""
    programs: Path = Path(sysconfig.get_path("scripts"))
    rhizo_home: str | None = None
    socket: str = ""

    def folder(self, variable: str, default: str) -> Path:
        """The folder that `variable` names, or else `default` under the user's home."""
        return self.home / (self.environment.get(variable) or default)

    def argv(self, program: str, *arguments: str) -> list[str]:
        """How to run one of our programs, whatever PATH and variables a harness passes on."""
        command = [str(self.programs / program), *arguments]
        if self.rhizo_home:
            return ["/usr/bin/env", f"RHIZO_HOME={self.rhizo_home}", *command]
        return command

    def command(self, program: str, *arguments: str) -> str:
        """The same, quoted for a shell."""
        return shlex.join(self.argv(program, *arguments))

    def mcp_server(self, harness: str) -> dict[str, object]:
        """The `command` and `args` that most harnesses describe an MCP server with."""
        command, *args = self.argv("rhizo-mcp", harness)
        return {"command": command, "args": args}
