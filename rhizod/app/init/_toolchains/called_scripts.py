"""The scripts behind a call: those of package.json, a Makefile, a justfile or a shell script."""

import re
import shlex
from dataclasses import dataclass

from rhizod.app.init._toolchains import node_workspaces
from rhizod.app.init._toolchains.calls import Call
from rhizod.app.init._toolchains.project import Project, Unreadable, string
from rhizod.app.init._toolchains.recipes import Justfile, Makefile, Step
from rhizod.app.init._toolchains.shell import UnsupportedSyntax

PACKAGE_MANAGERS = ("npm", "pnpm", "yarn")

_SHELLS = ("sh", "bash", "dash")
_SHEBANG = re.compile(r"#! ?\S*/(?:env +)?(?:ba|da)?sh(?: +(-[a-z]+))? *")
_IN_EVERY_WORKSPACE = ("--workspaces", "-ws", "-r", "--recursive")
_YARN_WORKSPACES = (["workspaces", "run"], ["workspaces", "foreach", "--all", "run"])


@dataclass(frozen=True)
class Script:
    step: Step
    project: Project
    """The folder that it runs in."""


def scripts_behind(call: Call) -> list[Script] | None:
    """Return the scripts that a call runs in turn until one fails, or None for any other call."""
    try:
        if call.program in PACKAGE_MANAGERS:
            return _of_package_manager(call)
        if call.program in ("run-s", "run-p", "npm-run-all"):
            return _of_script_list(call)
        if call.program in ("make", "just"):
            return _of_targets(call)
    except (UnsupportedSyntax, Unreadable):
        return None
    return _of_shell(call)


def _of_package_manager(call: Call) -> list[Script] | None:
    words = [each for each in call.words[1:] if each not in ("-s", "--silent")]
    own, extra = words, []
    if "--" in words:
        own, extra = words[: words.index("--")], words[words.index("--") + 1 :]
    everywhere = any(each in _IN_EVERY_WORKSPACE for each in own)
    is_optional = "--if-present" in own or (everywhere and call.program == "pnpm")
    own = [each for each in own if each not in (*_IN_EVERY_WORKSPACE, "--if-present")]
    for prefix in _YARN_WORKSPACES:
        if own[: len(prefix)] == prefix:
            own, everywhere, is_optional = own[len(prefix) - 1 :], True, "foreach" in prefix
    if own[:1] in (["run"], ["run-script"]):
        own = own[1:]
    elif own == ["t"]:
        own = ["test"]
    elif own[:1] != ["test"] and (call.program == "npm" or own[:1] in (["install"], ["audit"])):
        return None
    if len(own) != 1:
        return None
    scripts = []
    for package in node_workspaces.members(call.project) if everywhere else [call.project]:
        found = _package_scripts(package, own[0], extra)
        if not found and not is_optional:
            return None
        scripts += found
    return scripts or [Script(Step("", f"no package.json has a {own[0]} script"), call.project)]


def _package_scripts(package: Project, name: str, arguments: list[str]) -> list[Script]:
    manifest = package.json("package.json")
    before, main, after = (string(manifest, "scripts", f"{w}{name}") for w in ("pre", "", "post"))
    texts = (before, f"{main} {shlex.join(arguments)}", after) if main else ()
    return [Script(Step(text), package) for text in texts if text]


def _of_script_list(call: Call) -> list[Script] | None:
    found = [_package_scripts(call.project, name, []) for name in call.words[1:]]
    return [script for each in found for script in each] if found and all(found) else None


def _of_targets(call: Call) -> list[Script] | None:
    words = [each for each in call.words[1:] if each not in ("-s", "--no-print-directory")]
    project = call.project
    if call.program == "make" and words[:1] == ["-C"] and len(words) > 2:
        project, words = project.at(words[1]), words[2:]
    file = Makefile(project) if call.program == "make" else Justfile(project)
    if not words or not all(each in file.rules for each in words):
        return None
    return [Script(step, project) for target in words for step in file.steps(target)]


def _of_shell(call: Call) -> list[Script] | None:
    project, words = call.project, call.words
    if call.program in _SHELLS and len(words) > 1:
        options = words[1] if re.fullmatch(r"-[euxc]+", words[1]) else ""
        if not (rest := words[2 if options else 1 :]):
            return None
        if "c" not in options and not project.has(rest[0]):
            return None
        text = rest[0] if "c" in options else project.text(rest[0])
    elif "/" in call.program and project.has(call.program):
        text = project.text(call.program)
        if not (shebang := _SHEBANG.fullmatch(text.partition("\n")[0])):
            return None
        options = shebang[1] or ""
    else:
        return None
    letters = options.strip("-").replace("c", "")
    return [Script(Step(f"set -{letters}\n{text}" if letters else text), project)]
