"""Python installations and virtualenvs, as their files describe them. No interpreter is started."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rhizod.work.workspace.isolation.scratch import names_in, read

# Where a `#!` line cannot hold the path, installers have /bin/sh start Python from a second line.
_SCRIPT_HEADER = re.compile(
    r"""\#!\ ?(?P<plain>/.*/(?:python|pypy)[\d.]*t?)(?P<options>(?:\ -.*)?)\n
    |\#!/bin/sh\n'''exec'\ ["']?(?P<quoted>.*/(?:python|pypy)[\d.]*t?)["']?\ .*\n'\ '''\n""",
    re.VERBOSE,
)
_HEADER_BYTES = 2048


@dataclass(frozen=True)
class Installation:
    """A Python installation or a virtualenv, identified by its `sys.prefix`."""

    prefix: Path

    @classmethod
    def virtualenv_at(cls, prefix: Path) -> "Installation | None":
        return cls(prefix) if os.access(prefix / "pyvenv.cfg", os.F_OK) else None

    @classmethod
    def behind(cls, program: Path, env: Mapping[str, str], folder: Path) -> "Installation | None":
        """Return the installation that runs a program in `folder`, if it is a Python program."""
        if program.parent.name == "shims":
            return _chosen_by_pyenv(program.parent.parent, env, folder)
        if not program.name.startswith(("python", "pypy")):
            return cls(python.parent.parent) if (python := interpreter_of(program)) else None
        return cls.virtualenv_at(program.parent.parent) or cls(program.resolve().parent.parent)

    @classmethod
    def on_path(cls, path: str, env: Mapping[str, str], folder: Path) -> "Installation | None":
        """Return the installation that `python3` stands for, with `path` as PATH."""
        program = shutil.which("python3", path=path)
        return cls.behind(Path(program), env, folder) if program else None

    @property
    def is_virtualenv(self) -> bool:
        return self.virtualenv_at(self.prefix) is not None

    @property
    def site(self) -> Path | None:
        """The site-packages folder, if any. Conda's symbolic link to it is skipped."""
        found = (each for each in _sites_in(self.prefix) if not each.parent.is_symlink())
        return next(found, None)

    def all_sites(self, env: Mapping[str, str]) -> list[Path]:
        """Return every folder of packages that it reads, the user's and Debian's included."""
        config = read(self.prefix / "pyvenv.cfg")
        sites = _sites_in(self.prefix)
        if config and not re.search(r"(?im)^include-system-site-packages *= *true", config):
            return sites
        home = re.search(r"(?m)^home *= *(.*)", config)
        base = Path(home[1]).parent if home else self.prefix
        user = Path(env.get("PYTHONUSERBASE") or Path(env.get("HOME", "/"), ".local"))
        shared = [*_sites_in(base), *_sites_in(base / "local"), *_sites_in(user)]
        return list(dict.fromkeys(sites + shared))


def interpreter_of(script: Path) -> Path | None:
    """Return the Python that an installed script names by its path."""
    header = _SCRIPT_HEADER.match(read(script, _HEADER_BYTES))
    return Path(header["plain"] or header["quoted"]) if header else None


def with_interpreter(script: str, python: Path) -> str:
    """Return an installed script's text, changed to be run by `python`."""
    header = _SCRIPT_HEADER.match(script)
    assert header
    options, body = header["options"] or "", script[header.end() :]
    if re.fullmatch(r"\S{1,110}", str(python)):  # older kernels read 127 bytes of that line
        return f"#!{python}{options}\n{body}"
    quoted = re.sub(r'(["$`\\])', r"\\\1", str(python))
    return f"#!/bin/sh\n'''exec' \"{quoted}\"{options} \"$0\" \"$@\"\n' '''\n{body}"


def _sites_in(prefix: Path) -> list[Path]:
    versions = [each for each in names_in(prefix / "lib") if each.startswith(("python3", "pypy3"))]
    kinds = ("site-packages", "dist-packages")
    found = (prefix / "lib" / version / kind for version in versions for kind in kinds)
    return [each for each in found if os.access(each, os.F_OK)]


def _chosen_by_pyenv(root: Path, env: Mapping[str, str], folder: Path) -> Installation | None:
    """Return the installation that pyenv's shims would run in `folder`."""
    files = [*(each / ".python-version" for each in (folder, *folder.parents)), root / "version"]
    chosen = env.get("PYENV_VERSION") or next(filter(None, map(read, files)), "")
    name = re.split(r"[:\s]", chosen.strip())[0]
    installed = names_in(root / "versions")
    longer = (each for each in installed if each.startswith(f"{name}."))
    releases = [each for each in longer if each.removeprefix(name).replace(".", "").isdigit()]
    if name not in installed and releases:  # `3.12` stands for its newest release
        name = max(releases, key=lambda each: [int(part) for part in re.findall(r"\d+", each)])
    return Installation((root / "versions" / name).resolve()) if name in installed else None
