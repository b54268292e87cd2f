"""The bare repository behind the stand-in, and the git that GitHub and colleagues run in it."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.host import SYSTEM_PATH

_PRE_RECEIVE = """
while read old new ref; do
  how=plain
  if git cat-file -e $old && ! git merge-base --is-ancestor $old $new; then
    how=forced
  fi 2>/dev/null
  {ask} push $ref $new $how </dev/null || exit 1
done
"""


class Origin:
    """Its hooks report every connection and push to the stand-in that listens on `socket`."""

    def __init__(self, folder, socket):
        self.path, self._worktree = folder / "shop.git", folder / "worktree"
        self._env = {"HOME": str(folder), "PATH": os.pathsep.join(SYSTEM_PATH)}
        self._conflicts = {}
        self.path.mkdir()
        (folder / ".gitconfig").write_text("[user]\nname = Cole\nemail = cole@example.com\n")
        self.git("init", "--quiet", "--bare", "--initial-branch=main")
        root = self.git("commit-tree", "-m", "Start", self.git("write-tree"))
        self.git("update-ref", "refs/heads/main", root)
        self.git("worktree", "add", "--quiet", "--detach", self._worktree, root)
        hook = Path(__file__).with_name("hook.py")
        ask = shlex.join(map(str, (sys.executable, "-IS", hook, socket)))
        _script(self.path / "hooks/pre-receive", _PRE_RECEIVE.format(ask=ask))
        _script(self.path / "hooks/post-receive", f"{ask} pushed $(cat)")
        self.clone_settings = {}
        """What a clone's config needs for its connections to be seen."""
        for kind, program in (("fetch", "upload"), ("connect", "receive")):
            _script(folder / kind, f'{ask} {kind} && exec git {program}-pack "$@"')
            self.clone_settings[f"remote.origin.{program}pack"] = folder / kind

    def git(self, *arguments, cwd=None):
        ran = self._run(*arguments, cwd=cwd)
        assert not ran.returncode, (arguments, ran.stdout, ran.stderr)
        return ran.stdout.decode(errors="replace").strip()

    def _run(self, *arguments, cwd=None):
        command = ["git", *map(str, arguments)]
        return subprocess.run(command, cwd=cwd or self.path, env=self._env, capture_output=True)

    @property
    def branches(self):
        lines = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(map(str.split, lines.splitlines()))

    def files(self, commit="main"):
        """Every file's text, but for the settings."""
        names = filter(None, self.git("ls-tree", "-rz", "--name-only", commit).split("\0"))
        shown = (name for name in names if name != ".rhizo.toml")
        return {name: self._run("show", f"{commit}:{name}").stdout.decode() for name in shown}

    def has(self, commit):
        return not self._run("cat-file", "-e", f"{commit}^{{commit}}").returncode

    def contains(self, tip, commit):
        return not self._run("merge-base", "--is-ancestor", commit, tip).returncode

    def conflict(self, base, head):
        if (base, head) not in self._conflicts:
            merge = self._run("merge-tree", "--write-tree", base, head)
            self._conflicts[base, head] = bool(merge.returncode)
        return self._conflicts[base, head]

    def commit(self, parent, files, message, *options):
        """Return a new commit, which no branch has yet. A content of None removes its file."""
        self._check_out(parent)
        for name, content in files.items():
            if content is None:
                (self._worktree / name).unlink()
            else:
                (self._worktree / name).parent.mkdir(parents=True, exist_ok=True)
                data = content.encode() if isinstance(content, str) else content
                (self._worktree / name).write_bytes(data)
        self._work("add", "--all", "--force")
        self._work("commit", "--quiet", "--allow-empty", "--message", message, *options)
        return self._work("rev-parse", "HEAD")

    def merge(self, method, base, head, message):
        """Return the commit that one of GitHub's three methods makes. No branch moves."""
        self._check_out(head if method == "rebase" else base)
        if method == "rebase":  # GitHub always writes new commits, with itself as their committer
            self._work("-c", "user.name=GitHub", "rebase", "--quiet", "--force-rebase", base)
        else:
            how = {"merge": "--no-ff", "squash": "--squash"}[method]
            self._work("merge", "--quiet", "--no-commit", how, head)
            self._work("commit", "--quiet", "--allow-empty", "--message", message)
        return self._work("rev-parse", "HEAD")

    def _check_out(self, commit):
        self._work("checkout", "--quiet", "--force", "--detach", commit)

    def _work(self, *arguments):
        return self.git(*arguments, cwd=self._worktree)


def _script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
