"""A throwaway repository with a merge queue, and authors in worktrees of their own."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.host import drain, until

IDENTITY = "[user]\nname = Pat\nemail = pat@example.com\n"


class Checkout:
    def __init__(self, host, path):
        self.host, self.path = host, Path(path)

    def git(self, *arguments, check=True):
        command = ["git", *map(str, arguments)]
        ran = subprocess.run(command, cwd=self.path, env=self.host.env, capture_output=True)
        assert not (check and ran.returncode), (command, ran.stdout, ran.stderr)
        return ran.stdout.decode(errors="replace").strip()

    def write(self, files):
        """A text, bytes, or None to remove the file."""
        for name, content in files.items():
            file = self.path / name
            if content is None:
                file.unlink()
            else:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name):
        return (self.path / name).read_text()

    def commit(self, files, message="Change"):
        self.write(files)
        self.git("add", "--all", "--force", "--", *files)
        self.git("commit", "--quiet", "--message", message)
        return self.head

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")


class Author(Checkout):
    def __init__(self, host, path, name, *tags):
        super().__init__(host, path)
        self.name = name
        self.client = host.agent(name, *tags, cwd=str(path))
        self.call = self.client.call

    def submit(self, files=None, **params):
        if files:
            self.commit(files)
        return self.call("land.submit", params)

    def outcome(self, landing):
        return self.call("land.wait", id=landing["id"], timeout=60)

    def land(self, files=None, **params):
        return self.outcome(self.submit(files, **params))

    def now(self, landing):
        return next(each for each in self.call("land.list") if each["id"] == landing["id"])

    def blocked(self, landing):
        """Why it is held back, once it is."""

        def reason():
            found = self.now(landing)
            assert found["state"] == "queued", found
            return found["blocked"]

        return until(reason, "the landing to be blocked")

    def when(self, landing, state):
        """The landing, once it has that state."""
        return until(
            lambda: (now := self.now(landing))["state"] == state and now, f"it to be {state}"
        )

    def mail(self, kind):
        def first():
            return next((each for each in drain(self.client) if each["type"] == kind), None)

        return until(first, f"mail of the type {kind}")


class Shop(Checkout):
    """The main checkout, on `main`. Keywords are settings, with `_` for the dot."""

    def __init__(self, host, files=None, *, name="shop", init=(), **settings):
        super().__init__(host, host.cwd / name)
        self.path.mkdir()
        (host.folder / ".gitconfig").write_text(IDENTITY)
        self.git("init", "--quiet", "--initial-branch=main", *init)
        self.commit({"a": "a\n", "b": "b\n", ".rhizo.toml": config(**settings)} | (files or {}))
        self.trust()

    def trust(self, **env):
        with self.host.client(cwd=str(self.path), env=env) as person:
            return person.call("config.trust")

    def author(self, name, *tags):
        path = self.path.with_name(f"{self.path.name}-{name}")
        self.git("worktree", "add", "--quiet", "-b", name, path, "main")
        return Author(self.host, path, name, *tags)

    @property
    def tip(self):
        return self.git("rev-parse", "main")


def config(**settings):
    pairs = ({"land_branch": "main"} | settings).items()
    return "".join(
        f"{key.replace('_', '.', 1)} = {json.dumps(v)}\n" for key, v in pairs if v is not None
    )


class HeldGate:
    """A gate that waits to be released, so that a test can act while it runs."""

    def __init__(self, host):
        self._runs, self._released = host.folder / "gate-runs", host.folder / "gate-released"
        self._runs.touch()
        self.command = (
            f"echo $$ >> {self._runs}; until [ -e {self._released} ]; do sleep 0.02; done"
        )

    @property
    def pids(self):
        return list(map(int, self._runs.read_text().split()))

    def await_run(self, count=1):
        until(lambda: len(self.pids) >= count, "the gate to run")

    def release(self):
        self._released.touch()


FILE_PROTOCOL = ("-c", "protocol.file.allow=always")


def add_hook(shop, name, script):
    (hook := shop.path / ".git/hooks" / name).write_text(f"#!/bin/sh\n{script}\n")
    hook.chmod(0o755)


def add_submodule(outer, inner, path):
    outer.git(*FILE_PROTOCOL, "submodule", "add", inner.path, path)
    outer.git(*FILE_PROTOCOL, "submodule", "update", "--init", "--recursive")
    outer.git("commit", "--quiet", "--message", f"Add {path}")


def require_git(host, *version):
    found = re.findall(r"\d+", Checkout(host, "/").git("--version"))
    if tuple(map(int, found[:2])) < version:
        pytest.skip("this git is too old for that; `.ci/run newest-git` runs it")


def states(author, *changes):
    """Land each change in turn, and return how each ended."""
    return [author.land(files)["state"] for files in changes]


def is_held(landing):
    """Whether a landing waits since the branch fails the gate by itself."""
    return landing["state"] == "queued" and bool(landing["held_since"])


class RunCounter:
    """A shell command that counts how often it is run."""

    def __init__(self, host):
        self._file = host.folder / "runs"
        self._file.touch()
        self.command = f"echo >> {self._file}"

    @property
    def runs(self):
        return self._file.read_text().count("\n")


def queue_up(shop, gate, *changes):
    """Submit each change from a branch of its own, while the first holds the gate."""
    author, start, landings = shop.author(f"ann{len(gate.pids)}"), shop.tip, []
    runs = len(gate.pids)
    for number, files in enumerate(changes):
        author.git("checkout", "--quiet", "-B", f"{author.name}-{number}", start)
        landings.append(author.submit(files))
        gate.await_run(runs + 1)
    return author, landings


def tips_of(shop):
    """Every commit that main has pointed at, oldest first."""
    return shop.git("reflog", "--format=%H", "main").split()[::-1]
