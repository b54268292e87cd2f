"""Go modules and workspaces."""

import posixpath
import re
import shlex

from rhizod.app.init._toolchains import finding, suites
from rhizod.app.init._toolchains.calls import Call
from rhizod.app.init._toolchains.finding import Finding
from rhizod.app.init._toolchains.interface import Commands
from rhizod.app.init._toolchains.project import Project


def find(project: Project) -> Finding | None:
    if not (manifest := project.first("go.work", "go.mod")):
        return None
    modules = _used_modules(project) if manifest == "go.work" else ["."]
    has_tests = any(_has_tests(project.at(each)) for each in modules)
    packages = shlex.join("./..." if each == "." else f"./{each}/..." for each in modules)
    problems = finding.missing_programs(project, manifest, "go")
    if not has_tests:
        problems += (finding.no_tests(project, "Go", "main_test.go"),)
    is_vendored = project.has("vendor/modules.txt")
    setup = ["go mod download"]
    if manifest == "go.work":
        setup += finding.remove_new_file(project, "go.work.sum")
    commands = Commands(
        # -count=1 turns off cached results, which miss a change to a program that a test starts.
        gate=f"go test -count=1 {packages}" if has_tests else None,
        setup=None if is_vendored else finding.in_turn(setup),
        setup_inputs=() if is_vendored else (f"{project.pattern('').rstrip('/')}/**/go.*",),
        gate_reason=project.path(manifest),
        setup_reason="" if is_vendored else project.path(manifest),
        problems=problems,
    )
    return Finding(project, commands, has_tests, _can_run)


def _used_modules(project: Project) -> list[str]:
    """Return the committed modules that go.work names in its `use` directives."""
    text = re.sub(r"//.*", "", project.text("go.work"))
    uses = re.findall(r"^[ \t]*use\b[ \t]*(?:\(([^()]*)\)|(.*))", text, re.MULTILINE)
    lines = (line.strip(' \t"') for use in uses for line in "".join(use).splitlines())
    folders = dict.fromkeys(posixpath.normpath(line) for line in lines if line)
    return [each for each in folders if project.has(f"{each}/go.mod")][:100]


def _has_tests(module: Project) -> bool:
    """Whether a module has tests of its own. `./...` does not enter a module inside it."""
    nested = tuple(name.removesuffix("go.mod") for name in module.matching(r".+/go\.mod"))
    return any(not name.startswith(nested) for name in suites.go(module))


def _can_run(call: Call) -> bool:
    return call.words[:2] in (("go", "test"), ("go", "vet"), ("go", "build"))
