"""Requirements, and the files that list them."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from rhizod.app.init._toolchains.project import MOST_FILES_READ, Project

_NESTED = re.compile(r"(-r|--requirement|-c|--constraint)[ =]*(\S+)")
_LOCAL = re.compile(r"^(-e|--editable|-f|--find-links|\.|/)|file:|\$\{|^[\w-]+/|\.(whl|gz|zip)$")


@dataclass
class RequirementsFile:
    """What a requirements file, and those that it includes, ask for."""

    names: set[str] = field(default_factory=set)
    files: list[str] = field(default_factory=list)
    is_self_contained: bool = True
    """Whether `files` is all that pip reads, as opposed to a folder or a wheel of the project."""
    has_hashes: bool = False


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def names_in(requirements: Iterable[str]) -> set[str]:
    """Return the names of the packages that these requirements ask for."""
    found = (re.match(r"[A-Za-z0-9][\w.-]*", each) for each in requirements)
    return {normalized(each[0]) for each in found if each}


def is_from_index(requirement: str) -> bool:
    """Whether a requirement is a package's name, with any versions, as opposed to a path."""
    is_named = re.match(r"[A-Za-z0-9][\w.-]* *($|[\[(<>=!~;])", requirement)
    return bool(is_named) and requirement.isprintable() and "{" not in requirement


def read(project: Project, name: str) -> RequirementsFile:
    listed, waiting = RequirementsFile(), [(name, True)]
    while waiting:
        name, is_installed = waiting.pop()
        if name in listed.files:
            continue
        if not project.has(name) or len(listed.files) >= MOST_FILES_READ:
            listed.is_self_contained = False
            continue
        listed.files.append(name)
        for line in project.text(name).splitlines():
            line = re.sub(r"(^|\s)#.*", "", line).strip()
            if nested := _NESTED.match(line):
                path = posixpath.normpath(posixpath.join(posixpath.dirname(name), nested[2]))
                waiting.append((path, is_installed and nested[1] in ("-r", "--requirement")))
                continue
            listed.names |= names_in([line] if is_installed else [])
            listed.is_self_contained &= not _LOCAL.search(line)
            listed.has_hashes |= "--hash" in line
    return listed
