"""Authors who land changes, a person at work in the checkout, and a killer."""

import itertools
import random
import shutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from rhizoctl.client import RhizoError
from rhizoctl.errors import UNREACHABLE
from tests.landing.support import Shop
from tests.support.host import drain, has_ended, until

KINDS = ["own"] * 5 + ["conflict", "conflict", "left", "right", "raced"]
KINDS += ["edited", "untracked", "ignored"]
# The daemon's git commands, and the gate. Those around the move come first, for short runs.
CRITICAL = ["update-ref", "read-tree", "gate"]
OTHERS = ["status", "rev-parse", "merge-base", "rev-list", "checkout", "clean", "merge"]
OTHERS += ["worktree", "diff-tree"]
PATIENCE = 300

# Whoever wins the `mv` of a trap kills the process that it names.
SPRING = """#!/bin/sh
spring() {{
  [ -e {traps}/$1 ] && mv {traps}/$1 {traps}/sprung 2> /dev/null || return 0
  read victim < {traps}/sprung; [ $victim = gate ] && victim=$$; kill -9 $victim
}}
"""
GIT = """
for word; do case $word in -*|*=*|/*) ;; *) step=$word; break;; esac; done
[ $step = clean ] && rmdir {traps}/race 2> /dev/null && {folder}/person
spring before-$step; {git} "$@"; code=$?; spring after-$step; exit $code
"""
GATE = """
exec 9>> {folder}/gate-lock; flock -n 9 || echo overlap >> {folder}/overlaps
spring before-gate
for left in pairs/*.left; do [ -e "${{left%left}}right" ] && echo "$left is red" && exit 1; done
export GIT_INDEX_FILE={folder}/index.$$
{git} add --all && {git} ls-tree -r --name-only HEAD | {git} update-index --add --stdin
{git} write-tree >> {folder}/passed; rm $GIT_INDEX_FILE
spring after-gate
"""
PERSON = """#!/bin/sh
exec 9>> {folder}/person-lock; flock 9; cd {shop}; mkdir -p person
echo $$ >> person/diary; {git} add person && {git} commit -qm person && echo >> {folder}/commits
"""


@dataclass
class Change:
    number: int
    kind: str
    commit: str = ""
    landing: dict = field(default_factory=dict)
    task: dict = field(default_factory=dict)

    @property
    def files(self):
        name = {
            "conflict": "shared",
            "left": f"pairs/{self.number // len(KINDS)}.left",
            "right": f"pairs/{self.number // len(KINDS)}.right",
            "edited": f"desk/{self.number}",
            "ignored": f"own/{self.number}.log",
        }.get(self.kind, f"own/{self.number}")
        return {name: f"change {self.number}\n"}


def persist(client, method, **params):
    """Call through outages, under one request id."""
    params["request_id"] = f"{random.getrandbits(64):x}"
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return client.call(method, params)
        except RhizoError as error:
            if error.exit_code != UNREACHABLE or time.monotonic() > deadline:
                raise
        time.sleep(0.1)


class World:
    def __init__(self, host, seed, authors, changes):
        self.host, self._seed = host, seed
        self.changes = [Change(n, KINDS[n % len(KINDS)]) for n in range(changes)]
        self.mail, self.lost, self.kills = [], [], Counter()
        self._ended, self._done = 0, threading.Event()
        self._traps = host.folder / "traps"
        self._traps.mkdir()
        desk = {f"desk/{c.number}": "desk\n" for c in self.changes if c.kind == "edited"}
        files = {".gitignore": "*.log\n", "shared": "", "notes": ""} | desk
        self.shop = Shop(host, files, gate_command=f"exec {host.folder}/gate")
        self.root = self.shop.tip
        self._install("gate", SPRING + GATE)
        self._install("bin/git", SPRING + GIT)
        self._install("person", PERSON)
        self.shop.trust(PATH=f"{host.folder}/bin:{host.env['PATH']}")
        self._authors = [self.shop.author(f"author-{number}") for number in range(authors)]

    def run(self, kills):
        work = random.Random(self._seed).sample(self.changes, len(self.changes))
        with ThreadPoolExecutor(len(self._authors) + 2) as pool:
            others = [pool.submit(self._be_the_person), pool.submit(self._kill, kills)]
            try:
                shares = (work[n :: len(self._authors)] for n in range(len(self._authors)))
                list(pool.map(self._be_an_author, self._authors, shares))
            finally:
                self._done.set()
            for each in others:
                each.result()
        for author in self._authors:
            while taken := drain(author.client):
                self.mail += taken
        for change in self.changes:
            change.task = persist(self._authors[0].client, "task.get", id=f"t{change.number}")

    @property
    def traps(self):
        """Every step, before and after, with each victim."""
        dice, found = random.Random(self._seed), []
        for steps, victim in itertools.product((CRITICAL, OTHERS), ("daemon", "server")):
            places = [f"{when}-{step}" for step in steps for when in ("before", "after")]
            found += [(place, victim) for place in dice.sample(places, len(places))]
        return [("before-gate", "gate"), *found, ("after-gate", "gate")]

    def lines(self, name):
        file = self.host.folder / name
        return file.read_text().splitlines() if file.exists() else []

    def _install(self, name, script):
        git = shutil.which("git", path=self.host.env["PATH"])
        places = {"folder": self.host.folder, "traps": self._traps, "shop": self.shop.path}
        (file := self.host.folder / name).parent.mkdir(exist_ok=True)
        file.write_text(script.format(git=git, **places))
        file.chmod(0o755)

    def _be_an_author(self, author, changes):
        for change in changes:
            is_stale = change.kind in ("conflict", "left", "right")  # and so green alone
            # By hash: git reads a name twice, and main may move in between.
            start = self.root if is_stale else self.shop.tip
            author.git("checkout", "--quiet", "-b", f"change-{change.number}", start)
            change.commit = author.commit(change.files)
            persist(author.client, "task.create", id=f"t{change.number}")
            is_obstructed = change.kind in ("edited", "untracked", "ignored")
            persons = dict.fromkeys(change.files, "the person's work\n") if is_obstructed else {}
            self.shop.write(persons)
            if change.kind == "raced":
                (self._traps / "race").mkdir(exist_ok=True)
            landing = persist(author.client, "land.submit", task=f"t{change.number}")
            drafts = dict.fromkeys(("notes", "draft", "draft.log"), f"{change.number}\n")
            author.write(drafts)
            if persons:
                self._clear_the_way(author, landing, persons)
            change.landing = persist(author.client, "land.wait", id=landing["id"], timeout=PATIENCE)
            self._expect(author, drafts | change.files)
            if author.head != change.commit:
                self.lost.append(f"the HEAD of {author.path}")
            author.write({"notes": "", "draft": None})
            self._ended += 1

    def _clear_the_way(self, author, landing, persons):
        def is_decided():
            listed = persist(author.client, "land.list")
            now = next(each for each in listed if each["id"] == landing["id"])
            time.sleep(0.2)
            return any(name in now["blocked"] for name in persons) or now["state"] != "queued"

        until(is_decided, "the landing to meet the person's file", PATIENCE)
        if self._expect(self.shop, persons):
            self.shop.write({name: "desk\n" if "desk" in name else None for name in persons})

    def _expect(self, checkout, files):
        def holds(name):
            return (checkout.path / name).exists() and checkout.read(name) == files[name]

        self.lost += (lost := [f"{checkout.path / name}" for name in files if not holds(name)])
        return not lost

    def _be_the_person(self):
        dice, dirt = random.Random(self._seed), {}
        while self._await_progress(dice.randint(1, 4)):
            time.sleep(dice.random() / 2)
            self._expect(self.shop, dirt)
            dirt = dict.fromkeys(("notes", "scratch", "scratch.log"), f"{dice.random()}\n")
            self.shop.write(dirt)
            self.host.spawn(self.host.folder / "person").finish(None)  # git may be locked
        self._expect(self.shop, dirt)

    def _kill(self, most):
        for place, victim in itertools.islice(itertools.cycle(self.traps), most):
            status = self.host.status
            pid = {"daemon": status["pid"], "server": status["store"]["pid"]}.get(victim, victim)
            trap = self._traps / place
            (self._traps / "new").write_text(f"{pid}\n")
            (self._traps / "new").rename(trap)
            while trap.exists() and not self._done.wait(0.02):
                pass
            with suppress(FileNotFoundError):
                return trap.unlink()
            self.kills[place, victim] += 1
            if victim != "gate":
                until(lambda pid=pid: has_ended(pid), f"the {victim} to die")
                until(lambda: self.host("ping", code=None).code == 0, "everything to come back")
            if not self._await_progress(1):
                break
        return None

    def _await_progress(self, landings):
        """False once all have ended."""
        goal = self._ended + landings
        while self._ended < goal and not self._done.wait(0.02):
            pass
        return not self._done.is_set()
