"""Worktrees with private repositories, made in this process, and an agent's shell in a sandbox."""

import pytest
import trio

from rhizod.app.control.lifetime import load_features
from rhizod.base import children, private_repositories, sandbox
from rhizod.base.local.tables import Database
from rhizod.base.sandbox import Confinement
from rhizod.core.agents.checkout import Checkout as Facts
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.workspace.trusted_settings import TrustedSettings
from rhizod.work.workspace.worktrees import Worktree
from tests.support.host import Host
from tests.work.landing.support import IDENTITY, Checkout


class Person(Checkout):
    """The main checkout, and a daemon that serves nobody."""

    def __init__(self, host, daemon):
        super().__init__(host, host.cwd / "shop")
        self.daemon = daemon
        (host.folder / ".gitconfig").write_text(IDENTITY)

    def init(self, files=None, *options):
        self.path.mkdir()
        self.git("init", "--quiet", "--initial-branch=main", *options)
        self.commit({"a": "a\n", "b": "b\n"} | (files or {}))

    def sh(self, script, cwd=None):
        return self.host.shell(f"set -e; {script}", cwd=cwd or self.path).text

    def prune(self):
        self.sh("git reflog expire --expire=now --all; git gc --quiet --prune=now")

    async def linked(self, name="ann", settings=None):
        facts = Facts.around(self.path)
        team = await TrustedSettings.read(facts, settings or {"land.branch": "main"}, self.host.env)
        worktree = await Worktree.at(self.daemon, team, self.host.cwd / "trees" / name)
        await worktree.create(f"rhizo/{name}")
        assert await worktree.prepare() == []
        return worktree

    async def private(self, name="ann", settings=None):
        await (worktree := await self.linked(name, settings)).make_private()
        return worktree

    async def confined(self, worktree, script):
        """Run a script that may write only the worktree and `git_paths`, and return its output."""
        writable, read_only = await worktree.git_paths()
        (temporary := worktree.folder.with_suffix(".tmp")).mkdir(exist_ok=True)
        allowed = Confinement((worktree.folder, temporary, *writable), tuple(read_only))
        env = self.host.env | {"GIT_EDITOR": "true", "TMPDIR": str(temporary)}
        command = [*await sandbox.wrapper(allowed, env), "bash", "-ec", f"{FAILS}\n{script}"]
        ran = await children.run(command, env=env, cwd=worktree.folder, timeout=60)
        assert ran.ok, ran.output
        return ran.stdout.decode().strip()


FAILS = 'fails() { if "$@" >&2; then echo "It succeeded: $*"; exit 1; fi; }'


@pytest.fixture
async def person(monkeypatch):
    load_features()
    with Host() as host:
        monkeypatch.setattr("os.environ", dict(host.env))
        monkeypatch.setattr(private_repositories, "registered", {})
        host.home.prepare()
        async with trio.open_nursery() as nursery:
            yield Person(host, Daemon(host.home, Database(":memory:"), nursery))
            nursery.cancel_scope.cancel()  # a merge queue runs for ever
