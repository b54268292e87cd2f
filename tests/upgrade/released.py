"""`python -m tests.upgrade.released` builds wheels of the released commits and of this tree.

It exits with 77 if one of those can be had neither from this repository nor from `origin`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from functools import cache
from pathlib import Path

from rhizoctl.common import build
from tests.support.servers import CACHE, CHECKOUT

COMMITS = {
    "format-1": "5c60a331ba1a105bf2457d3beb17eef8d00f5ec3",
    "format-2": "67373b08118dc2507a6494b3765024b4492ea8a9",
}
"""The releases, by the version of what they stored."""
WHEELS = CACHE / "upgrade"
PIP = (sys.executable, "-m", "pip", "--quiet")
SKIPPED = 77


class Installation:
    """A virtual environment with a released commit, which borrows this one's dependencies."""

    def __init__(self, folder, release="format-1"):
        self.release = release
        venv.create(folder, symlinks=True)
        self.programs = folder / "bin"
        (packages,) = folder.glob("lib/*/site-packages")
        borrowed = [path for path in sys.path if path.endswith("site-packages")]
        (packages / "borrowed.pth").write_text("\n".join(borrowed))
        self._install(release)

    def upgrade(self):
        self._install("current")

    def env(self, host):
        """The variables with which `host` runs this installation's programs."""
        return {"PATH": f"{self.programs}{os.pathsep}{host.env['PATH']}"}

    def start_on(self, host):
        """Have `host` run this installation from now on, and start its daemon."""
        host.env |= self.env(host)
        host("daemon", "start")
        assert build.describe(*build.of(host.status)) == self.version
        return host

    def _install(self, name):
        wheels = list(WHEELS.glob(f"{name}/*.whl"))
        assert wheels, "run `python -m tests.upgrade.released` first"
        self.version = wheels[0].name.split("-")[1]
        install = ["install", "--no-index", "--no-deps", "--force-reinstall", *wheels]
        subprocess.run([*PIP, "--python", self.programs / "python", *install], check=True)


def upgrade(host):
    """Have `host` run this tree's programs, the first of which replaces a released daemon."""
    host.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), host.env["PATH"]])
    assert "Replacing daemon" in host("who").err


def _git(*arguments, cwd=CHECKOUT):
    env = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
    return subprocess.run(["git", *arguments], cwd=cwd, env=env, capture_output=True, text=True)


def _check_out(commit, folder):
    """Fetch the commit into a new repository, so that a shallow clone stays as it is."""
    _git("init", cwd=folder)
    origin = _git("remote", "get-url", "origin").stdout.strip()
    for source in filter(None, (CHECKOUT, origin)):
        # Not every server gives out a commit by its id.
        for wanted in (["--depth=1", source, commit], [source, "+refs/heads/*:refs/remotes/all/*"]):
            _git("--git-dir", folder / ".git", "fetch", *wanted)
            if _git("checkout", commit, cwd=folder).returncode == 0:
                return True
    return False


def _build(name, source):
    shutil.rmtree(WHEELS / name, ignore_errors=True)
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", WHEELS / name, source], check=True)


@cache
def main():
    for name, commit in COMMITS.items():
        if any(WHEELS.glob(f"{name}/*.whl")):
            continue
        with tempfile.TemporaryDirectory() as folder:
            if not _check_out(commit, Path(folder)):
                print(f"Upgrades are not tested: {commit[:7]} is not in this copy's history,")
                print("and cannot be fetched from `origin`. Run this in a full clone.")
                sys.exit(SKIPPED)
            _build(name, folder)
    _build("current", CHECKOUT)


if __name__ == "__main__":
    main()
