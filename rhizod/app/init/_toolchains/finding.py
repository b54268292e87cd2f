"""What one toolchain finds in one folder, and the pieces of commands that toolchains share."""

import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rhizod.app.init._toolchains import exit_status
from rhizod.app.init._toolchains.calls import Call
from rhizod.app.init._toolchains.interface import Commands
from rhizod.app.init._toolchains.project import Project

GIVE_A_GATE = "give a test command with --gate"

_UNSUITABLE = {
    r"(^| )--watch(All)?(=true)?( |$)|^(nodemon|ptw|pytest-watch|watchexec|(vitest|cargo) watch)\b"
    r"|^(mocha|vitest|ava|tsc) (.* )?-w( |$)|^ng test(?!.*(--watch[= ]false|--no-watch))": (
        "waits for files to change, and never ends"
    ),
    r"^(docker|docker-compose|podman|sudo)( |$)": "cannot run in the sandbox",
    r"^(playwright test|cypress|karma|wdio)( |$)": "needs a browser that setup does not install",
    r"^(aud|(npm|pnpm|yarn)(@.*)? audit)( |$)": "needs the network, which agents do not have",
    r"^(tox|nox)( |$)": "installs packages, which an agent without the network cannot do",
}


@dataclass(frozen=True)
class Finding:
    """A toolchain's commands, which are written to run in the project's folder."""

    project: Project
    commands: Commands
    has_tests: bool = True
    """If not, the finding is dropped when another toolchain has tests."""
    can_run: Callable[[Call], bool] = lambda _: False
    """Whether a call is to one of this toolchain's programs, and works after its setup."""


def missing_programs(project: Project, needed_by: str, *programs: str) -> tuple[str, ...]:
    """Return a problem for each of these programs that is not on PATH."""
    return tuple(
        f"{project.path(needed_by)} needs {name}, which is not on PATH. Install it, or run this "
        "from the shell in which your tests work."
        for name in programs
        if not project.source.has_program(name)
    )


def no_tests(project: Project, language: str, examples: str) -> str:
    place = f" in {project.folder}" if project.folder else ""
    return (
        f"No {language} tests were found{place}. Commit one, such as {examples}, or {GIVE_A_GATE}."
    )


def unusable(origin: str, objection: str) -> str:
    return f"No gate can be made of {origin}: {objection}. Correct it, or {GIVE_A_GATE}."


def objection_to(command: str, project: Project) -> str | None:
    """Say why a command that the project declares is no good as a gate, if it is not."""
    found = exit_status.trace(command, project)
    if not found.can_fail:
        return f"it can never fail, because {found.excuse}"
    if not found.can_pass:
        return "it always fails"
    for call in found.calls:
        for pattern, reason in _UNSUITABLE.items():
            if re.search(pattern, call.text[:1000]):
                return f"`{call.text}` {reason}"
    has_runner = any(call.runs_tests for call in found.calls)
    if has_runner and not exit_status.trace(command, project, lambda c: c.runs_tests).can_fail:
        return "it passes even when its tests fail"
    return None


def hide_from_git(project: Project, *folders: str) -> list[str]:
    """Return commands that make git ignore those of setup's folders that it does not yet.

    Otherwise an agent's `git add --all` would commit them.
    """
    exposed = [each for each in folders if not project.ignores(f"{each}/")]
    return [
        f"mkdir -p {path} && echo '*' > {path}/.gitignore" for path in map(as_argument, exposed)
    ]


def stray_files(project: Project, maker: str, *names: str) -> tuple[str, ...]:
    """Return a problem for each file that a tool needs and writes, but that git does not expect."""
    return tuple(
        f"{project.path(name)} is neither committed nor ignored, so every agent would commit its "
        f"own. Add it to .gitignore, or run `{maker}` and commit it."
        for name in names
        if not project.has(name) and not project.ignores(name)
    )


def remove_new_file(project: Project, name: str) -> list[str]:
    """Return a command that removes a file that setup wrote, unless git ignores or tracks it."""
    return [] if project.has(name) or project.ignores(name) else [f"git clean -fq {name}"]


def inputs(project: Project, names: Iterable[str], *globs: str) -> tuple[str, ...]:
    """Return patterns for files that setup reads, and for the tools' hidden settings files.

    A pattern has to match a committed file. So a file such as .npmrc, which may be added later, is
    covered by one pattern for all the hidden files in the folder. It is `.?*`, since the settings
    refuse a pattern that has only dots and stars.
    """
    folder = project.pattern("").rstrip("/")
    hidden = [f"{folder}/.?*"] if project.matching(r"\..*") else []
    named = [project.pattern(name) for name in names if project.has(name)]
    return tuple(dict.fromkeys([*(f"{folder}/{glob}" for glob in globs), *named, *hidden]))


def as_argument(path: str) -> str:
    """Quote a path for the shell, in a form that no program takes for an option."""
    return shlex.quote(f"./{path}" if path.startswith("-") else path)


def in_turn(commands: Iterable[str | None]) -> str | None:
    return " && ".join(filter(None, commands)) or None
