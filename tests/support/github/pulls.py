"""Pull requests, and what reviewers and CI do to them."""

import itertools
import time
from dataclasses import dataclass, field

from tests.support.github import references

_ids = itertools.count(1001)
_seconds = itertools.count(int(time.time()))


def now():
    """Return a time that is later than any before it, so that events have an order."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(next(_seconds)))


@dataclass(eq=False, kw_only=True)
class Record:
    id: int = field(default_factory=_ids.__next__)
    created_at: str = field(default_factory=now)


@dataclass(eq=False)
class Check(Record):
    name: str
    conclusion: str | None
    """None while it runs."""
    log: str | None = ""
    """None if it has expired."""
    is_status: bool = False
    """It is another service's commit status, and not a job of GitHub Actions."""
    workflow: str = "CI"
    event: str = "pull_request"
    summary: str | None = None
    url: str | None = None
    """Where its details are, if not at the usual place."""


@dataclass(eq=False)
class Comment(Record):
    author: str | None
    """A login, which ends in `[bot]` for an app. None if the account was deleted."""
    body: str
    is_minimized: bool = False
    edited_at: str | None = None
    editor: str | None = None
    review: "Review | None" = None

    def edit(self, body, editor=None):
        self.body, self.edited_at, self.editor = body, now(), editor or self.author


@dataclass(eq=False)
class Review(Comment):
    state: str = "COMMENTED"
    commit: str = ""


@dataclass(eq=False)
class Thread(Record):
    path: str
    line: int | None
    comments: list[Comment]
    is_resolved: bool = False
    is_outdated: bool = False


class Pull:
    """One pull request. Its methods are what people and CI do on GitHub's side."""

    def __init__(self, github, number, branch, base, title, body, fork=None):
        self._github, self._origin = github, github.origin
        self.number, self.branch, self.base, self.fork = number, branch, base, fork
        self.title, self.body = title, body
        self.url = f"https://github.com/{github.name}/pull/{number}"
        self.state, self.merge_commit, self.created_at = "OPEN", None, now()
        self.comments, self.reviews, self.threads = [], [], []
        self.heads = []
        """Every commit that it has had as its head."""

    def __repr__(self):
        return f"<#{self.number} {self.state} {self.branch}: {self.title}>"

    @property
    def head(self):
        self._github.refresh()
        return self.heads[-1]

    @property
    def files(self):
        return self._origin.files(self.head)

    @property
    def changed(self):
        """The names of the files in its diff."""
        return self._origin.git("diff", "--name-only", f"{self.base}...{self.head}").splitlines()

    @property
    def has_conflict(self):
        return self._origin.conflict(self._origin.branches[self.base], self.head)

    @property
    def closes(self):
        return references.closes(references.prose(self.body), self._github.name)

    @property
    def mentions(self):
        return references.mentions(references.prose(self.body))

    def follow(self, tip):
        """Take note of its branch's tip. As on GitHub, deleting the branch closes it."""
        if not tip:
            self.state = "CLOSED"
        elif [tip] != self.heads[-1:]:
            self.heads.append(tip)
            self._origin.git("update-ref", f"refs/pull/{self.number}/head", tip)

    def check(self, name, conclusion, log="", **details):
        return self._github.check(self.head, name, conclusion, log, **details)

    def start_check(self, name="tests", **details):
        return self.check(name, None, **details)

    def pass_check(self, name="tests", **details):
        return self.check(name, "SUCCESS", **details)

    def fail_check(self, name="tests", log="", **details):
        return self.check(name, "FAILURE", log, **details)

    def comment(self, author, body):
        self.comments.append(comment := Comment(author, body))
        return comment

    def review(self, author, state, body="", inline=()):
        """`inline` has a `(path, line, text)` for each comment on a line, which starts a thread."""
        with self._github.lock:
            self.reviews.append(review := Review(author, body, state=state, commit=self.head))
            for path, line, text in inline:
                self.threads.append(Thread(path, line, [Comment(author, text, review=review)]))
        return review

    def reply(self, thread, author, body):
        """GitHub files a reply under a review of its own, which has no text."""
        with self._github.lock:
            comment = Comment(author, body, review=self.review(author, "COMMENTED"))
            thread.comments.append(comment)
        return comment

    def push(self, files, message="Apply a suggestion"):
        """Commit to its branch as a reviewer. A content of None drops that file."""
        with self._github.lock:
            # Git's dates are in seconds, and nobody merges in the second of a reviewer's commit.
            commit = self._origin.commit(self.head, files, message, "--date=1 minute ago")
            return self._github.force_push(commit, self.branch)

    def update_branch(self, method="merge"):
        """Press "Update branch". With `rebase`, that rewrites the branch."""
        with self._github.lock:
            base, head = self._origin.branches[self.base], self.head
            pair = (base, head) if method == "rebase" else (head, base)
            commit = self._origin.merge(method, *pair, f"Merge branch '{self.base}'")
            return self._github.force_push(commit, self.branch)

    def merge(self, method="merge", *, delete_branch=False, with_body=False):
        """Merge, squash or rebase it. `with_body` puts its body in the commit's message."""
        with self._github.lock:
            base, head = self._origin.branches[self.base], self.head
            assert self.state == "OPEN", self
            message = self._message(method, f"{base}..{head}", with_body)
            self.merge_commit = self._origin.merge(method, base, head, message)
            self.state = "MERGED"
            self._github.force_push(self.merge_commit, self.base)
            messages = self._origin.git("log", "--format=%B", f"{base}..{self.merge_commit}")
            self._github.closed_issues |= self.closes | references.closes(
                messages, self._github.name
            )
            self._github.mentioned |= references.mentions(messages)
            if delete_branch:
                self.delete_branch()
        return self.merge_commit

    def _message(self, method, commits, with_body):
        if method == "squash":
            listed = self._origin.git("log", "--reverse", "--format=* %B", commits)
            return f"{self.title} (#{self.number})\n\n{self.body if with_body else listed}"
        subject = f"Merge pull request #{self.number} from {self._github.owner}/{self.branch}"
        return f"{subject}\n\n{self.body if with_body else self.title}"

    def close(self, *, delete_branch=False):
        self._github.refresh()
        self.state = "CLOSED"
        if delete_branch:
            self.delete_branch()

    def reopen(self):
        self.state = "OPEN"

    def delete_branch(self):
        self._origin.git("update-ref", "-d", f"refs/heads/{self.branch}")
        self._github.refresh()
