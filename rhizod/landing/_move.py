"""`_move.py REF OLD NEW REASON checkout|branch`: move a branch, and with it this checkout's files.

It is a program of its own so that it finishes even if the daemon dies. It holds git's lock on the
branch while the files change, so no commit can come between them and the branch. `git merge
--ff-only` takes that lock only afterwards, and moves whichever branch is checked out by then.
"""

import os
import subprocess
import sys

GIT = ["git", "-c", "core.fsmonitor=false", "-c", "submodule.recurse=false"]


def git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run([*GIT, *arguments], capture_output=True)


def follow(ref: str, old: str, new: str) -> None:
    if git("symbolic-ref", "--quiet", "HEAD").stdout.strip() != os.fsencode(ref):
        sys.exit("its checkout has just changed to another branch.")
    if git("rev-parse", "--verify", "--quiet", "MERGE_HEAD").stdout:
        sys.exit("a merge has just begun in its checkout.")
    if git("read-tree", "-m", "-u", old, new).returncode:
        git("update-index", "-q", "--refresh")  # a file that was only touched counts as changed
        if (ran := git("read-tree", "-m", "-u", old, new)).returncode:
            sys.exit(ran.stderr.decode(errors="replace"))


def main(ref: str, old: str, new: str, reason: str, what: str) -> None:
    command = [*GIT, "update-ref", "-m", reason, "--stdin"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as update:
        assert update.stdin and update.stdout
        update.stdin.write(os.fsencode(f"start\nupdate {ref} {new} {old}\nprepare\n"))
        update.stdin.flush()
        said = b""
        while not (line := update.stdout.readline()).endswith(b"prepare: ok\n"):
            if not line:
                sys.exit(said.decode(errors="replace").removeprefix("start: ok\n"))
            said += line
        if what == "checkout":
            follow(ref, old, new)  # if it exits, git sees its input end, and aborts
        said, _ = update.communicate(b"commit\n")
    if update.returncode:
        sys.exit(said.decode(errors="replace"))


if __name__ == "__main__":
    main(*sys.argv[1:])
