"""Telling, from its text, that a test command can never fail."""

from rhizod.app.init.toolchains.interface import Source


def why_never_fails(command: str, source: Source) -> str | None:
    """Return why a shell command exits with 0 whatever the code does, or None if it can fail."""
    return None
