"""Every regular expression takes time linear in its text.

Patterns are found in the source, so a new one is tested with no change here. Those that pydantic
checks are left out: its engine never backtracks.
"""

import ast
import importlib
import re
import time
from pathlib import Path
from re import _compiler, _parser

import pytest

import rhizod
from rhizod.app.init._toolchains import finding
from rhizod.app.init._toolchains.python import runners
from rhizod.base.edits import _json
from rhizod.harness.activity import redaction
from rhizod.work.workspace.isolation import variables

ROOT = Path(rhizod.__file__).parent.parent
ANCHORED = {"match", "fullmatch"}
SEARCHING = {"search", "findall", "finditer", "split", "sub", "subn"}
ALPHABET = "a A0\n-_./\\\"'<{[:@=*$!é"
LENGTH = 600
GROWTH = 8

TAKE_A_PATTERN = {"matching": ("fullmatch", 0), "any_contains": ("findall", re.MULTILINE)}
"""Methods of `_toolchains.project.Project`, with how each uses the pattern that it is given."""

BUILT_WHEN_CALLED = {
    "rhizod.app.init._toolchains.project": list,  # see TAKE_A_PATTERN
    "rhizod.app.init._toolchains.finding": lambda: list(map(re.compile, finding._UNSUITABLE)),
    "rhizod.app.init._toolchains.python.runners": lambda: list(map(re.compile, runners._PLUGINS)),
    "rhizod.harness.activity.redaction": redaction._patterns,
    "rhizod.work.workspace.isolation.variables": lambda: [variables.path_pattern(["/my shop"])],
    "rhizod.base.edits._json": lambda: [
        re.compile(f"({_json._VERBATIM})|{each}")
        for each in (_json._COMMENT, _json._TRAILING_COMMA)
    ],
}


def patterns_in(file):
    """Each pattern of a module, with the method by which it is used."""
    nodes = list(ast.walk(ast.parse(file.read_text())))
    calls = [n for n in nodes if isinstance(n, ast.Call) and isinstance(n.func, ast.Attribute)]
    names = {n.value: ast.unparse(n.targets[0]) for n in nodes if isinstance(n, ast.Assign)}
    module = ".".join(file.relative_to(ROOT).with_suffix("").parts)

    def value(node):
        return eval(ast.unparse(node), vars(importlib.import_module(module)))

    for call in calls:
        receiver, method = ast.unparse(call.func.value), call.func.attr
        if method in TAKE_A_PATTERN and "_toolchains" in module:
            use, flags = TAKE_A_PATTERN[method]
            yield re.compile(value(call.args[-1]), flags), use
        if receiver != "re" or method not in {"compile", *ANCHORED, *SEARCHING}:
            continue
        given = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
        flags = sum(value(each) for each in given if re.match(r"re\.[A-Z]", ast.unparse(each)))
        try:
            built = [re.compile(value(call.args[0]), flags)]
        except NameError:
            assert module in BUILT_WHEN_CALLED, f"name the pattern at {file}:{call.lineno}"
            built = BUILT_WHEN_CALLED[module]()
        uses = {each.func.attr for each in calls if ast.unparse(each.func.value) == names.get(call)}
        for use in ({method} | uses) & (ANCHORED | SEARCHING) or {"search"}:
            yield from ((pattern, use if use in ANCHORED else "findall") for pattern in built)


def pumps(tree, start, found):
    """Add to `found` each (start, piece) that may keep a pattern busy if the piece is repeated.

    Returns `start`, followed by some text that `tree` matches.
    """
    for node in tree:
        kind, content = node
        match kind.name:
            case "LITERAL":
                start += chr(content)
            case "IN" | "ANY" | "NOT_LITERAL":
                start += "".join(characters_of(tree.state, node)[:1])
            case "BRANCH":
                start, *_ = [pumps(branch, start, found) for branch in content[1]]
            case "SUBPATTERN":
                start = pumps(content[-1], start, found)
            case "ATOMIC_GROUP":
                start = pumps(content, start, found)
            case "ASSERT" | "ASSERT_NOT":
                pumps(content[1], start, found)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, body = content
                once = pumps(body, start, found).removeprefix(start)
                if most > 100:
                    pieces = [once, *characters_of(tree.state, (kind, (1, 1, body)))]
                    found |= {(start, piece) for piece in pieces}
                    found |= {("", start + piece) for piece in ["", *pieces[:3]]}
                start += once * least
    return start


def characters_of(state, node):
    return list(filter(_compiler.compile(_parser.SubPattern(state, [node])).fullmatch, ALPHABET))


def cpu_time(use, text):
    began = time.thread_time()
    use(text)
    return time.thread_time() - began


def slow_input(pattern, method):
    """An input whose cost grows much faster than its length, if one is found."""
    found, use, is_binary = set(), getattr(pattern, method), isinstance(pattern.pattern, bytes)
    pumps(_parser.parse(pattern.pattern, pattern.flags), "", found)
    for start, piece in sorted(each for each in found if each[1]):
        texts = [f"{start}{piece * (n // len(piece))}\x00\n" for n in (LENGTH, GROWTH * LENGTH)]
        short, long = map(str.encode, texts) if is_binary else texts
        # Linear work is over at once, or grows by GROWTH. Quadratic grows by its square.
        if cpu_time(use, short) > 0.0001 and all(
            cpu_time(use, long) > 3 * GROWTH * cpu_time(use, short) for _ in range(3)
        ):
            return f"{start!r} + {piece!r} * n"
    return None


@pytest.mark.slow
@pytest.mark.parametrize("pattern", [r"<\s*/?\s*tag", r"/\*.*?\*/"])
def test_a_quadratic_pattern_is_caught(pattern):
    assert slow_input(re.compile(pattern), "findall")


@pytest.mark.slow
def test_every_pattern_is_linear():
    pytest.importorskip("onnxruntime", reason="it imports modules that need the extra `route`")
    files = [*ROOT.glob("rhizod/**/*.py"), *ROOT.glob("rhizoctl/**/*.py")]
    uses = {use: file for file in files for use in patterns_in(file)}
    assert len(uses) > 50
    slow = [
        f"{file.relative_to(ROOT)}: {pattern.pattern[:60]!r} on {text}"
        for (pattern, method), file in uses.items()
        if (text := slow_input(pattern, method))
    ]
    assert not slow, "\n".join(slow)


def test_no_group_is_repeated_possessively():
    """Before 3.11.5, Python matches `(?:ab)*+` wrongly, and `(?>(?:ab)*)` rightly."""
    files = [*ROOT.glob("rhizod/**/*.py"), *ROOT.glob("rhizoctl/**/*.py")]
    possessive = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[\d,]*\}+)\+")
    assert possessive.search("(?:ab){0,5}+")
    assert [str(file) for file in files if possessive.search(file.read_text())] == []
