"""Using a project's own `make test`, `just check` or the like as its gate."""

from collections.abc import Sequence
from dataclasses import dataclass

from rhizod.app.init._toolchains import exit_status, finding
from rhizod.app.init._toolchains.finding import Finding
from rhizod.app.init._toolchains.project import Project
from rhizod.app.init._toolchains.recipes import Justfile, Makefile

_NAMES = ("test", "tests", "check")
_HARMLESS = ("mkdir", "test", "[", "cat", "touch")


@dataclass(frozen=True)
class Target:
    program: str
    name: str
    file: str

    @property
    def command(self) -> str:
        return f"{self.program} {self.name}"

    @property
    def reason(self) -> str:
        return f"the {self.name} target in {self.file}"


def declared(project: Project) -> list[Target]:
    """Return the targets whose names say that they run tests, with the likeliest first."""
    files: dict[str, Makefile | Justfile] = {"make": Makefile(project), "just": Justfile(project)}
    return [
        Target(program, name, file.name)
        for name in _NAMES
        for program, file in files.items()
        if name in file.rules
    ]


def can_replace(target: Target, project: Project, findings: Sequence[Finding]) -> bool:
    """Whether a target runs every toolchain's tests, and nothing that their setup does not provide.

    Many targets start tox or Docker, or call a linter that the developer installed by hand.
    """
    if not project.source.has_program(target.program):
        return False
    found = exit_status.trace(target.command, project)
    if not found.is_complete or finding.objection_to(target.command, project):
        return False
    others = (call for call in found.calls if call.program not in _HARMLESS)
    return all(any(each.can_run(call) for each in findings) for call in others) and all(
        any(call.runs_tests and each.can_run(call) for call in found.calls) for each in findings
    )


def runs_known_runner(target: Target, project: Project) -> bool:
    """Whether a target runs a well-known test runner, as opposed to a script of the project's."""
    return any(call.runs_tests for call in exit_status.trace(target.command, project).calls)
