"""A colleague who has no Rhizo, and the fresh clones in which they check the team's work."""

import re
import shutil

from tests.support.host import Ran
from tests.work.landing.support import Checkout

SHELL_TIMEOUT = 600


class Colleague(Checkout):
    """They have a home of their own. Their first act is to put the project on the forge."""

    def __init__(self, host, github, project, mirror):
        super().__init__(host, host.cwd / project.name)
        self._github, self._project = github, project
        project.unpack(self.path, mirror)
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", f"Release {project.version}")
        self.git("tag", f"v{project.version}")
        self._push()

    def adds_dependency(self):
        """Return the commit that they push, and the files that it changes."""
        with self._github.lock:
            self.git("pull", "--quiet", "--ff-only", self._github.origin.path, "main")
            ran = self._run(self._project.add_dependency, self.path)
            assert ran.code == 0, ran
            self.git("commit", "--quiet", "--all", "--message", "Add a dependency")
            self._push()
        return self.head, set(self.git("diff", "--name-only", "HEAD^").split())

    def squashes(self, clone):
        """Make a pull request of the `main` in someone's clone, and return its squashed commit."""
        self._github.origin.git("fetch", "--quiet", clone, "main:landed")
        return self._github.open_pull("landed", "Add text helpers").merge(
            "squash", delete_branch=True
        )

    def merges_pull_requests(self):
        """Squash every open pull request that has no conflict."""
        with self._github.lock:
            for pull in list(self._github.pulls.values()):
                if pull.state == "OPEN" and not pull.has_conflict:
                    pull.merge("squash", delete_branch=True)

    def tests(self, repository, commit):
        """Set a commit up in a fresh clone, and return whether its tests pass, and the output."""
        clone = self.host.cwd / "fresh"
        shutil.rmtree(clone, ignore_errors=True)
        self.git("clone", "--quiet", "--no-checkout", repository, clone)
        self.git("-C", clone, "checkout", "--quiet", "--detach", commit)
        ran = self._run(f"{self._project.setup} && {self._project.test}", clone)
        return bool(ran.code == 0 and re.search(self._project.passed, ran.out)), ran.out + ran.err

    def _push(self):
        """The forge's hooks refuse a push to main, so that any push by Rhizo would fail."""
        self._github.origin.git("fetch", "--quiet", "--tags", self.path, "+main:main")

    def _run(self, script, folder):
        shell = self.host.spawn("bash", "-c", script, cwd=folder)
        out, err = shell.communicate(timeout=SHELL_TIMEOUT)
        return Ran(shell.returncode, out.decode(), err.decode())
