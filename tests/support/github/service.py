"""The stand-in as tests see it: one repository, its pull requests, and switches for failures."""

import math
import os
import secrets
import shutil
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tests.support.github import graphql_api, rest_api
from tests.support.github.origin import Origin
from tests.support.github.pulls import Check, Pull
from tests.support.github.server import ApiError, Hold, Reply, Server
from tests.support.host import until

API = ("create", "graphql", "rest")
"""The kinds of request that come from `gh`."""


@dataclass(frozen=True)
class Push:
    branch: str
    commit: str
    is_forced: bool
    """It is no fast-forward, or it deletes the branch."""


class GitHub:
    """GitHub with the repository `acme/shop`, for a host's `gh` to talk to.

    Make it before the host's daemon starts, since it puts `gh` on the host's PATH. That is the
    one in the folder RHIZO_TEST_GH, or else the system's. The attributes below are switches.
    """

    owner, name, login = "acme", "acme/shop", "pat"

    refuses_token = False
    """The API answers 401, as it does to a token that was revoked."""
    refuses_git_login = False
    rejects_pushes = False
    rate_limit = None
    """`primary` or `secondary`."""
    retry_after = 1
    """The seconds that a rate limit says are left of it."""
    allowance_left = 5000
    """Of each API's hourly 5,000, before any request of the test."""
    fixed_reply = None
    """The API's answer to everything, such as `Reply()`, which is empty, or `Reply(502, "...")`."""
    page_size = graphql_api.MOST_PER_PAGE
    knows_mergeability = True

    def __init__(self, host):
        self.folder, self._config = host.folder / "github", host.folder / ".config/gh"
        self.folder.mkdir()
        self.token = f"gho_{secrets.token_hex(18)}"
        self.permissions = {"pat": "admin", "ann": "write", "cole": "write", "rita": "read"}
        self.pulls, self.checks = {}, defaultdict(list)
        self.requests, self.pushes = [], []
        self.closed_issues, self.mentioned = set(), set()
        self.lock, self._hooks, self._holds = threading.RLock(), [], []
        self._server = Server(self.folder / "socket", self._answer)
        self.origin = Origin(self.folder, self.folder / "socket")
        self.offline = False
        self._install(host)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for hold in self._holds:
            hold.released.set()
        self._server.shutdown()
        self._server.server_close()
        if self._server.errors:
            raise self._server.errors[0]

    def _install(self, host):
        (programs := self.folder / "bin").mkdir()
        if program := shutil.which("gh", path=os.environ.get("RHIZO_TEST_GH")):
            (programs / "gh").symlink_to(Path(program).resolve())
        host.env["PATH"] = f"{programs}{os.pathsep}{host.env['PATH']}"
        self._config.mkdir(parents=True)
        settings = f'version: "1"\ntelemetry: disabled\nhttp_unix_socket: {self.folder}/api\n'
        (self._config / "config.yml").write_text(settings)
        self.logged_out = False

    @property
    def offline(self):
        """Neither `gh` nor git can connect."""
        return not (self.folder / "api").exists()

    @offline.setter
    def offline(self, is_offline):
        (self.folder / "api").unlink(missing_ok=True)
        if not is_offline:
            (self.folder / "api").symlink_to("socket")

    @property
    def logged_out(self):
        """`gh` has no stored login. It can still be given `token` in GH_TOKEN."""
        return not (self._config / "hosts.yml").exists()

    @logged_out.setter
    def logged_out(self, is_logged_out):
        if is_logged_out:
            (self._config / "hosts.yml").unlink(missing_ok=True)
        else:
            login = f"github.com:\n  user: {self.login}\n  oauth_token: {self.token}\n"
            (self._config / "hosts.new").write_text(login)
            (self._config / "hosts.new").rename(self._config / "hosts.yml")

    # What people do

    @property
    def tip(self):
        return self.origin.branches["main"]

    def pull(self, number):
        """Return a pull request, once it has been opened."""
        return until(lambda: self.pulls.get(number), f"the pull request {number}")

    def pull_of(self, landing):
        return self.pull(int(landing["url"].rpartition("/")[2]))

    def open_pull(self, branch, title="A change", body="", base="main", fork=None):
        """Open a pull request, or refuse as GitHub does. `fork` names a fork's owner."""
        with self.lock:
            branches = self.refresh()
            if problem := None if fork else self._objection(branches, branch, base, title, body):
                raise ApiError("UNPROCESSABLE", problem)
            pull = Pull(self, max(self.pulls, default=0) + 1, branch, base, title, body, fork)
            pull.follow(self.origin.commit(self.tip, {}, title) if fork else branches[branch])
            self.pulls[pull.number] = pull
            self.mentioned |= pull.mentions
            return pull

    def _objection(self, branches, branch, base, title, body):
        ours = (each for each in self.pulls.values() if each.state == "OPEN" and not each.fork)
        if any((each.branch, each.base) == (branch, base) for each in ours):
            return f"A pull request already exists for {self.owner}:{branch}."
        if not {branch, base} <= branches.keys():
            return "Head sha can't be blank, Base sha can't be blank, Head ref must be a branch"
        if self.origin.contains(branches[base], branches[branch]):
            return f"No commits between {base} and {branch}"
        if not title.strip():
            return "Title can't be blank"
        for name, text, most in (("Title", title, 256), ("Body", body, 65536)):
            if len(text) > most:
                return f"{name} is too long (maximum is {most} characters)"
        return None

    def colleague_pushes(self, files, message="A colleague's change", branch="main"):
        """Commit to a branch, which starts from main if it is new. Return the commit."""
        with self.lock:
            parent = self.origin.branches.get(branch) or self.tip
            return self.force_push(self.origin.commit(parent, files, message), branch)

    def force_push(self, commit, branch="main"):
        with self.lock:
            self.origin.git("update-ref", f"refs/heads/{branch}", commit)
            return self.refresh()[branch]

    def check(self, commit, name, conclusion, log="", **details):
        """Report a run on any commit. A job's earlier runs stay listed, and a status's do not."""
        with self.lock:
            check, checks = Check(name, conclusion, log, **details), self.checks[commit]
            for earlier in [e for e in checks if (e.name, e.workflow) == (name, check.workflow)]:
                if earlier.is_status:
                    checks.remove(earlier)
                elif not earlier.conclusion:
                    earlier.conclusion, earlier.log = conclusion, log
                    return earlier
            checks.append(check)
            return check

    def refresh(self):
        """Bring open pull requests up to date with their branches, and return all branches."""
        with self.lock:
            branches = self.origin.branches
            for pull in self.pulls.values():
                if pull.state == "OPEN" and not pull.fork:
                    pull.follow(branches.get(pull.branch))
            return branches

    # What it was asked

    def count(self, *kinds):
        """The number of requests of these kinds or, with none, of those from `gh`."""
        return sum(request.kind in (kinds or API) for request in self.requests)

    @property
    def points(self):
        return sum(request.points for request in self.requests)

    @property
    def reset_at(self):
        return math.ceil(time.time()) + (self.retry_after if self.rate_limit else 3600)

    def on(self, kind, action, containing="", *, after=False):
        """Call `action()` in the next such request: before it takes effect, or before its reply."""
        self._hooks.append((kind, containing, after, action))

    def hold(self, kind, containing="", *, after=False, drop=False):
        """Keep the next such request waiting. With `drop`, it ends in a 502 once it is released."""
        self._holds.append(hold := Hold(drop))
        self.on(kind, hold, containing, after=after)
        return hold

    def _run_hooks(self, request, *, after):
        text = request.path + request.body
        with self.lock:
            due = [h for h in self._hooks if (h[0], h[2]) == (request.kind, after) and h[1] in text]
            for hook in due[:1]:
                self._hooks.remove(hook)
        for *_, action in due[:1]:
            action()

    def _answer(self, request):
        if request.path.startswith(rest_api.LOG_STORAGE):
            return rest_api.answer(self, request)
        self.requests.append(request)
        self._run_hooks(request, after=False)
        with self.lock:
            reply = self._answer_api(request) if request.kind in API else self._answer_git(request)
        self._run_hooks(request, after=True)
        return reply

    def _answer_api(self, request):
        if request.token != self.token or self.refuses_token:
            return Reply(401, {"message": "Bad credentials"})
        if self.fixed_reply:
            return self.fixed_reply
        is_graphql = request.path.endswith("/graphql")
        if self.rate_limit == "secondary":
            message = "You have exceeded a secondary rate limit. Please wait a few minutes."
            reply = Reply(403, {"message": message}, {"Retry-After": self.retry_after})
        elif self.rate_limit:
            error = {"message": "API rate limit exceeded for user ID 1."}
            in_graphql = Reply(200, {"errors": [{"type": "RATE_LIMITED"} | error]})
            reply = in_graphql if is_graphql else Reply(403, error)
        else:
            reply = (graphql_api if is_graphql else rest_api).answer(self, request)
        used = self.points if is_graphql else self.count("rest")
        reply.headers |= {
            "X-RateLimit-Limit": 5000,
            "X-RateLimit-Remaining": 0
            if self.rate_limit == "primary"
            else self.allowance_left - used,
            "X-RateLimit-Reset": self.reset_at,
            "X-RateLimit-Resource": "graphql" if is_graphql else "core",
        }
        return reply

    def _answer_git(self, request):
        """The reply's text is the reason for a refusal, as git or GitHub would print it."""
        url = f"https://github.com/{self.name}.git/"
        if request.kind == "pushed":
            self.refresh()
        elif request.kind == "push":
            ref, commit, how = request.body.split()
            self.pushes.append(Push(ref.removeprefix("refs/heads/"), commit, how == "forced"))
            if ref == "refs/heads/main" or not ref.startswith("refs/heads/") or self.rejects_pushes:
                return Reply(403, f"error: GH013: Repository rule violations found for {ref}.")
        elif self.offline:
            return Reply(
                503, f"fatal: unable to access '{url}': Could not resolve host: github.com"
            )
        elif self.refuses_git_login:
            return Reply(401, f"fatal: Authentication failed for '{url}'")
        return Reply()
