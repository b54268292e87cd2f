"""Advice for a gate or a setup command that exits with 127, the shell's "command not found"."""

import re

_NAME = r"['\u2018\"]?([\w./+@-]{1,200}?)['\u2019\"]?"
_COMPLAINT = re.compile(
    rf": command not found: {_NAME}$"  # zsh
    rf"|: {_NAME}: (?:command not found|not found|No such file or directory)$",  # sh, bash, env
    re.MULTILINE,
)
_TRUST = "run `rhizoctl config trust` in a shell that finds it, since Rhizo keeps that shell's PATH"


def name_in(output: str) -> str | None:
    """Return the last program that a shell or `env` says it could not find."""
    names = [zsh or other for zsh, other in _COMPLAINT.findall(output.replace("\r\n", "\n"))]
    return names[-1] if names else None


def advice_for_gate(output: str) -> str:
    name = name_in(output)
    if name and "/" in name:
        return (
            f"`{name}` does not exist where the gate runs. A new worktree has only committed "
            "files, so commit it, or have `worktree.setup` in .rhizo.toml create it."
        )
    return (
        f"{_subject(name)} is not on the gate's PATH. If the project installs it, set "
        "`worktree.setup` in .rhizo.toml to the install command, and call the program through the "
        f"project's tool, such as `uv run` or `npx`. Otherwise install it, and {_TRUST}."
    )


def advice_for_setup(output: str) -> str:
    name = name_in(output)
    if name and "/" in name:
        return (
            f"`{name}` does not exist where setup runs. A new worktree has only committed files, "
            "so commit it, or list it in .worktreeinclude."
        )
    return f"{_subject(name)} is not on setup's PATH. Install it, and {_TRUST}."


def _subject(name: str | None) -> str:
    return f"`{name}`" if name else "A program that it runs"
