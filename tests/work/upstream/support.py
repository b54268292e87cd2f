"""A clone of the stand-in's repository, in either way of working."""

from tests.support.attention import needs
from tests.support.host import until
from tests.work.landing import support as landing
from tests.work.landing.support import IDENTITY, Author, Checkout, config

PULL_REQUESTS = {"land_branch": None, "land_upstream": "origin/main", "land_via": "pull-request"}
LANDING_BRANCH = {"land_branch": "agents", "land_upstream": "origin/main"}


class Shop(landing.Shop):
    """The person's clone, on `main`, as in `Shop(own, github, **PULL_REQUESTS)`.

    Its origin is a path, and `github.repo` is set. With `url`, such as one on github.com, the
    origin is that URL, which `insteadOf` rewrites to the path.
    """

    def __init__(self, host, github, files=None, *, url=None, **settings):
        Checkout.__init__(self, host, host.cwd / "shop")
        self.github, origin = github, github.origin
        if settings.get("land_via") and not url:
            settings = {"github_repo": github.name} | settings
        self.trunk = settings.get("land_branch", "main") or settings["land_upstream"]
        start = {"a": "a\n", "b": "b\n", ".rhizo.toml": config(**settings)} | (files or {})
        github.colleague_pushes(start, "Open the shop")
        (host.folder / ".gitconfig").write_text(IDENTITY)
        self.path.mkdir()
        self.git("clone", "--quiet", "--no-local", origin.path, ".")
        own = {"remote.origin.url": url, f"url.{origin.path}.insteadOf": url} if url else {}
        for key, value in (origin.clone_settings | own).items():
            self.git("config", key, value)
        self.trust()
        self.person = host.client("human", cwd=str(self.path))

    @property
    def tip(self):
        """Where new work starts. A landing branch does not exist before its first use."""
        found = self.git("rev-parse", "--quiet", "--verify", self.trunk, check=False)
        return found or self.git("rev-parse", "origin/main")

    def author(self, name, *tags):
        path = self.path.with_name(f"{self.path.name}-{name}")
        self.git("worktree", "add", "--quiet", "-b", name, path, self.tip)
        return Author(self.host, path, name, *tags)

    def sync(self):
        return self.person.call("land.sync", timeout=60)

    def opened(self, author, files=None, **params):
        """Submit a change, and return its landing and its pull request once that is open."""
        submitted = author.submit(files, **params)

        def is_open():
            now = author.now(submitted)
            assert now["state"] not in ("failed", "conflict", "rejected", "landed"), now
            return now["state"] == "in_review" and now["url"] and now

        found = until(is_open, "its pull request to open")
        return found, self.github.pull_of(found)


def await_no_trouble(host):
    """Wait until the person has no item but mail, such as that the task board is finished."""
    until(lambda: all(each["kind"] == "mail" for each in needs(host)), "the items to clear")
