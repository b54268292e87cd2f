"""The shell commands that a target of a Makefile or a justfile runs.

Only plain files are understood. Whatever could change a target's meaning raises
`UnsupportedSyntax`.
"""

import re
from dataclasses import dataclass, field

from rhizod.app.init._toolchains.project import Project
from rhizod.app.init._toolchains.shell import LONGEST_SCRIPT, UnsupportedSyntax

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
JUSTFILES = ("justfile", "Justfile", ".justfile")
MOST_TARGETS = 100

_ASSIGNMENT = re.compile(r"(?:(?:export|override) +)?([\w.-]+)\s*([:?+!]{0,2})=\s*+(.*)")
_MAKE_RULE = re.compile(r"([^:=#\t][^:=#]*)::?([^;#]*)(?:;(.*)|#.*)?")
_JUST_RULE = re.compile(r"@?([\w-]+)((?: [^:]*)?):(?!=)([^#]*)(?:#.*)?")
_MAKE_VARIABLE = re.compile(r"\$(?:(\$)|\(([\w.-]+)\)|\{([\w.-]+)\}|.?)")
_CHANGES_THE_SHELL = (".ONESHELL", ".POSIX", ".SHELLFLAGS", ".RECIPEPREFIX", ".DEFAULT")


@dataclass
class Rule:
    prerequisites: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Step:
    """One line of a recipe, which gets a shell of its own."""

    script: str
    excuse: str = ""
    """Why its failure is ignored, if it is."""


class Makefile:
    """A project's Makefile, with the committed files that it includes."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.name = project.first(*MAKEFILES) or ""
        self.rules: dict[str, Rule] = {}
        self._variables: dict[str, str | None] = {"MAKE": "make", "CURDIR": "."}
        """None stands for a value that only make can work out."""
        self._is_plain, self._included = True, {self.name}
        self._read(self.name)

    def steps(self, target: str) -> list[Step]:
        """Return what `make TARGET` runs in a fresh clone."""
        shell = self._variables.get("SHELL", "sh") or ""
        has_odd_shell = not re.fullmatch(r"(\S*/|\S*/env )?(ba)?sh", shell)
        is_special = any(n in self.rules or n in self._variables for n in _CHANGES_THE_SHELL)
        if has_odd_shell or is_special or not self._is_plain:
            raise UnsupportedSyntax
        return self._steps(target, set())

    def _read(self, name: str) -> None:
        current: list[Rule] = []
        conditions = 0
        for line in re.sub(r"\\\n[ \t]*", " ", self._project.text(name)).splitlines():
            first, *rest = line.partition("#")[0].split() or [""]
            if line.startswith("\t") and current:
                self._is_plain &= not conditions or not line.strip()
                for rule in current:
                    rule.lines.append(line)
            elif first in ("ifeq", "ifneq", "ifdef", "ifndef", "endif"):
                conditions += -1 if first == "endif" else 1
            elif first in ("include", "-include", "sinclude"):
                self._include(rest, is_optional=first != "include")
            elif found := _ASSIGNMENT.fullmatch(line.partition("#")[0].strip()):
                self._assign(found[1], found[2], None if conditions else found[3])
                current = []
            elif first.startswith(("$(eval", "$(foreach", "$(call", "$(error")):
                self._is_plain = False
            elif found := _MAKE_RULE.fullmatch(line):
                current = [self.rules.setdefault(each, Rule()) for each in found[1].split()[:1000]]
                for rule in current:
                    rule.prerequisites += found[2].replace("|", " ").split()[:1000]
                    rule.lines += [found[3]] if found[3] else []

    def _include(self, names: list[str], *, is_optional: bool) -> None:
        for name in names:
            if self._project.has(name) and name not in self._included and len(self._included) < 20:
                self._included.add(name)
                self._read(name)
            elif self._project.has(name) or not is_optional or re.search(r"[$*]", name):
                self._is_plain = False

    def _assign(self, name: str, operator: str, value: str | None) -> None:
        is_set = name in self._variables
        if operator == "+" and is_set:
            old = self._variables[name]
            value = None if old is None or value is None else f"{old} {value}"[:LONGEST_SCRIPT]
        elif operator == "!" or (is_set and operator != "?"):
            value = None  # which value a line sees depends on the order of expansion
        if not (operator == "?" and is_set):
            self._variables[name] = value

    def _expanded(self, text: str) -> str:
        for _ in range(10):
            expanded = _MAKE_VARIABLE.sub(self._value, text)
            if expanded == text:
                return text.replace("$$", "$")
            if len(text := expanded) > LONGEST_SCRIPT or text.count("$") > 200:
                break
        raise UnsupportedSyntax

    def _value(self, reference: re.Match[str]) -> str:
        if reference[1]:
            return reference[0]
        name = reference[2] or reference[3]
        # An unset variable is empty, unless make or the environment defines it.
        is_for_arguments = re.search(r"ARGS|OPTS|OPTIONS|FLAGS", name or "")
        value = self._variables.get(name, "" if is_for_arguments else None)
        if value is None:
            raise UnsupportedSyntax
        return value

    def _listed_by(self, special: str) -> list[str]:
        return self.rules.get(special, Rule()).prerequisites

    def _steps(self, target: str, seen: set[str]) -> list[Step]:
        if target in seen:
            return []
        seen.add(target)
        is_phony = target in self._listed_by(".PHONY")
        exists = self._project.has(target) or self._project.has_folder(target)
        rule = self.rules.get(target)
        if len(seen) > MOST_TARGETS or not (rule or exists):
            raise UnsupportedSyntax
        if not (is_phony or (rule and rule.lines)) and self._may_have_implicit_rule(target):
            raise UnsupportedSyntax
        if not rule:
            return []
        if exists and not is_phony and not rule.prerequisites:
            excuse = f"make finds {target} up to date, since it exists and is not .PHONY"
            return [Step("", excuse)]
        needed = self._expanded(" ".join(rule.prerequisites)).split()
        steps = [step for each in needed for step in self._steps(each, seen)]
        ignored = self._listed_by(".IGNORE")
        is_ignored = ".IGNORE" in self.rules and (not ignored or target in ignored)
        excuse = f"{self.name} has .IGNORE" if is_ignored else ""
        return steps + [_step(self._expanded(line), self.name, excuse) for line in rule.lines]

    def _may_have_implicit_rule(self, target: str) -> bool:
        stem = target.rpartition(".")[0] or target
        sources = {name for name in self._project.files if name.rpartition(".")[0] == stem}
        sources.discard(target)
        return bool(sources) or any("%" in name for name in self.rules)


class Justfile:
    """A project's justfile."""

    def __init__(self, project: Project) -> None:
        self.name = project.first(*JUSTFILES) or ""
        self.rules: dict[str, Rule] = {}
        """The recipes that need no argument."""
        self._optional: dict[str, list[str]] = {}
        """Each recipe's parameters that are empty unless they are given."""
        text = re.sub(r"\\\n[ \t]*", " ", project.text(self.name))
        self._is_plain = not re.search(r"^(set (shell|working)|\[(script|working))", text, re.M)
        current = None
        for line in filter(str.strip, text.splitlines()):
            if line[0] in " \t":
                if current:
                    current.lines.append(line)
                continue
            current, found = None, _JUST_RULE.fullmatch(line)
            if found and all(each[0] == "*" or "=" in each for each in found[2].split()):
                current = self.rules[found[1]] = Rule(found[3].replace("&&", " ").split())
                empty = (re.fullmatch(r"""\*(\w+)|\*?(\w+)=(''|"")""", p) for p in found[2].split())
                self._optional[found[1]] = [each[1] or each[2] for each in empty if each]

    def steps(self, target: str) -> list[Step]:
        """Return what `just TARGET` runs."""
        return self._steps(target, set())

    def _steps(self, target: str, seen: set[str]) -> list[Step]:
        if target in seen:
            return []
        seen.add(target)
        if not self._is_plain or target not in self.rules or len(seen) > MOST_TARGETS:
            raise UnsupportedSyntax
        rule = self.rules[target]
        steps = [step for each in rule.prerequisites for step in self._steps(each, seen)]
        for line in rule.lines:
            optional = self._optional[target]
            for use in re.finditer(r"\{\{ *([\w-]+) *\}\}", line):
                line = line.replace(use[0], "") if use[1] in optional else line
            if "{{" in line or line.lstrip().startswith("#!"):
                raise UnsupportedSyntax
            steps.append(_step(line, self.name, ""))
        return steps


def _step(line: str, file: str, excuse: str) -> Step:
    script = line.lstrip("@+- \t")
    if "-" in line.removesuffix(script):
        excuse = f"a `-` in {file} ignores the failure of `{script}`"
    return Step(script, excuse)
