"""A repository that has never heard of Rhizo, and its owner's commands."""

import tomllib

from tests.support.host import INHERITED
from tests.work.landing.support import IDENTITY, Author, Checkout

GATE = "sh check.sh"
FILES = {"check.sh": "test ! -e broken\n", "docs/page": "A page\n"}


class Project(Checkout):
    def __init__(self, host, files=FILES, branch="main"):
        super().__init__(host, host.cwd / "shop")
        self.path.mkdir()
        for name in INHERITED:  # `init` would pass these on, where the machine sets them
            host.env.pop(name, None)
        (host.folder / ".gitconfig").write_text(IDENTITY)
        self.git("init", "--quiet", f"--initial-branch={branch}")
        if files:
            self.commit(files)

    def __call__(self, *words, **options):
        return self.host(*words, **{"cwd": self.path} | options)

    def init(self, *flags, **options):
        return self("init", "--yes", "--gate", GATE, *flags, **options)

    def propose(self, env=None, **params):
        """Return the proposal, with the values that it would change as `changes`."""
        person = self.host.client(cwd=str(self.path), env=self.host.env | (env or {}))
        proposal = person.call("init.propose", {"gate": GATE} | params)
        changes = {s["key"]: s["value"] for s in proposal["settings"] if not s["is_kept"]}
        return proposal | {"changes": changes}

    def add_origin(self, url=None):
        origin = self.path.with_name("origin.git")
        self.git("init", "--quiet", "--bare", origin)
        self.git("remote", "add", "origin", origin)
        self.git("push", "--quiet", "--set-upstream", "origin", "HEAD")
        if url:
            self.git("remote", "set-url", "origin", url)

    def settings(self, name=".rhizo.toml"):
        return tomllib.loads(self.read(name))

    def author(self, name):
        path = self.path.with_name(name)
        self.git("worktree", "add", "--quiet", "-b", name, path)
        return Author(self.host, path, name)

    @property
    def is_untouched(self):
        excludes = self.read(".git/info/exclude")
        return not self.git("status", "--porcelain", "--ignored") and "rhizo" not in excludes


def add_program(host, name, script="exit 0"):
    """Put a program first on the host's PATH."""
    file = host.folder / "programs" / name
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o755)
    host.env["PATH"] = f"{file.parent}:{host.env['PATH']}"
