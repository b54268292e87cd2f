"""A call of a program, with the wrappers around it, such as `env` or `uv run`, taken off."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rhizod.app.init._toolchains.project import Project

ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.DOTALL)

_WRAPPERS = (
    *(("env",), ("time",), ("cross-env",), ("npx",), ("c8",), ("nyc",), ("pnpm", "exec")),
    *(("uv", "run"), ("poetry", "run"), ("python", "-m"), ("coverage", "run", "-m")),
)
_QUIET_OPTIONS = ("--frozen", "--locked", "--no-sync", "--no-install", "--")
_TEST_RUNNERS = (
    *(("pytest",), ("py.test",), ("unittest",), ("python", "manage.py", "test")),
    *(("jest",), ("vitest",), ("mocha",), ("ava",), ("tap",), ("tape",), ("node", "--test")),
    *(("cargo", "test"), ("cargo", "nextest"), ("go", "test"), ("gotestsum",)),
)


@dataclass(frozen=True)
class Call:
    """One program that a command runs."""

    words: tuple[str, ...]
    project: Project
    """The folder that it runs in."""
    through: tuple[str, ...] = ()
    """The programs that start it, such as `make` and `uv`, with the outermost first."""

    @classmethod
    def of(cls, words: Sequence[str], project: Project, through: tuple[str, ...]) -> "Call":
        rest = list(words)
        while len(through) < 100:
            while rest and (ASSIGNMENT.fullmatch(rest[0]) or rest[0] in _QUIET_OPTIONS):
                del rest[0]
            rest[:1] = map(_plain_name, rest[:1])
            wrapper = next((each for each in _WRAPPERS if tuple(rest[: len(each)]) == each), ())
            inner = [each for each in rest[len(wrapper) :] if each not in _QUIET_OPTIONS]
            if not wrapper or not inner or inner[0].startswith("-"):
                break
            rest, through = rest[len(wrapper) :], (*through, wrapper[0])
        return cls(tuple(rest), project, through)

    @property
    def program(self) -> str:
        return self.words[0] if self.words else ""

    @property
    def text(self) -> str:
        return " ".join(self.words)

    @property
    def runs_tests(self) -> bool:
        """Whether it is one of the well-known test runners."""
        return any(self.words[: len(each)] == each for each in _TEST_RUNNERS)


def _plain_name(program: str) -> str:
    name = re.sub(r"^((\./)?(\.venv/bin|node_modules/\.bin)|(/usr)?/bin)/", "", program)
    return "python" if name == "python3" else name
