"""Which tests a change deleted. A test that was moved or renamed is not deleted.

There is no I/O here.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from pydantic import Field

from rhizod.base.git import readable
from rhizod.base.rpc.registry import Model
from rhizod.work.landing.declared_tests import DeclaredTest, is_test_file, may_hold_tests, tests_in

NAMES_KEPT = 10
LONGEST_NAME = 200
MOST_CANDIDATES = 20
"""For each line of a missing test, how many new tests with that line are compared with it."""


class DeletedTests(Model):
    files: int = Field(description="Test files that were removed.")
    cases: int = Field(description="Tests that were removed from files that stay.")
    names: list[str] = Field(description="The first few, as `FILE` or `FILE: TEST`.")


@dataclass(frozen=True)
class FileVersions:
    """A file's text before and after a change."""

    path: str
    """Where it was before the change, unless it is new."""
    before: str
    after: str | None
    """None if the file was removed."""


_Located = tuple[str, DeclaredTest]
_Key = Callable[[str, DeclaredTest], Hashable]
_SAME_TEST: tuple[_Key, ...] = (
    lambda path, test: (path, test),
    lambda path, test: (path, test.name),
    lambda path, test: test,
    lambda path, test: test.name,
    lambda path, test: test.body,
)
"""The ways in which a test is recognised after a change, the surest first."""


def deleted_in(files: Sequence[FileVersions]) -> DeletedTests | None:
    """Compare the tests in the changed files. Return None if all of them are still there."""
    missing = [each for file in files for each in _located(file.path, file.before)]
    new = [each for file in files for each in _located(file.path, file.after or "")]
    had_tests = {path for path, _ in missing}
    for key in _SAME_TEST:
        missing, new = _without(missing, new, key), _without(new, missing, key)
    missing = list(_without_similar(missing, [test for _, test in new]))

    gone = {file.path for file in files if file.after is None}
    unparsed = {path for path in gone - had_tests if is_test_file(path)}
    removed = sorted(unparsed | (gone & {path for path, _ in missing}))
    cases = [f"{path}: {test.name}" for path, test in missing if path not in gone]
    if not (removed or cases):
        return None
    names = [readable(each)[:LONGEST_NAME] for each in [*removed, *cases][:NAMES_KEPT]]
    return DeletedTests(files=len(removed), cases=len(cases), names=names)


def _located(path: str, source: str) -> list[_Located]:
    return [(path, test) for test in tests_in(path, source)] if may_hold_tests(path) else []


def _without(tests: list[_Located], others: list[_Located], key: _Key) -> list[_Located]:
    """Return the tests that remain when each of `others` cancels one with the same key."""
    unused, remaining = Counter(key(*each) for each in others), []
    for each in tests:
        if unused[key(*each)]:
            unused[key(*each)] -= 1
        else:
            remaining.append(each)
    return remaining


def _without_similar(missing: list[_Located], new: list[DeclaredTest]) -> Iterator[_Located]:
    """Yield the missing tests, except those that were both renamed and edited.

    Such a test shares more than half of its lines with a new one.
    """
    with_line = defaultdict[str, set[int]](set)
    for number, test in enumerate(new):
        for line in test.body:
            with_line[line].add(number)
    for path, test in missing:
        candidates = {n for line in test.body for n in islice(with_line[line], MOST_CANDIDATES)}
        shared, best = max(((len(test.body & new[n].body), n) for n in candidates), default=(0, 0))
        if 2 * shared > len(test.body):
            for line in new[best].body:
                with_line[line].discard(best)
        else:
            yield path, test
