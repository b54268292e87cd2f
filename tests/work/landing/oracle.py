"""Lands a generated history, and compares each verdict with that of a fresh clone.

`python -m tests.work.landing.oracle SEEDS STEPS` runs more of it than the tests do.

The project has Python packages that the person has installed as editable, dependencies that setup
installs from a manifest, scripts that the gate builds, an included `.env` and a submodule. Each of
those has a file that says what the gate expects, so a change may keep it green or break it.
"""

import random
import shutil
import sys
import tempfile
import venv
from collections import Counter
from dataclasses import dataclass

from tests.support.host import Host
from tests.work.landing.support import FILE_PROTOCOL, Checkout, Shop, add_submodule, is_held

GATE = """set -e
for name in $(cat expects/packages); do python -c "import $name"; done
for name in $(cat expects/dependencies); do test -e installed/$name; done
mkdir -p dist cache; cp scripts/* dist; echo run >> cache/log
for name in $(cat expects/scripts); do sh dist/$name; done
grep -qx "$(cat expects/env)" .env
grep -qx scratch .env; echo used-up > .env
cmp expects/library library/a; test ! -e library/litter; touch library/litter
test ! -e built || sh built/program
sed -i '/untidy/d' notes
"""
INSTALL = "mkdir installed; for n in $(cat manifest); do touch installed/$n; done"
INSTALL += "; echo scratch >> .env"
SETUPS = {
    "installs": {"worktree_setup": INSTALL, "worktree_setup_inputs": ["manifest"]},
    "builds": {"worktree_setup": f"{INSTALL}; mkdir built; cp program built"},
}
FILES = {
    ".gitignore": ".env\n.venv\n__pycache__\ninstalled\nbuilt\ndist\ncache\n",
    ".worktreeinclude": ".env\n",
    "gate": GATE,
    "program": "true\n",
    "notes": "",
    "manifest": "base\n",
    "scripts/base": "true\n",
    "src/base/__init__.py": "",
    "expects/env": "first\n",
    "expects/library": "a\n",
    **{f"expects/{kind}": "base\n" for kind in ("packages", "dependencies", "scripts")},
}
ACTIONS = (
    *("add", "add", "remove", "remove", "rename_package", "edit_package", "edit_program"),
    *("change_env", "update_library", "edit_notes"),
)


@dataclass
class Step:
    action: str
    landed: bool
    expected: bool
    detail: str


class History:
    def __init__(self, host, seed, setup):
        self.host, self._dice, self._settings = host, random.Random(seed), SETUPS[setup]
        self._library = Shop(host, name="library")
        keep = ["cache", "__pycache__"]
        self._shop = Shop(host, FILES, gate_command="sh gate", gate_keep=keep, **self._settings)
        add_submodule(self._shop, self._library, "library")
        self._secret = "first"
        self._shop.write({".env": "first\n"})
        self._shop.trust(PATH=self._path_with_editable_install(self._shop.path))
        self._author = self._shop.author("ann")
        self._number = 0

    def steps(self, count):
        """Every action comes up in each round, in a random order."""
        while self._number < count:
            for action in self._dice.sample(ACTIONS, len(ACTIONS)):
                self._number += 1
                yield self._step(action)

    def _step(self, action):
        shop, author = self._shop, self._author
        author.git("reset", "--hard", "main")
        author.git(*FILE_PROTOCOL, "submodule", "update", "--force")
        getattr(self, f"_{action}")(is_careful=self._dice.random() < 0.5)
        author.write({"counter": str(self._number)})
        author.git("add", "--all")
        author.git("commit", "--quiet", "--message", f"Step {self._number}")
        if self._dice.random() < 0.4:  # the landing then needs a merge
            shop.commit({"diary": str(self._number)})
        expected = self._passes_in_a_fresh_clone(author.head)
        if is_held(landing := author.land()):  # it would land later, among the steps that follow
            author.call("land.cancel", id=landing["id"])
        shop.write({".env": f"{self._secret}\n"})
        return Step(action, landing["state"] == "landed", expected, landing["detail"])

    def _passes_in_a_fresh_clone(self, commit):
        with tempfile.TemporaryDirectory(dir=self.host.folder) as folder:
            clone = Checkout(self.host, folder)
            clone.git("clone", "--quiet", self._shop.path, ".")
            clone.git("merge", "--quiet", "--no-edit", commit)
            if (secrets := self._shop.path / ".env").exists():
                shutil.copy(secrets, folder)
            script = f"""set -e; exec 2>&1
            git {" ".join(FILE_PROTOCOL)} submodule update --init --recursive
            sh -c '{self._settings["worktree_setup"]}'
            sh gate
            git diff --quiet --ignore-submodules=untracked"""
            env = {"PATH": self._path_with_editable_install(clone.path)}
            return self.host.shell(script, code=None, cwd=folder, env=env).code == 0

    def _path_with_editable_install(self, checkout):
        venv.create(checkout / ".venv", symlinks=True)
        (packages,) = checkout.glob(".venv/lib/*/site-packages")
        (packages / "_shop.pth").write_text(f"{checkout / 'src'}\n")
        return f"{checkout}/.venv/bin:{self.host.env['PATH']}"

    def _expected(self, kind):
        return self._author.read(f"expects/{kind}").split()

    def _expect(self, kind, names):
        self._author.write({f"expects/{kind}": "\n".join([*names, ""])})

    def _add(self, is_careful):
        name, author = f"n{self._number}", self._author
        author.write({f"src/{name}/__init__.py": "", f"scripts/{name}": "true\n"})
        author.write({"manifest": f"{author.read('manifest')}{name}\n"})
        for kind in ("packages", "dependencies", "scripts"):
            self._expect(kind, [*self._expected(kind), name])

    def _remove(self, is_careful):
        kind, author = self._dice.choice(["packages", "dependencies", "scripts"]), self._author
        *others, name = self._expected(kind)
        if not others:
            return
        if kind == "packages":
            shutil.rmtree(author.path / "src" / name)
        elif kind == "scripts":
            author.write({f"scripts/{name}": None})
        else:
            author.write({"manifest": author.read("manifest").replace(f"{name}\n", "")})
        if is_careful:
            self._expect(kind, others)

    def _rename_package(self, is_careful):
        *others, old = self._expected("packages")
        self._author.git("mv", f"src/{old}", f"src/{(new := f'r{self._number}')}")
        if is_careful:
            self._expect("packages", [*others, new])

    def _edit_package(self, is_careful):
        name = self._dice.choice(self._expected("packages"))
        # Each is longer than the last, since Python tells a stale cache by size and whole seconds.
        code = f"{'#' * self._number}\n{'' if is_careful else 'def ('}"
        self._author.write({f"src/{name}/__init__.py": code})

    def _edit_program(self, is_careful):
        self._author.write({"program": f"{str(is_careful).lower()} {self._number}\n"})

    def _edit_notes(self, is_careful):
        self._author.write({"notes": f"{'neat' if is_careful else 'untidy'} {self._number}\n"})

    def _change_env(self, is_careful):
        """The person replaces their `.env`, or deletes it while the project still wants it."""
        if is_careful:
            self._secret = f"v{self._number}"
        self._shop.write({".env": f"{self._secret}\n" if is_careful else None})
        self._expect("env", [self._secret])

    def _update_library(self, is_careful):
        """A careless author leaves the commit in its own clone, or forgets what the gate wants."""
        text, inner = f"{self._number}\n", Checkout(self.host, self._author.path / "library")
        inner.commit({"a": text})
        forgets = None if is_careful else self._dice.choice(["push", "expectation"])
        if forgets != "push":
            inner.git("push", "--quiet", "origin", f"HEAD:refs/heads/v{self._number}")
        if forgets != "expectation":
            self._author.write({"expects/library": text})


if __name__ == "__main__":
    seeds, count = map(int, sys.argv[1:])
    totals = Counter()
    for seed in range(seeds):
        with Host() as host:
            for step in History(host, seed, list(SETUPS)[seed % 2]).steps(count):
                totals["passed" if step.expected else "failed"] += 1
                if step.landed != step.expected:
                    totals["WRONG"] += 1
                    print(f"Seed {seed}: {step}")
    print(dict(totals))
    sys.exit(bool(totals["WRONG"]))
