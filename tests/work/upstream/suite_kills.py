"""The daemon is killed at each step of a pull request's life, and nothing is lost or done twice."""

import json
import os
import shutil
import signal
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.host import drain, kill, until
from tests.work.landing.support import HeldGate
from tests.work.tasks.support import task_when
from tests.work.upstream.support import PULL_REQUESTS, Shop, await_no_trouble

# Each step is the arguments of `GitHub.hold`. With `drop`, the request never takes effect.
PUSH = {
    "before the push": {"kind": "connect", "drop": True},
    "before the branch moves": {"kind": "push", "drop": True},
    "after the branch has moved": {"kind": "pushed"},
}
OPENING = {
    "while it looks for a pull request": {"kind": "graphql", "containing": "pullRequests("},
    "before one is created": {"kind": "create", "drop": True},
    "after one is created": {"kind": "create", "after": True},
}
POLL = {
    "in the fetch": {"kind": "fetch"},
    "before it reads the statuses": {"kind": "graphql", "containing": "mergeable", "after": True},
}
LOG = {"kind": "rest", "containing": "/logs", "after": True}
COMMENTS = {"kind": "graphql", "containing": "reviewThreads", "after": True}


class Story:
    """One author's work on tasks, in a clone whose daemon gets killed."""

    def __init__(self, host, github, **settings):
        self.host, self.github = host, github
        self.shop = Shop(host, github, **PULL_REQUESTS, **settings)
        host.cwd, self.ann = self.shop.path, self.shop.author("ann")

    def begin(self, task_id):
        self.ann.git("switch", "--quiet", "--create", task_id, "origin/main")
        self.ann.call("task.create", id=task_id)
        self.ann.call("task.claim", id=task_id)
        self.shop.sync()  # so that no poll is under way

    def kill_at(self, step, cause):
        """Call `cause`, kill the daemon when it has got to `step`, and start the next daemon."""
        pid, hold = self.host.status["pid"], self.github.hold(**step)
        result = cause()
        with hold:
            kill(pid)
        self.host("daemon", "start")
        return result

    def kill_before_report(self, step, landing, state):
        """Kill it once a landing has `state` on disk, of which Redis has heard nothing."""
        status, hold = self.host.status, self.github.hold(**step)
        self.start_poll()
        with hold:
            os.kill(status["store"]["pid"], signal.SIGSTOP)
        until(lambda: self._stored(landing)["state"] == state, f"it to be stored as {state}")
        assert not self._stored(landing)["reported"]
        kill(status["pid"])
        kill(status["store"]["pid"])
        self.host("daemon", "start")

    def _stored(self, landing):
        """Read a copy of the database, on which the daemon has an exclusive lock."""
        with tempfile.TemporaryDirectory() as folder:
            for file in Path(self.host.home.data).glob("local.db*"):
                shutil.copy(file, folder)
            with closing(sqlite3.connect(Path(folder, "local.db"))) as database:
                query = "SELECT value FROM rows_v1 WHERE kind = 'landings' AND key = ?"
                return json.loads(database.execute(query, [landing["id"]]).fetchone()[0])

    def start_poll(self):
        """Unlike a sync, this is not repeated with the next daemon."""
        self.shop.trust()

    def mail(self):
        """All that the author has been told since the last time, once all is reported."""
        self.shop.sync()
        return "\n".join(f"{each['subject']}\n{each['body']}" for each in drain(self.ann.client))

    def states(self):
        return sorted(each["state"] for each in self.ann.call("land.list"))

    def assert_is_tidy(self):
        assert not any(push.is_forced for push in self.github.pushes)
        ours = {pull.branch for pull in self.github.pulls.values()}
        assert self.github.origin.branches.keys() <= {"main", *ours}
        await_no_trouble(self.host)


@pytest.fixture
def story(own, github):
    story = Story(own, github)
    yield story
    story.assert_is_tidy()


def test_in_the_gate(own, github):
    gate = HeldGate(own)
    story = Story(own, github, gate_command=gate.command)
    landing = story.ann.submit({"a": "ann\n"})
    gate.await_run()
    kill(own.status["pid"])
    own("daemon", "start")
    gate.await_run(2)
    assert not github.pushes, "nothing goes out before it has passed"
    gate.release()
    assert story.ann.when(landing, "in_review")["url"] == github.pull(1).url
    assert (len(github.pulls), len(github.pushes)) == (1, 1)
    story.assert_is_tidy()


@pytest.mark.parametrize("steps", [PUSH, OPENING], ids=["push", "opening"])
def test_each_landing_gets_one_pull_request(story, github, steps):
    for number, (name, step) in enumerate(steps.items(), 1):
        story.begin(task := f"task{number}")
        story.ann.commit({task: "done\n"})
        landing = story.kill_at(step, lambda task=task: story.ann.submit(task=task))
        url = story.ann.when(landing, "in_review")["url"]
        assert story.mail().count(url) == 1, name
        assert (len(github.pulls), url) == (number, github.pull(number).url), name
        assert github.pull(number).heads == [story.ann.head], name
        github.pull(number).merge("squash")
        story.shop.sync()
    assert story.states() == ["landed"] * len(steps)


@pytest.mark.parametrize("is_rework", [False, True], ids=["first", "rework"])
def test_work_that_is_merged_before_rhizo_has_recorded_its_push(story, github, is_rework):
    story.begin("orders")
    if is_rework:
        story.shop.opened(story.ann, {"a": "first\n"}, task="orders")[1].fail_check()
        story.mail()
        story.ann.git("reset", "--quiet", "--hard", "origin/main")
    pid = story.host.status["pid"]
    hold = github.hold("pushed" if is_rework else "create", after=True)
    landing = story.ann.submit({"a": "ann\n"}, task="orders")
    with hold:
        kill(pid)
    github.pull(1).merge("squash", delete_branch=True)
    github.colleague_pushes({"a": "edited since\n"})
    story.host("daemon", "start")
    until(lambda: story.ann.now(landing)["state"] != "queued", "the pull request to be found")
    assert story.mail().count("has landed") == 1
    assert story.states() == ["failed"] * is_rework + ["landed"]
    assert (len(github.pulls), len(github.pushes)) == (1, 1 + is_rework)
    task_when(story.ann, "orders", stage="completed")


def test_amended_work_is_added_to_its_pull_request_once(story, github):
    story.begin("orders")
    landing, pull = story.shop.opened(story.ann, {"a": "first\n"}, task="orders")
    for number, (name, step) in enumerate(PUSH.items(), 1):
        pull.review("cole", "CHANGES_REQUESTED", f"Remark {number}.")
        told = story.mail()
        assert f"Remark {number}." in told and told.count("Remark") == 1, name
        story.ann.write({"a": name})
        story.ann.git("commit", "--quiet", "--all", "--amend", "--no-edit")
        landing = story.kill_at(step, lambda: story.ann.submit(task="orders"))
        assert story.ann.when(landing, "in_review")["url"] == pull.url, name
        assert (pull.files["a"], len(pull.heads)) == (name, number + 1)
    assert len(github.pulls) == 1


@pytest.mark.parametrize("cause", ["check", "review"])
def test_a_check_or_review_is_acted_on_once(story, github, cause):
    story.begin("orders")
    landing, pull = story.shop.opened(story.ann, {"a": "first\n"}, task="orders")
    state, reading = ("failed", LOG) if cause == "check" else ("rejected", COMMENTS)
    for number, step in enumerate([POLL["before it reads the statuses"], reading, None]):
        story.mail()
        if cause == "check":
            pull.fail_check(log=f"Remark {number}.")
        else:
            pull.review("cole", "CHANGES_REQUESTED", f"Remark {number}.")
        if step:
            story.kill_at(step, story.start_poll)
        else:
            story.kill_before_report(reading, landing, state)
        story.ann.when(landing, state)
        told = story.mail()
        assert f"Remark {number}." in told and told.count("Remark") == 1, told
        task = story.ann.call("task.get", id="orders")
        assert sum(f"Remark {number}." in each["text"] for each in task["history"]) == 1
        if not task["lease"]:  # three failed landings take a task from its holder
            story.ann.call("task.claim", id="orders")
        landing, same = story.shop.opened(story.ann, {"a": f"{number}\n"}, task="orders")
        assert same is pull
    assert "Remark" not in story.mail()
    assert story.states() == sorted([state] * 3 + ["in_review"])


def test_a_merge_lands_once(story, github):
    for number, step in enumerate([*POLL.values(), None]):
        story.begin(task := f"task{number}")
        landing, pull = story.shop.opened(story.ann, {task: "done\n"}, task=task)
        story.mail()
        merge = pull.merge(("merge", "rebase", "squash")[number], delete_branch=True)
        if step:
            story.kill_at(step, story.start_poll)
        else:
            story.kill_before_report(POLL["before it reads the statuses"], landing, "landed")
        assert story.ann.when(landing, "landed")["tip"] == merge
        assert story.mail().count("has landed") == 1
        assert task_when(story.ann, task, stage="completed")["commit"] == merge
    assert (story.states(), len(github.pulls), len(github.pushes)) == (["landed"] * 3, 3, 3)
