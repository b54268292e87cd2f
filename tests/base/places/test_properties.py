"""Two spellings conflict exactly when they are one file, or one path in a repository's worktrees.

What a spelling means is known from how it was made, and never asked of the code under test.
"""

import os
import random
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from rhizoctl.client import RhizoError
from tests.base.places.support import lock, sh
from tests.harness.adapters.support import Window

FILES = ("README.md", "src/a.py", "src/New File.py")  # the last is yet to be made
PAIRS = 120


@dataclass(frozen=True)
class Tree:
    root: Path
    repository: str


def make_layout(host, top, chance):
    """Some repositories, all with the same files. Returns their worktrees, and links to folders."""
    top.mkdir()
    script, trees = [], []

    def add(root, repository, command):
        script.append(command)
        trees.append(Tree(root, repository))

    kinds = ["plain", "bare", "separate", "super"]
    for number, kind in enumerate(chance.sample(kinds, 4)):
        main, name = top / f"Org{number}" / chance.choice(["api", f"app{number}"]), f"r{number}"
        script.append(f"mkdir {main.parent}")
        if kind == "bare":
            script.append(f"repo {top}/seed; git clone -q --bare {top}/seed {main}.git")
            add(main, name, f"git -C {main}.git worktree add -q {main} -b first")
        else:
            option = f"--separate-git-dir {top}/elsewhere" if kind == "separate" else ""
            add(main, name, f"repo {option} {main}")
        git = "git -c protocol.file.allow=always -C"
        if kind == "super":
            command = f"repo {top}/lib; {git} {main} submodule add -q {top}/lib vendor/lib"
            add(main / "vendor/lib", "lib", f"{command}; git -C {main} commit -qm lib")
        linked = chance.choice([main / ".trees/work", top / f"work{number}"])
        add(linked, name, f"git -C {main} worktree add -q {linked} -b second")
        if kind == "super":
            add(linked / "vendor/lib", "lib", f"{git} {linked} submodule update -q --init")
        elif chance.random() < 0.6:
            add(main / "src/nested", f"nested{number}", f"repo {main}/src/nested")
    sh(host, "\n".join(script))
    links = {
        top / f"link{n}": tree.root / chance.choice(["", "src"]) for n, tree in enumerate(trees)
    }
    for link, target in links.items():
        link.symlink_to(os.path.relpath(target, top))
    return trees, links


def spell(chance, file, cwd, top, links):
    """One way to write a file's path for somebody who stands in `cwd`."""
    ways = [
        file,
        *(link / file.relative_to(to) for link, to in links.items() if to in file.parents),
    ]
    way = chance.choice(ways)
    inside = str(way.relative_to(top))
    if chance.random() < 0.3:
        inside = f"Org0/../{inside}".replace("/", "//", 1)
    if top.name == "caseless":
        inside = "".join(chance.choice([c, c, c.swapcase()]) for c in inside)
    return chance.choice([f"{top}/{inside}", f"./{os.path.relpath(top, cwd)}/{inside}"])


@pytest.mark.parametrize(("seed", "disk"), [(1, "cased"), (2, "caseless")])
def test_spellings_conflict_just_when_they_mean_the_same(own, seed, disk):
    chance, top = random.Random(seed), own.cwd / disk
    program = (sys.executable, "-X", "utf8", Path(__file__).with_name("caseless.py"))
    own.spawn(*program, env={"PYTHONSAFEPATH": "1"})
    own.await_daemon()
    trees, links = make_layout(own, top, chance)
    folders = [top, *(tree.root / below for tree in trees for below in ("", "src"))]
    windows = {}

    def window(role):
        """A session that began in one folder, and may have wandered to another."""
        home = chance.choice(folders)
        if (role, home) not in windows:
            windows[role, home] = Window(own, cwd=home).start()
        return windows[role, home], chance.choice([home, home, chance.choice(folders)])

    def shell(session, cwd):
        return own.client(env={"CLAUDE_CODE_SESSION_ID": session.session}, cwd=str(cwd))

    outcomes = []
    for _ in range(PAIRS // 2):
        tree, name = chance.choice(trees), chance.choice(FILES)
        holder, cwd = window("holder")
        locked = spell(chance, tree.root / name, cwd, top, links)
        with shell(holder, cwd) as first:
            lock(first, locked)
            twins = [each for each in trees if each.repository == tree.repository]
            for other in (chance.choice(twins), chance.choice(trees)):
                other_name = chance.choice([name, name, name, name.swapcase(), *FILES])
                fold = str.casefold if disk == "caseless" else str
                is_same = other in twins and fold(other_name) == fold(name)
                rival, there = window("rival")
                wanted = spell(chance, other.root / other_name, there, top, links)
                case = f"{locked} from {cwd} ({holder.cwd}), {wanted} from {there} ({rival.cwd})"

                edit = rival("PreToolUse-Write", tool_input={"file_path": wanted}, cwd=str(there))
                assert bool(edit.denial) == is_same, case
                with shell(rival, there) as second:
                    assert is_refused(second, wanted) == is_same, case
                outcomes.append(is_same)
            first.call("lock.release", name=f"file:{locked}")
    assert min(outcomes.count(True), outcomes.count(False)) > PAIRS // 5


def is_refused(client, path):
    try:
        lock(client, path)
    except RhizoError as error:
        assert error.code == "held", error
        return True
    client.call("lock.release", name=f"file:{path}")
    return False
