"""A landing branch follows its upstream through a real daemon, with a bare repository as origin."""

import pytest

from tests.support.host import until
from tests.work.landing.support import Author, Checkout, HeldGate, Shop, add_hook, is_held

pytestmark = pytest.mark.slow


class Clone(Shop):
    """The person's clone, and a colleague's, which also stands for the forge."""

    def __init__(self, host, branch="agents", upstream="origin/main", **settings):
        super().__init__(host, land_branch=branch, land_upstream=upstream, **settings)
        self.branch, self.colleague = branch, Checkout(host, host.cwd / "colleague")
        self.git("clone", "--quiet", "--bare", ".", "../origin.git")
        self.git("remote", "add", "origin", "../origin.git")
        self.git("clone", "--quiet", "../origin.git", self.colleague.path)
        self.person = host.client("human", cwd=str(self.path))

    @property
    def tip(self):
        return self.git("rev-parse", self.branch)

    @property
    def files(self):
        return self.git("ls-tree", "-r", "--name-only", self.branch).split()

    def author(self, name):
        path = self.path.with_name(f"shop-{name}")
        self.git("worktree", "add", "--quiet", "-b", name, path, self.branch)
        return Author(self.host, path, name)

    def colleague_pushes(self, files):
        self.colleague.commit(files, "A colleague's change")
        self.colleague.git("push", "--quiet", "--force")
        return self.colleague.head

    def squash(self, edits=None, message=None):
        self.git("push", "--quiet", "--force", "origin", self.branch)
        self.colleague.git("fetch", "--quiet")
        self.colleague.git("merge", "--squash", f"origin/{self.branch}")
        self.colleague.write(edits or {})
        self.colleague.git("commit", "--quiet", "--all", f"-m{message}" if message else "--no-edit")
        self.colleague.git("push", "--quiet")
        return self.colleague.head

    def sync(self):
        return self.person.call("land.sync", timeout=60)["tip"]

    def items(self):
        return [e for e in self.person.call("overview.now")["needs_you"] if e["kind"] != "mail"]


def test_squashed_work_is_not_repeated_and_what_was_dropped_stays_out(rhizo):
    shop = Clone(rhizo)
    assert shop.colleague_pushes({"c": "c\n"}) == shop.sync()
    ann = shop.author("ann")
    first = ann.land({"feature": "one\n", "debug": "log\n"})
    ann.git("branch", "rhizo/first")
    ann.call("task.create", id="second")
    ann.call("task.claim", id="second")
    bob = shop.author("bob")
    shop.squash({"debug": None})
    second = ann.land({"feature": "two\n"}, task="second")
    shop.sync()
    assert shop.git("diff", "--name-only", "origin/main...agents") == "feature"
    (item,) = shop.items()
    kept = shop.git("for-each-ref", "--format=%(refname)", "refs/rhizo/kept")
    assert "debug" in item["text"] and kept in item["text"] and shop.git("show", f"{kept}:debug")
    rhizo("answer", item["id"], "--dismiss", cwd=shop.path)

    old = shop.tip
    assert shop.squash() == shop.sync() and not shop.items()
    assert shop.git("for-each-ref", "--format=%(objectname)", "refs/rhizo/former") == old
    assert shop.person.call("worktree.clean")["branches"] == ["rhizo/first"]
    assert bob.head == first["commit"] and bob.land({"b": "bob\n"})["state"] == "landed"
    assert shop.git("diff", "--name-only", "origin/main...agents") == "b"
    assert shop.git("rev-list", "--count", "origin/main..agents") == "1"

    ann.call("task.create", id="third", depends_on=["second"])
    notes = " ".join(ann.call("task.claim", id="third")["notes"])
    assert "has the work that it depends on" in notes and ann.head == shop.tip
    undone = shop.person.call("land.revert", id=second["id"])
    assert ann.outcome(undone)["state"] == "landed" and shop.git("show", "agents:feature") == "one"
    assert "upstream.merged" in rhizo("log", "--json", cwd=shop.path).text


def test_later_edits_upstream_are_neither_dropped_work_nor_a_conflict(rhizo):
    shop = Clone(rhizo)
    shop.sync()
    ann, bob = shop.author("ann"), shop.author("bob")
    ann.land({"feature": "one\n"})
    bob.land({"a": "fixed\n"})  # by a merge commit
    shop.squash()
    shop.colleague_pushes({"a": "edited\n"})
    ann.land({"feature": "two\n"})
    shop.sync()
    assert not shop.items()

    shop.squash(message="Second")
    shop.git("push", "--quiet", "origin", ":agents")  # so only the content shows what was merged
    assert shop.colleague_pushes({"feature": "three\n"}) == shop.sync() and not shop.items()


@pytest.mark.parametrize("is_squashed", [False, True])
def test_a_conflict_is_one_item_until_a_landing_resolves_it(rhizo, refused, is_squashed):
    shop = Clone(rhizo)
    shop.sync()
    ann = shop.author("ann")
    if is_squashed:
        ann.land({"feature": "one\n", "debug": "log\n"})
        shop.squash({"debug": None})
    ann.land({"a": "ours\n"})
    before = shop.tip
    shop.colleague_pushes({"a": "theirs\n", ".github/workflows/ci.yml": "on: push\n"})
    with refused("upstream_conflict"):
        shop.sync()
    assert shop.tip == before and ann.land({"b": "other\n"})["state"] == "landed"
    (item,) = shop.items()
    assert "conflict in: a." in item["text"]
    assert f"answer {item['id']} TEXT" not in rhizo("now", cwd=shop.path).out

    task = rhizo("answer", item["id"], "--allow", cwd=shop.path).text.split("'")[1]
    spec = ann.call("task.claim", id=task)["spec"]
    rhizo.shell(spec.split("`")[1], cwd=ann.path, code=1)
    ann.commit({"a": "both\n"}, "Merge")
    landing = ann.land(task=task)
    assert (landing["state"], landing["protected"]) == ("landed", [])
    assert "ci.yml" not in ann.call("land.diff", id=landing["id"])["diff"]
    if is_squashed:
        until(shop.items, "the news of the dropped file")
    assert ["debug" in each["text"] for each in shop.items()] == [True] * is_squashed
    with refused("merges_upstream"):
        shop.person.call("land.revert", id=landing["id"])
    assert shop.sync() == landing["tip"]
    assert shop.git("diff", "--name-only", "origin/main...agents").split() == ["a", "b"]


def test_a_checked_out_branch_follows_a_force_push_and_keeps_its_own_work(rhizo, refused):
    shop = Clone(rhizo, "main")
    shop.colleague_pushes({"secret": "hunter2\n", ".rhizo.toml": 'gate.command = "false"\n'})
    shop.write({"secret": "the person's\n"})
    with refused("upstream_blocked"):
        shop.sync()
    shop.write({"secret": None})
    assert shop.sync() == shop.colleague.head and shop.read("secret") == "hunter2\n"
    ann, bob = shop.author("ann"), shop.author("bob")
    ann.write({"a": "ann\n"})
    ann.git("commit", "-am", "Mine", "--author", "Ann <ann@example.com>")
    assert ann.land()["state"] == "landed"  # the upstream's gate is not trusted

    shop.colleague.git("reset", "--hard", "HEAD~")
    shop.colleague_pushes({"c": "c\n"})
    shop.sync()
    assert shop.git("log", "--format=%an %s", "origin/main..main") == "Ann Mine"
    assert not shop.git("status", "--porcelain") and not (shop.path / "secret").exists()
    assert "secret" in shop.items()[0]["text"]
    landing = bob.submit({"b": "bob\n"})
    assert not landing["protected"] and bob.outcome(landing)["state"] == "landed"
    assert not shop.git("log", "--format=%H", "main", "--", "secret")

    cy = shop.author("cy")
    shop.git("branch", "rhizo/forced-off", cy.land({"d": "cy\n"})["commit"])
    shop.git("push", "--quiet", "origin", "main")
    shop.sync()
    shop.colleague.git("push", "--quiet", "--force")  # which only goes back
    assert shop.sync() == shop.colleague.head and not shop.git("status", "--porcelain")
    assert "a, b, d" in shop.items()[-1]["text"]
    assert not shop.person.call("worktree.clean")["branches"]
    assert "have been on main before" in cy.land()["detail"]


def test_the_upstream_waits_for_the_gate_and_comes_in_although_it_is_red(rhizo):
    gate = HeldGate(rhizo)
    shop = Clone(rhizo, gate_command=f"{gate.command}; test ! -e broken")
    shop.sync()
    ann = shop.author("ann")
    landing = ann.submit({"a": "ann\n"})
    gate.await_run()
    red = shop.colleague_pushes({"broken": ""})
    syncing = rhizo.start("land", "sync", cwd=shop.path)
    until(lambda: shop.git("rev-parse", "origin/main") == red, "the fetch")
    gate.release()
    syncing.finish()
    assert ann.outcome(landing)["state"] == "landed" and "broken" in shop.files
    assert len(gate.pids) == 1

    held = ann.submit({"b": "ann\n"})
    until(lambda: is_held(ann.now(held)), "the landing to be held")
    shop.colleague_pushes({"broken": None})
    shop.sync()
    assert ann.when(held, "landed")


def test_a_sync_that_finds_nothing_new_does_not_wait_for_the_gate(rhizo, refused):
    gate = HeldGate(rhizo)
    shop = Clone(rhizo, "main", gate_command=gate.command)
    shop.commit({"a": "ours\n"})
    shop.colleague_pushes({"a": "theirs\n"})
    with refused("upstream_conflict"):
        shop.sync()
    shop.author("ann").submit({"b": "ann\n"})
    gate.await_run()
    with refused("upstream_conflict"):
        shop.person.call("land.sync", timeout=60)
    gate.release()


def test_without_an_upstream_nothing_is_fetched_but_falling_behind_is_an_item(rhizo):
    shop = Clone(rhizo, "main", upstream=None)
    shop.colleague_pushes({"c": "c\n"})
    assert shop.author("ann").land({"a": "ann\n"})["state"] == "landed"
    assert not shop.items() and not shop.git("for-each-ref", "refs/remotes")
    shop.git("fetch")
    (item,) = shop.items()
    assert 'land.upstream = "origin/main"' in item["text"]
    shop.git("merge", "--no-edit", "origin/main")
    assert not shop.items()
    shop.colleague_pushes({"c": "again\n"})
    shop.git("fetch")
    rhizo("answer", shop.items()[0]["id"], "--dismiss", cwd=shop.path)
    assert not shop.items()


@pytest.mark.parametrize("phase", ["prepared", "committed"])
def test_the_daemon_is_killed_while_the_checked_out_branch_starts_again(own, phase):
    shop = Clone(own, branch="main", upstream="origin/trunk")
    shop.git("push", "--quiet", "origin", "main:trunk")
    shop.colleague.git("fetch", "--quiet")
    shop.colleague.git("switch", "--quiet", "trunk")
    shop.author("ann").land({"feature": "one\n", "debug": "log\n"})
    squash = shop.squash({"debug": None})
    shop.write({"b": "the person's edit\n"})
    pid = own.status["pid"]
    is_move = f'[ "$1" = {phase} ] && grep -q " refs/heads/main$"'
    add_hook(shop, "reference-transaction", f'if {is_move}; then rm "$0"; kill -9 {pid}; fi')

    own("land", "sync", cwd=shop.path)  # the client starts another daemon, and asks again
    assert own.status["pid"] != pid
    assert (shop.tip, shop.git("status", "--porcelain")) == (squash, "M b")
    shop.person = own.client("human", cwd=str(shop.path))
    (item,) = shop.items()
    assert "debug" in item["text"]
