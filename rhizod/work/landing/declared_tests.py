"""Finding the tests that a source file declares, by the conventions of the common languages.

This reads lines and indentation, and parses no language. There is no I/O here.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

LONGEST_LINE = 500
BODY_LINES = 60
"""How much of a line, and of a test's body, is looked at."""

_TEST_FOLDERS = {"test", "tests", "spec", "specs", "__tests__", "testing", "e2e", "t"}
_TEST_STEM = re.compile(
    r"(?i:test[_-].*|tests?|.*[._-](?:tests?|spec|unittest|cy))"
    r"|Test[A-Z].*|.*[a-z0-9](?:Tests?|Spec|Suite|IT)"
)
_QUOTED = r"""(?P<quote>["'`])(?P<name>(?>(?:\\.|(?!(?P=quote))[^\\])*))(?P=quote)"""
_MODIFIERS = r"^(?>(?:(?:public|private|internal|static|final|async|override) )*)"


@dataclass(frozen=True)
class _Convention:
    """How one family of languages declares a test. The patterns match the start of a line."""

    suffixes: str
    declaration: re.Pattern[str] | None = None
    """A line that declares a test by itself."""
    marker: re.Pattern[str] | None = None
    """An annotation that makes the next function a test."""
    in_any_file: bool = False
    """Tests are not kept in files of their own."""


_FUNCTION = re.compile(r"^(?:[\w<>\[\]?,.]++ ){1,6}(?P<name>\w++|`[^`]++`) ?\(")
_DESCRIBED = re.compile(
    r"^(?:[xf]?it|x?test|specify|scenario|testWidgets|Deno\.test|test_that)"
    rf"(?>(?:\.\w++)*)(?:\(.{{0,200}}?\)(?=\())?[ (]\s*+{_QUOTED}|def (?P<method>test_\w*+)"
)
_CONVENTIONS = (
    _Convention(".py", re.compile(r"(?:async )?def (?P<name>test\w*+)")),
    _Convention(".js .jsx .mjs .cjs .ts .tsx .mts .cts .rb .exs .dart .lua .r", _DESCRIBED),
    _Convention(
        ".go", re.compile(r"func (?:\([^)]*+\) )?(?P<name>(?:Test(?!Main\b)|Fuzz|Example)\w*+)")
    ),
    _Convention(
        ".rs", marker=re.compile(r"#\[(?>(?:\w++::)*)(?:rs)?test\b[^\]]*+\]?"), in_any_file=True
    ),
    _Convention(".zig", re.compile(rf"test {_QUOTED}"), in_any_file=True),
    _Convention(
        ".java .kt .scala .groovy .swift .php",
        re.compile(
            rf"{_MODIFIERS}(?:void|func|function) (?P<method>test\w*+)|(?:it|test)\({_QUOTED}"
        ),
        re.compile(r"@(?:Parameterized|Repeated)?Test\b(?:\([^)]*+\))?|#\[Test\]"),
    ),
    _Convention(
        ".cs", marker=re.compile(r"\[(?:Fact|Theory|Test|TestCase|TestMethod)\b[^\]]*+\]?")
    ),
    _Convention(
        ".c .cc .cpp .cxx",
        re.compile(
            r"(?:TEST(?:_[FP]|_CASE)?|TYPED_TEST|SCENARIO|START_TEST|BOOST_AUTO_TEST_CASE)"
            r" ?\((?P<name>[^)]++)|(?:static )?void (?P<method>test_\w++)"
        ),
    ),
    _Convention(".sh .bash .bats", re.compile(rf"@test {_QUOTED}|^(?P<method>test_\w++) ?\(\)")),
    _Convention(".feature", re.compile(r"Scenario(?: Outline)?: (?P<name>.++)"), in_any_file=True),
)
_BY_SUFFIX = {suffix: each for each in _CONVENTIONS for suffix in each.suffixes.split()}
_SCRIPTS = (".sh", ".bash", ".t")
_NOT_CODE = (".md", ".txt", ".rst", ".json", ".yml", ".yaml", ".toml", ".xml", ".ini", ".snap")
_OPENS_CALL = ("it(", "test(")


@dataclass(frozen=True)
class DeclaredTest:
    name: str
    body: frozenset[str]
    """Its lines, without indentation. They identify a test that has been renamed."""


def is_test_file(path: str) -> bool:
    """Whether a file is a test by its name alone. Helpers and data among the tests are not."""
    file = PurePosixPath(path)
    if file.suffix == ".bats" or (file.suffix in _SCRIPTS and _is_in_test_folder(file)):
        return True
    return file.suffix not in _NOT_CODE and bool(file.suffix and _TEST_STEM.fullmatch(file.stem))


def may_hold_tests(path: str) -> bool:
    file = PurePosixPath(path)
    if not (convention := _BY_SUFFIX.get(file.suffix.lower())):
        return False
    return convention.in_any_file or _is_in_test_folder(file) or is_test_file(path)


def tests_in(path: str, source: str) -> Iterator[DeclaredTest]:
    """Yield the tests in the text of a file for which `may_hold_tests` is true."""
    convention = _BY_SUFFIX[PurePosixPath(path).suffix.lower()]
    lines = [line[:LONGEST_LINE].rstrip() for line in source.splitlines() if line.strip()]
    is_marked = False
    for number, line in enumerate(lines):
        text = line.lstrip()
        if text in _OPENS_CALL:  # a formatter has put the name on the next line
            text += "".join(lines[number + 1 : number + 2]).lstrip()
        if marker := convention.marker and convention.marker.match(text):
            text, is_marked = text[marker.end() :].lstrip(), True
        pattern = _FUNCTION if is_marked else convention.declaration
        if found := pattern and pattern.match(text):
            is_marked = False
            name = found["name"] or found.groupdict().get("method") or ""
            body = _body(line, lines[number + 1 : number + 1 + BODY_LINES]) - {f'"{name}",'}
            yield DeclaredTest(name.strip('`"'), body or frozenset([text[found.end() :]]))


def _is_in_test_folder(file: PurePosixPath) -> bool:
    folders = (each.lower() for each in file.parts[:-1])
    return any(each in _TEST_FOLDERS or each.endswith((".tests", "_tests")) for each in folders)


def _body(declaration: str, following: list[str]) -> frozenset[str]:
    """Return the lines that are indented under a declaration, except bare punctuation."""
    margin, body = _indentation(declaration), set()
    for line in following:
        text = line.lstrip()
        if _indentation(line) > margin:
            if any(map(str.isalnum, text)):
                body.add(text)
        elif not text.startswith(("{", ")")):
            break
    return frozenset(body)


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())
