"""Parsing and validating one routes file, and reporting problems by file and line."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pydantic import ValidationError

from rhizoctl.common.text import one_line
from rhizod.base.rpc.errors import Refused
from rhizod.bus.routing import yaml_tree
from rhizod.bus.routing.layers import BUILT_IN, Source
from rhizod.bus.routing.schema import RoutesFile, mistakes_in
from rhizod.bus.routing.yaml_tree import Node, Place, YamlError

MOST_SHOWN = 20


@dataclass(frozen=True, order=True)
class Problem:
    """An error or a warning about one line of a routes file."""

    path: Path
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {one_line(self.text)[:300]}"


class BadRoutes(Refused):
    """The `bad_routes` error, which lists the problems that make the routes unusable."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        lines = [str(problem) for problem in sorted(set(problems))]
        shown = lines[:MOST_SHOWN]
        more = [f"... and {len(lines) - len(shown)} more"] if shown != lines else []
        super().__init__(
            "bad_routes",
            "\n".join(["The routes cannot be used:", *shown, *more]),
            "Correct that, then run `rhizoctl route lint`. "
            "docs/reference/routes-file.md has the schema.",
            problems=shown,
        )


@dataclass(frozen=True, eq=False)
class File:
    """A parsed routes file. `tree` keeps the line numbers that `content` lacks."""

    source: Source
    tree: Node
    content: RoutesFile

    @property
    def is_built_in(self) -> bool:
        return self.source.path == BUILT_IN

    @property
    def label(self) -> str:
        return "built-in" if self.is_built_in else str(self.source.path)

    def problem(self, place: Place, reason: object) -> Problem:
        return _problem(self.source, self.tree, place, reason)

    @contextmanager
    def collect_errors(self, problems: list[Problem], place: Place) -> Iterator[None]:
        """Catch a ValueError and add it to `problems` at `place`, so that checking goes on."""
        try:
            yield
        except ValueError as error:
            problems.append(self.problem(place, error))


@lru_cache(maxsize=32)
def read(source: Source) -> File:
    try:
        tree = yaml_tree.parse(source.data)
        return File(source, tree, RoutesFile.model_validate(tree.plain() or {}))
    except YamlError as error:
        raise BadRoutes([Problem(source.path, error.line, str(error))]) from None
    except ValidationError as error:
        mistakes = mistakes_in(error).items()
        raise BadRoutes(_problem(source, tree, *mistake) for mistake in mistakes) from None


def _problem(source: Source, tree: Node, place: Place, reason: object) -> Problem:
    keys = ".".join(step[:64] for step in place if isinstance(step, str))
    return Problem(source.path, tree.line_of(place), f"{keys}: {reason}".removeprefix(": "))
