"""What the user has told Claude Code, for themselves and for a spawned agent's main checkout."""

from dataclasses import dataclass
from pathlib import Path

from rhizod.harness.sessions.launch import Start
from rhizod.harness.sessions.payload import Payload

LOCAL_SETTINGS = ".claude/settings.local.json"


@dataclass(frozen=True)
class Settings:
    """Claude Code's settings. None come from the agent's worktree, which the agent can change."""

    is_trusted: bool
    """The user has trusted the main checkout. Until then its files are left out."""
    user: Payload
    project: tuple[Payload, ...]
    """The main checkout's shared settings, and then its local ones."""
    instructions: str
    """The user's own `CLAUDE.md` and rules, and the main checkout's `CLAUDE.local.md`."""

    @classmethod
    def read(cls, start: Start) -> "Settings":
        """Read the disk, so call it in a thread."""
        folder = start.site.folder("CLAUDE_CONFIG_DIR", ".claude")
        state = state_of(start)
        checkout = (start.checkout or start.folder).resolve()
        is_trusted = state.find("projects", str(checkout), "hasTrustDialogAccepted") is True
        instructions, project = [folder / "CLAUDE.md", *sorted(folder.glob("rules/**/*.md"))], []
        if is_trusted:
            instructions.append(checkout / "CLAUDE.local.md")
            project = [checkout / ".claude/settings.json", checkout / LOCAL_SETTINGS]
        return cls(
            is_trusted,
            Payload.parse(_text(folder / "settings.json")),
            tuple(Payload.parse(_text(each)) for each in project),
            "\n\n".join(filter(None, map(_text, instructions))),
        )

    @property
    def layers(self) -> tuple[Payload, ...]:
        """All of the settings, from the lowest precedence to the highest."""
        return (self.user, *self.project)


def state_of(start: Start) -> Payload:
    """Return Claude Code's record of what its user has answered. Reads the disk."""
    return Payload.parse(_text(start.site.folder("CLAUDE_CONFIG_DIR", "") / ".claude.json"))


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""
