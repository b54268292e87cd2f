"""What there is to install: for each harness, its hooks, MCP entry, skill and guide."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Literal, get_args

from rhizod.base.edits.documents import Document, strings_in
from rhizod.base.edits.install_site import InstallSite
from rhizod.base.edits.kinds import Block, Edit, Entry, File
from rhizod.harness.sessions.interface import HARNESSES, Harness

Kind = Literal["hooks", "mcp", "skill", "guide"]
KINDS: list[Kind] = list(get_args(Kind))

_TEXTS = Path(__file__).with_name("texts")
_ALWAYS_APPLIED = "---\ndescription: Working with other agents\nalwaysApply: true\n---\n\n"


@dataclass(frozen=True)
class Part:
    """One installable component: edits that are made and removed together."""

    owner: str
    """A harness's name, `git` or `project`."""
    kind: Kind
    place: Path
    edits: list[Edit]

    @property
    def key(self) -> str:
        return f"{self.owner} {self.kind} {self.place}"


def found(site: InstallSite) -> list[Harness]:
    """Return the harnesses that are on the user's PATH or have a settings folder."""

    def is_installed(harness: Harness) -> bool:
        path, folder = site.environment.get("PATH", ""), harness.folder(site)
        on_path = any(shutil.which(program, path=path) for program in harness.programs)
        return on_path or bool(folder and folder.is_dir())

    return [harness for _, harness in sorted(HARNESSES.items()) if is_installed(harness)]


def of_harness(harness: Harness, site: InstallSite, kinds: list[Kind]) -> list[Part]:
    """Return a harness's parts of these kinds, leaving out kinds that it does not support."""
    skills, instructions = harness.skills_folder(site), harness.instructions_file(site)
    edits: dict[Kind, list[Edit]] = {
        "hooks": harness.hooks(site),
        "mcp": harness.mcp(replace(site, lists_all_tools=_lists_all_tools(harness, site))),
        "skill": [File(skills / "rhizo" / "SKILL.md", _text("SKILL.md"))] if skills else [],
        "guide": [_guide_in(instructions)] if instructions else [],
    }
    place = site.project or harness.folder(site) or site.home
    return [Part(harness.name, kind, place, edits[kind]) for kind in kinds if edits[kind]]


def _lists_all_tools(harness: Harness, site: InstallSite) -> bool:
    """Whether the installed MCP entry lists every tool, and not only the core ones.

    Installing again keeps that, since the user's rules and prompts may name those tools.
    """
    for entry in (each for each in harness.mcp(site) if isinstance(each, Entry)):
        with suppress(OSError, ValueError, LookupError, TypeError):
            text = entry.file.read_text("utf-8-sig")
            words = [*strings_in(reduce(getitem, entry.at, Document(entry.file, text).data))]
            if any(word.endswith("rhizo-mcp") for word in words):
                return "--core" not in words
    return False


def guide(file: Path) -> Part:
    return Part("project", "guide", file, [_guide_in(file)])


def _guide_in(file: Path) -> Edit:
    if file.name == "rhizo.mdc":  # one of Cursor's rules
        return File(file, _ALWAYS_APPLIED + _text("guide.md"))
    return Block(file, _text("guide.md"))


def _text(name: str) -> str:
    return (_TEXTS / name).read_text()
