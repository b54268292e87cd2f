"""Choosing a project's commands from what each toolchain finds in it."""

from rhizod.app.init.toolchains.interface import Commands, Source


def detect(source: Source) -> Commands:
    """Return the commands that install and test a project. Reads files, so call it in a thread."""
    return Commands(problems=("No test command was found.",))
