"""The person, who edits, commits, amends and resets in the checkout while landings go on."""

import random
import time


class Person:
    def __init__(self, world):
        self._world, self._shop = world, world.shop
        self.files = {"notes", "scratch", "person/diary"}
        """All that they have ever had uncommitted."""

    def work(self, seed):
        world, dice, dirt = self._world, random.Random(seed), {}
        while world.await_ended(world.ended + dice.randint(1, 4)):
            time.sleep(dice.random() / 2)
            with world.turn:
                world.expect(self._shop, dirt)
                dirt = dict.fromkeys(("notes", "scratch", "scratch.log"), f"{dice.random()}\n")
                self.write(dirt)
                self._run("commit")  # git may be locked
        world.expect(self._shop, dirt)

    def write(self, files):
        self.files.update(files)
        self._shop.write(files)

    def discard(self, name):
        """Make a file what the branch has."""
        text = self._shop.git("show", f"main:{name}", check=False)
        (self._shop.path / name).unlink(missing_ok=True)
        self._shop.write({name: f"{text}\n"} if text else {})

    def leak(self, name):
        """Commit a secret, and return that commit."""
        self.files.add(f"person/{name}")
        return self._world.retry(lambda: self._run("leak", name)).text

    def amend_away(self, name, commit):
        """Once something else is on top of the commit, only a reset can take it off."""

        def amend():
            if self._shop.tip == commit:
                return self._run("amend", name, commit)
            return self._reset_before(commit)

        self._world.retry(amend)

    def take_off(self, commit):
        """Reset the branch to the parent of a commit, unless that is off it already."""
        self._world.retry(lambda: self._reset_before(commit))

    def _reset_before(self, commit):
        is_off = self._shop.git("rev-list", commit, "^main")
        return is_off or self._run("reset", f"{commit}~")

    def _run(self, *arguments):
        """None if it failed."""
        host = self._world.host
        ran = host.spawn(host.folder / "person", *arguments).finish(None)
        return ran if ran.code == 0 else None
