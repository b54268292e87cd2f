"""Overlay virtualenvs, with which a worktree uses the person's Python packages.

An overlay starts empty, and reads another environment's packages through a .pth file. Whatever is
installed while it is on PATH goes into the overlay, so the person's environment never changes. The
same .pth file redirects imports, which makes that hold under `python -I` and any PYTHONPATH.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from rhizod.work.workspace.isolation import scratch
from rhizod.work.workspace.isolation.installations import (
    Installation,
    interpreter_of,
    with_interpreter,
)
from rhizod.work.workspace.isolation.installs import Install, distributions_in, files_of
from rhizod.work.workspace.isolation.scratch import Scratch, names_in, read, write

_INTERPRETER = re.compile(r"(python|pypy)[\d.]*t?")


@dataclass(frozen=True)
class Overlay:
    """One overlay virtualenv on disk."""

    folder: Path
    """Holds the virtualenv and, beside it, the records that must survive its re-creation."""

    @classmethod
    def with_programs_at(cls, entry: str) -> "Overlay | None":
        """Return the overlay, of any worktree, that an entry of PATH belongs to."""
        overlay = cls(Path(entry).parent.parent)
        return overlay if entry == str(overlay.prefix / "bin") and overlay.entry else None

    @classmethod
    def over(
        cls, base: Installation, entry: str, installs: list[Install], files: Scratch
    ) -> "Overlay":
        """Make or update the overlay of `base`, which was found through `entry` of PATH."""
        site = base.site
        assert site
        overlay = cls(files.overlays / scratch.digest(str(site), entry))
        hidden = {file for each in installs for file in each.files}
        watched = (site, base.prefix / "bin", base.prefix / "bin/python3")
        times = [each.lstat().st_mtime_ns for each in watched if os.path.lexists(each)]
        stamp = scratch.digest(times, names_in(site), sorted(hidden))
        own_site = overlay.prefix / site.relative_to(base.prefix)
        pth = own_site / scratch.PTH_FILE
        if read(overlay.folder / "stamp") != stamp or not pth.exists():
            write(overlay.folder / "entry", entry)
            write(overlay.folder / "base", str(base.prefix))
            overlay._write_interpreter(base)
            overlay._write_programs(base, own_site, hidden)
            write(pth, files.pth_text(own_site, overlay._borrow(base, site, hidden)))
            write(overlay.folder / "stamp", stamp)
        return overlay

    @property
    def prefix(self) -> Path:
        return self.folder / "venv"

    @property
    def entry(self) -> str:
        """The entry of the person's PATH that it stands for."""
        return read(self.folder / "entry")

    @property
    def base(self) -> Installation:
        return Installation(Path(read(self.folder / "base")))

    @property
    def installed(self) -> set[str]:
        """The names of the distributions that have been installed in it."""
        site = Installation(self.prefix).site
        return set(distributions_in(site)) if site else set()

    @property
    def is_unchanged(self) -> bool:
        """Whether nothing has been installed in the overlay."""
        site = Installation(self.prefix).site
        return site is not None and names_in(site) == [scratch.PTH_FILE]

    def _write_interpreter(self, base: Installation) -> None:
        programs = base.prefix / "bin"
        config = read(base.prefix / "pyvenv.cfg")
        shared = f"home = {programs}\ninclude-system-site-packages = true\n"
        write(self.prefix / "pyvenv.cfg", config or shared)
        (self.prefix / "bin").mkdir(exist_ok=True)
        for name in {"python", *filter(_INTERPRETER.fullmatch, names_in(programs))}:
            _link(self.prefix / "bin" / name, (programs / "python3").resolve())
        _link(self.prefix / "lib64", Path("lib"))

    def _write_programs(self, base: Installation, own_site: Path, hidden: set[str]) -> None:
        """Copy scripts so that the overlay's Python runs them. Its own installs are left alone."""
        own = {file for info in distributions_in(own_site).values() for file in files_of(info)}
        theirs, ours = base.prefix / "bin", self.prefix / "bin"
        for name in {*names_in(theirs), *names_in(ours)}:
            recorded, original = f"../../../bin/{name}", theirs / name
            if _INTERPRETER.fullmatch(name) or recorded in own:
                continue
            if recorded in hidden or not original.is_file():
                (ours / name).unlink(missing_ok=True)
            elif _is_run_by(original, base):
                write(ours / name, with_interpreter(read(original), ours / "python"), 0o755)
            elif name.startswith("activate") and base.is_virtualenv:
                write(ours / name, read(original).replace(str(base.prefix), str(self.prefix)))
            elif base.is_virtualenv and os.access(original, os.X_OK):
                # Not a link, through which an installer might write.
                write(ours / name, scratch.forwarding_script(original), 0o755)

    def _borrow(self, base: Installation, site: Path, hidden: set[str]) -> Path | None:
        """Return the folder to read packages from, which lacks the `hidden` files."""
        if not base.is_virtualenv:
            return None  # it is the overlay's system site-packages
        if not hidden:
            return site
        view = self.folder / "borrowed" / site.relative_to(base.prefix)
        scratch.remove(view)
        _link_all_but(site, view, {tuple(each.split("/")) for each in hidden})
        return view


def _is_run_by(script: Path, base: Installation) -> bool:
    python = interpreter_of(script)
    return bool(python and python.parent.resolve() == (base.prefix / "bin").resolve())


def _link_all_but(source: Path, view: Path, hidden: set[tuple[str, ...]]) -> None:
    """Link each entry of `source` in `view`. A folder that others share is linked file by file."""
    for name in names_in(source):
        below = {parts[1:] for parts in hidden if parts[0] == name}
        if not below and name != "__pycache__":
            view.mkdir(parents=True, exist_ok=True)
            (view / name).symlink_to(source / name)
        elif below and () not in below and not name.endswith(".dist-info"):
            _link_all_but(source / name, view / name, below)


def _link(link: Path, target: Path) -> None:
    if not (link.is_symlink() and link.readlink() == target):  # an agent may be using it
        link.unlink(missing_ok=True)
        link.symlink_to(target)
