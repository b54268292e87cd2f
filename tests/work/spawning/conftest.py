import sys
from pathlib import Path

import pytest

from tests.support.host import json_lines, until
from tests.work.landing.support import Shop

SETTINGS = """
land.branch = "main"
worktree.setup = "echo ready > prepared"
max_spawned = 3
team.api = { harness = "pi", tags = ["backend"], fallback = "opencode" }
team.web = { harness = "opencode", mode = "auto" }
"""


def install_stand_ins(host):
    programs = host.folder / "bin"
    programs.mkdir()
    stand_in = Path(__file__).with_name("stand_in.py")
    for name in ("pi", "opencode"):
        (programs / name).write_text(f'#!/bin/sh\nexec {sys.executable} {stand_in} {name} "$@"')
        (programs / name).chmod(0o755)
    host.env["PATH"] = f"{programs}:{host.env['PATH']}"


class Crew:
    """A repository with a team, whose harnesses are stand-ins."""

    def __init__(self, host):
        self.host = host
        install_stand_ins(host)
        files = {".gitignore": ".env\nprepared\n", ".worktreeinclude": ".env\n"}
        self.shop = Shop(host, files | {".rhizo.toml": SETTINGS})
        self.shop.write({".env": "PORT=1"})
        host.cwd = self.shop.path
        host("setup", "--yes", "--agents", "pi,opencode")

    def spawn(self, name, harness="pi", env=None, **params):
        return self.host.client(env=env).call("spawn.start", params, name=name, harness=harness)

    @property
    def starts(self):
        return json_lines(self.host.folder / "starts.jsonl")

    def worktree(self, name):
        return self.shop.path.with_name("shop.worktrees") / name

    def shell_of(self, started):
        """A client as that agent's own commands have it."""
        env = {"RHIZO_OWNER_PID": str(self.starts[-1]["pid"])}
        return self.host.client(session_id=started["session"], cwd=started["worktree"], env=env)

    def make(self, harness, trouble, text=""):
        (draft := self.host.folder / "trouble").write_text(text)
        return draft.rename(self.host.folder / f"{harness}.{trouble}")

    def await_harness(self, name, harness):
        def runs():
            rows = self.host.call("harness.sessions")
            found = [(row["harness"], row["condition"]) for row in rows if row["agent"] == name]
            return found == [(harness, "working")]

        until(runs, f"{name} to work in {harness}")


@pytest.fixture
def crew(own):
    yield Crew(own)
    own("stop", "--all")
