"""docs/tutorial.md is run as it is written."""

import os
import re
import sys
from pathlib import Path

from tests.app.init.project import FILES, GATE, Project, add_program
from tests.support.manual import run_as_written
from tests.support.servers import CHECKOUT
from tests.work.landing.support import IDENTITY

TUTORIAL = (CHECKOUT / "docs/tutorial.md").read_text()
WITH_AGENTS, BY_HAND = TUTORIAL.split("\n## Play the agent yourself\n")
STAND_IN = Path(__file__).with_name("working_stand_in.py")


def fenced(text, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M))


def outcomes(printed):
    """The words, such as `STARTED`, with which commands begin their results."""
    return set(re.findall(r"^[A-Z]+ED\b", printed, re.M))


def run_at_a_terminal(project, script):
    """Run a script for a reader who answers its question with yes, and return what it prints."""
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal, "rb") as stdin:
        keys.write(b"y\n")
        return project.host.shell(f"set -e\n{script}", cwd=project.path, stdin=stdin).out


def test_the_tutorial_takes_the_readers_repository_to_landed_work_and_back(own):
    add_program(own, "pi", f'exec {sys.executable} {STAND_IN} "$@"')
    project = Project(own, FILES | {"Makefile": f"test:\n\t{GATE}\n"})
    project.write({"tutorial-plan.md": fenced(WITH_AGENTS, "markdown")})
    was_connected = []
    try:
        for step in re.split(r"^(?=```sh$)", WITH_AGENTS, flags=re.M)[1:]:
            printed = run_at_a_terminal(project, fenced(step, "sh"))
            assert outcomes(printed) == outcomes(fenced(step, "text")), printed
            was_connected.append(any(own.folder.glob(".pi/**/*rhizo*")))
    finally:
        project("stop", "--all", code=None)

    assert project.git("ls-files", "*.done").split() == ["1.done", "2.done", "3.done", "first.done"]
    assert project.git("branch", "--format=%(refname:short)") == "main"
    assert was_connected[0] and not was_connected[-1]


def test_the_reader_can_play_the_agent(own):
    (own.folder / ".gitconfig").write_text(IDENTITY)
    run_as_written(own, fenced(BY_HAND, "sh"))
