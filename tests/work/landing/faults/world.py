"""A repository, its authors and their changes. The person and the injector act on it too."""

import random
import shutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from rhizoctl.client import RhizoError
from rhizoctl.common.errors import UNREACHABLE
from tests.support.host import drain, until
from tests.work.landing.faults import scripts
from tests.work.landing.faults.injector import Injector
from tests.work.landing.faults.person import Person
from tests.work.landing.support import Shop

KINDS = ["own"] * 3 + ["conflict", "conflict", "left", "right", "raced"]
# The person has a file of this sort in the way.
OBSTRUCTED = ["edited", "untracked", "ignored"]
# It starts from a commit that the person then takes off the branch.
REWRITTEN = ["amended", "reset"]
KINDS += OBSTRUCTED + REWRITTEN
PATIENCE = 120
MOST_ADDED = 5
"""How many changes in a row are added for a fault that has yet to be met."""


@dataclass
class Change:
    number: int
    kind: str
    commit: str = ""
    landing: dict = field(default_factory=dict)
    task: dict = field(default_factory=dict)

    @property
    def name(self):
        """The file by which its kind has an effect."""
        return {
            "conflict": "shared",
            "left": f"pairs/{self.number // len(KINDS)}.left",
            "right": f"pairs/{self.number // len(KINDS)}.right",
            "red": f"red/{self.number}",
            "mend": "person/lamp",
            "edited": f"desk/{self.number}",
            "ignored": f"own/{self.number}.log",
        }.get(self.kind, f"own/{self.number}")

    @property
    def files(self):
        """Each also edits a file, and adds one in a new folder, so that its move has many steps."""
        names = (self.name, f"edit/{self.number}", f"new/{self.number}/file.big")
        files = {name: f"{name} of change {self.number}\n" for name in names}
        return files | ({self.name: "red\n"} if self.kind == "red" else {})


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
    SCRIPTS = scripts.BY_NAME

    def __init__(self, host, seed, authors, kinds, init=()):
        self.host, self._seed = host, seed
        self.changes = [Change(number, kind) for number, kind in enumerate(kinds)]
        self.mail, self.lost, self.half_moved, self.locks_left = [], [], [], []
        self.held = []
        """The changes that must wait for a red tip."""
        self.ended, self.is_over = 0, threading.Event()
        self.turn = threading.RLock()
        """Held to write to the repository's disk, so that the injector can keep everyone off it."""
        self.traps = host.folder / "traps"
        self.traps.mkdir()
        names = [f"{folder}/{c.number}" for c in self.changes for folder in ("desk", "edit")]
        files = dict.fromkeys([*names, "shared", "notes", "person/diary"], "as it was\n")
        files |= {".gitignore": "*.log\n", ".gitattributes": "*.big filter=f\n"}
        self.shop = Shop(host, files, init=init, gate_command=f"exec {host.folder}/gate")
        self.root = self.shop.tip
        self._install_scripts()
        self.shop.trust(PATH=f"{host.folder}/bin:{host.env['PATH']}")
        self._authors = [self.shop.author(f"author-{number}") for number in range(authors)]
        self.person, self.injector = Person(self), Injector(self)

    def run(self, faults):
        work = random.Random(self._seed).sample(self.changes, len(self.changes))
        count = len(self._authors)
        with ThreadPoolExecutor(count + 2) as pool:
            others = [
                pool.submit(self.person.work, self._seed),
                pool.submit(self.injector.run, faults),
            ]
            try:
                list(
                    pool.map(
                        self._be_an_author, self._authors, (work[n::count] for n in range(count))
                    )
                )
                self._add_changes_until_met(faults)
            finally:
                self.is_over.set()
                for each in others:  # a failure of theirs is the cause of any other
                    each.result()
        self._collect()

    def lines(self, name):
        file = self.host.folder / name
        return file.read_text().splitlines() if file.exists() else []

    def strange_files(self):
        """Those that differ from the branch in the checkout, and that the person never touched."""
        status = self.shop.git("--no-optional-locks", "status", "--short", "-uall", "--no-renames")
        return {line.split()[-1] for line in status.splitlines()} - self.person.files

    def expect(self, checkout, files):
        """Whether the files are as given. Any that is not is recorded as lost."""

        def holds(name):
            return (checkout.path / name).exists() and checkout.read(name) == files[name]

        self.lost += (lost := [f"{checkout.path / name}" for name in files if not holds(name)])
        return not lost

    def retry(self, action):
        """Repeat a git command until it succeeds, since it may meet a move's locks."""

        def attempt():
            with self.turn, suppress(AssertionError):
                return action()

        return until(attempt, "a git command to succeed", PATIENCE)

    def await_ended(self, landings):
        """Wait until that many have ended. False once all have."""
        while self.ended < landings and not self.is_over.wait(0.02):
            pass
        return not self.is_over.is_set()

    def _add_changes_until_met(self, faults):
        """Keep the queue busy for the last faults, since changes in one batch share their steps."""
        added = Counter()
        while (met := self.injector.done.total()) < len(faults) and added[met] < MOST_ADDED:
            added[met] += 1
            self.changes.append(change := Change(len(self.changes), "added"))
            self._be_an_author(self._authors[0], [change])

    def _collect(self):
        for author in self._authors:
            while taken := drain(author.client):
                self.mail += taken
        for change in self.changes:
            change.task = persist(self._authors[0].client, "task.get", id=f"t{change.number}")

    def _install_scripts(self):
        folder, git = self.host.folder, shutil.which("git", path=self.host.env["PATH"])
        places = {"git": git, "folder": folder, "traps": self.traps, "shop": self.shop.path}
        places["data"] = self.host.home.data
        for name, script in self.SCRIPTS.items():
            (file := folder / name).parent.mkdir(exist_ok=True)
            file.write_text(script.format(**places))
            file.chmod(0o755)
        self.shop.git("init", "--quiet", "--bare", folder / "gate.git")
        self.shop.git("config", "maintenance.auto", "false")  # its locks would look left behind
        for key, value in {"smudge": folder / "filter", "clean": "cat", "required": "true"}.items():
            self.shop.git("config", f"filter.f.{key}", value)

    def _be_an_author(self, author, changes):
        for change in changes:
            self._write(author, change)
            persons = {change.name: "the person's work\n"} if change.kind in OBSTRUCTED else {}
            with self.turn:
                self.person.write(persons)
            if change.kind == "raced":
                (self.traps / "race").mkdir(exist_ok=True)
            self._submit(author, change)
            drafts = dict.fromkeys(("notes", "draft", "draft.log"), f"{change.number}\n")
            with self.turn:
                author.write(drafts)
            if persons:
                self._clear_the_way(author, change.landing, persons)
            change.landing = self._outcome(author, change)
            self.expect(author, drafts | change.files)
            if author.head != change.commit:
                self.lost.append(f"the HEAD of {author.path}")
            with self.turn:
                author.write({"notes": "as it was\n", "draft": None})
            self.ended += 1

    def _submit(self, author, change):
        persist(author.client, "task.create", id=f"t{change.number}")
        change.landing = persist(author.client, "land.submit", task=f"t{change.number}")

    def _outcome(self, author, change):
        return persist(author.client, "land.wait", id=change.landing["id"], timeout=PATIENCE)

    def _write(self, author, change):
        """Commit a change on a branch of its own."""
        secret = f"secret-{change.number}"
        if change.kind in REWRITTEN:
            start = self.person.leak(secret)
        elif change.kind in ("conflict", "left", "right", "added"):
            start = self.root  # where each is green alone, and from where it needs a merge
        else:
            start = self.shop.tip  # by hash: git reads a name twice, and main may move in between
        switch = partial(author.git, "checkout", "--force", "-B", f"change-{change.number}", start)
        self.retry(lambda: switch() is not None)
        change.commit = self.retry(partial(author.commit, change.files))
        if change.kind == "amended":
            self.person.amend_away(secret, start)
        elif change.kind == "reset":
            self.person.take_off(start)

    def _clear_the_way(self, author, landing, persons):
        def is_decided():
            listed = persist(author.client, "land.list")
            now = next(each for each in listed if each["id"] == landing["id"])
            time.sleep(0.2)
            return any(name in now["blocked"] for name in persons) or now["state"] != "queued"

        until(is_decided, "the landing to meet the person's file", PATIENCE)
        with self.turn:
            if self.expect(self.shop, persons):
                for name in persons:
                    self.person.discard(name)
