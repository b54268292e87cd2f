"""Which commands are said never to fail."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rhizod.app.init._toolchains.exit_status import trace, why_never_fails
from rhizod.app.init._toolchains.project import Project
from tests.app.init.toolchains.sources import PYTHON_TEST, package, source

WORKSPACE = package(workspaces=["lib/*"]) | package("lib/a", test="echo none") | package("lib/b")


@pytest.mark.parametrize(
    ("command", "files", "reason"),
    [
        ("true", {}, "`true`"),
        ("", {}, "runs no test"),
        ("# pytest", {}, "runs no test"),
        ("exit 0", {}, "exit 0"),
        ("echo 'a && pytest'", {}, "`echo`"),
        ("CI=1 /bin/true", {}, "`true`"),
        ("pytest || true", {}, "`true`"),
        ("pytest || :", {}, "`:`"),
        ("pytest || exit 0", {}, "exit 0"),
        ("pytest; echo done", {}, "`echo`"),
        ("pytest\necho done", {}, "`echo`"),
        ("pytest 2>&1 | tee log", {}, "pipeline"),
        ("pytest &", {}, "does not wait"),
        ("echo $(pytest)", {}, "`echo`"),
        ("set -e; pytest || true", {}, "`true`"),
        ("set -e; set +e; pytest; true", {}, "`true`"),
        ("if pytest; then echo good; else echo bad; fi", {}, "`echo`"),
        ("sh -c 'pytest || true'", {}, "`true`"),
        ("npm test", package(test="echo no tests yet"), "`echo`"),
        ("yarn test", package(test="pnpm unit", scripts={"unit": "jest || true"}), "`true`"),
        ("npm run test --if-present", package(), "no package.json has"),
        ("npm test --workspaces --if-present", WORKSPACE, "`echo`"),
        ("cd web && npm test", package("web", test="exit 0"), "exit 0"),
        ("npm test", package(test="jest --passWithNoTests"), "there are none"),
        ("npm test -- --passWithNoTests", package(test="jest"), "there are none"),
        ("python3 -m unittest discover", {}, "no tests"),
        ("python -m unittest", PYTHON_TEST, "no tests"),
        ("make test", {"Makefile": "test:\n\t-pytest\n"}, "a `-` in Makefile"),
        ("make test", {"Makefile": "\ufefftest:\r\n\r\n\t@-pytest\r\n"}, "a `-` in Makefile"),
        ("make test", {"Makefile": ".IGNORE:\ntest:\n\tpytest\n"}, ".IGNORE"),
        ("make test", {"Makefile": "test: unit\nunit:\n\tpytest || true\n"}, "`true`"),
        ("make test", {"Makefile": "RUN = true\ntest:\n\t$(RUN) --all\n"}, "`true`"),
        ("make test", {"Makefile": "include a.mk\n", "a.mk": "test: ; echo\n"}, "`echo`"),
        ("make test", {"Makefile": "test:\n\tpytest\n", "test/a.py": ""}, "up to date"),
        ("just test", {"justfile": "test *args:\n    -pytest {{args}}\n"}, "a `-` in justfile"),
        ("./check", {"check": "#!/bin/sh\npytest\necho done\n"}, "`echo`"),
        ("sh check", {"check": "#!/bin/sh -e\npytest\necho done\n"}, "`echo`"),
    ],
)
def test_a_command_that_never_fails(command, files, reason):
    assert reason in why_never_fails(command, source(files))


@pytest.mark.parametrize(
    ("command", "files"),
    [
        *(
            (command, {})
            for command in (
                *("pytest", "false", "exit 1", "test ! -e broken", "! grep -r TODO .", "! true"),
                *("pytest && echo done", "echo start; pytest", "true | pytest", "echo '#'; pytest"),
                *("pytest || exit 1; echo", "pytest || exit; echo", "set -e; pytest; echo"),
                *("set -o pipefail; pytest | tee log", "set -euo pipefail\npytest\ntrue"),
                *("pytest; code=$?; echo; exit $code", "out=$(pytest)", "exec pytest; true"),
                *("trap 'exit 1' EXIT; true", "$CHECK", ". ./check; true", "echo ${NEEDED:?}"),
                *("for f in *; do pytest $f || exit 1; done; true", "echo 'unclosed", "true )"),
                *("cd missing && true", "echo > missing/log", "npm test", "make test", "./check"),
                *("go test ./...", "cargo test", "if pytest; then true; else exit 1; fi"),
                "(" * 5000 + "true" + ")" * 5000,
            )
        ),
        ("npm test", package(test='echo "Error: no test specified" && exit 1')),
        ("npm test", package(test="true", scripts={"pretest": "tsc"})),
        ("npm test", package(test="npm test")),
        ("npm test", {"package.json": "{"}),
        ("npm test", package(test="jest --passWithNoTests") | {"a.test.js": ""}),
        ("npm test --prefix web", package(test="true")),
        ("npm test --workspaces", WORKSPACE),
        ("python -m unittest", PYTHON_TEST | {"tests/__init__.py": ""}),
        ("python -m unittest discover -s tests", PYTHON_TEST),
        ("make test", {"Makefile": "test: lint\n\t-pytest\nlint:\n\truff check\n"}),
        ("make test", {"Makefile": "test:\n\tpytest\n\techo done\n"}),
        ("make test", {"Makefile": ".PHONY: test\ntest:\n\tpytest\n", "test/a.py": ""}),
        ("make test", {"Makefile": ".IGNORE: clean\ntest:\n\tpytest\n"}),
        ("make test", {"Makefile": "test: a.o\n\ttrue\n", "a.c": ""}),
        ("make test", {"Makefile": "include $(RULES)\ntest:\n\ttrue\n"}),
        ("make test", {"Makefile": "A = $(A)$(A)\ntest:\n\t$(A)\n"}),
        ("make test", {"Makefile": ".SHELLFLAGS = -ec\ntest:\n\tpytest; true\n"}),
        ("make test", {"Makefile": "test: a\na: test\n\t$(MAKE) test\n"}),
        ("make test RUN=pytest", {"Makefile": "RUN = true\ntest:\n\t$(RUN)\n"}),
        ("./check", {"check": "#!/bin/sh -e\npytest\necho done\n"}),
        ("./check", {"check": "#!/usr/bin/env python\necho\n"}),
        ("./check", {"check": "#!/bin/sh\n" + "./check && ./check\n" * 1000}),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_command_that_can_fail(command, files):
    assert why_never_fails(command, source(files)) is None


def joined(parts):
    forms = ("{} && {}", "{} || {}", "{}; {}", "({}) | ({})", "{{ {}; }} || {}", "({}); {}")
    forms += ("! ({}) && {}", "if {}; then {}; fi", "{{ {}; }}; {}", "if {}; then :; else {}; fi")
    return st.builds(str.format, st.sampled_from(forms), parts, parts)


WORDS = ("true", "false", "one", "two", "exit", "exit 0", "exit 1", "set -e", "set +e", "a=b")


@settings(max_examples=150)
@given(st.recursive(st.sampled_from(WORDS), joined, max_leaves=7))
def test_the_real_shell_does_nothing_that_was_ruled_out(command):
    runs = (f"one() (exit {a}); two() (exit {b}); {command}" for a in "01" for b in "01")
    codes = {subprocess.run(["/bin/sh", "-c", each], env={}).returncode for each in runs}
    found = trace(command, Project(source({})))
    assert found.is_complete
    assert found.can_fail or codes == {0}
    assert found.can_pass or 0 not in codes
    if "one" not in command and "two" not in command and "set" not in command:
        assert found.can_fail == (codes != {0})


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"\"'\\$(){}`|&;<>#!\n\t :=-", *WORDS, "if", "fi", "make test"])))
def test_any_text_gets_an_answer(pieces):
    text = "".join(pieces)
    files = {"Makefile": f"test:\n\t{text}", "justfile": f"test:{text}"} | package(test=text)
    for command in (text, "make test", "just test", "npm test"):
        reason = why_never_fails(command, source(files))
        assert reason is None or reason.startswith("It never fails")
