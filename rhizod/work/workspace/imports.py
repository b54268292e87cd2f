"""What a private repository gets from the person's: objects, the trunk, the upstream, tags.

The person's `git gc` knows nothing of a private repository. So that borrows only what one ref in
the person's repository reaches, which is the trunk, and gets a copy of any other object.
"""

import hashlib
import os
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

import trio

from rhizod.base.concurrency import gather
from rhizod.base.git import NO_HOOKS, Git
from rhizod.base.private_repositories import PrivateRepository
from rhizod.work.workspace import files, submodules
from rhizod.work.workspace.trusted_settings import TrustedSettings

PREFIX = "refs/rhizo/borrowed/"
HARNESS_SETTINGS = frozenset((".codex", ".agents", ".aws", ".opencode"))
"""The files and folders in a worktree that a harness's sandbox may keep read-only."""

_REFS = ("for-each-ref", "--format=%(refname) %(objectname)")


class Imports:
    """Gives one private repository what it needs from the person's."""

    def __init__(self, team: TrustedSettings, private: PrivateRepository) -> None:
        self._team, self._private, self._person = team, private, team.git()
        self._ref = f"{PREFIX}{private.git_dir.name}"
        self.git = replace(self._person, folder=private.git_dir, confined_to=private)
        """A git for the private repository, which works even if the worktree is gone."""

    async def pin(self, tip: str) -> None:
        """Keep the person's `git gc` from all that the trunk's `tip` reaches."""
        await trio.to_thread.run_sync(self._copy_shallow)
        if (old := await self.pinned()) == tip:
            return
        if old and not await self._person.contains(tip, old):
            await self._copy([old], beyond=tip)
        await self._person.text(*NO_HOOKS, "update-ref", self._ref, tip)

    async def pinned(self) -> str | None:
        return await self._person.commit(self._ref)

    async def unpin(self) -> None:
        await self._person.run(*NO_HOOKS, "update-ref", "-d", self._ref)

    async def copy(self, revisions: Iterable[str], *options: str) -> None:
        """Copy the objects that `revisions` reach, and that the last `pin` does not."""
        await self._copy(revisions, *options, beyond=await self.pinned())

    async def show_trunk(self, branch: str, tip: str) -> list[str]:
        """Move the private copy of the trunk's branch to `tip`, which must be pinned.

        If the agent could not merge that, leave the copy, and return the files that are the cause.
        """
        ref, git = self._team.ref_of(branch), self.git.with_options(*NO_HOOKS)
        listed = await git.text("for-each-ref", "--format=%(objectname)%(HEAD)", ref)
        if (old := listed.strip()) == tip or old.endswith("*"):  # or the agent has checked it out
            return []
        base = (await git.run("merge-base", tip, "HEAD")).stdout.decode().strip()
        settings = await self._changed_settings(base, tip) if base else []
        if settings and old:
            return settings
        last = trio.Path(self._private.meta, "trunk")
        last_shown = await last.read_text() if await last.exists() else ""
        is_local = ref.startswith("refs/heads/")
        if is_local and old not in ("", base, last_shown) and not await git.contains(tip, old):
            await self.keep_if_alone(branch, old)
        shown = base if settings else tip
        await git.text("update-ref", "--no-deref", "-m", "rhizo: follow", ref, shown)
        await last.write_text(shown)
        if is_local and not old and branch == self._team.branch:
            await self._reserve(branch)
        own, original = map(self._team.git, (self._private.worktree, self._team.checkout))
        await submodules.supply(own, original, tip)
        return settings

    async def show_refs(self, refs: Collection[str]) -> None:
        """Make some remote-tracking refs as the person's repository has them, or lacks them."""
        assert all(each.startswith("refs/remotes/") for each in refs)

        async def read(git: Git) -> dict[str, str]:
            lines = (await git.text(*_REFS, *refs)).split("\n")
            return dict(line.split(" ") for line in lines if line)

        wanted, present = await gather(lambda: read(self._person), lambda: read(self.git))
        for ref in (each for each in refs if wanted.get(each) != present.get(each)):
            update = (*NO_HOOKS, "update-ref", "--no-deref")
            if commit := wanted.get(ref):
                await self.copy([commit, *([f"^{present[ref]}"] if ref in present else [])])
                await self.git.text(*update, ref, commit)
            else:
                await self.git.text(*update, "-d", ref)

    async def _reserve(self, branch: str) -> None:
        """Have git refuse to check out the landing branch, as it does in a linked worktree.

        An agent would take a commit on its copy for landed, and the copy could no longer be moved.
        """
        folder = self._private.meta / "tmp" / "reserved-for-landings"
        add = ("worktree", "add", "--quiet", "--no-checkout", "--lock", "--", str(folder), branch)
        await self.git.run(*NO_HOOKS, *add)

    async def keep_if_alone(self, branch: str, commit: str) -> str | None:
        """Before a branch is reset, make and return another for any commits that only it has.

        That the person's repository has them is not enough, since it may have no ref to them.
        """
        having = await self.git.text(*_REFS, f"--contains={commit}", "refs/heads")
        if having != f"refs/heads/{branch} {commit}":
            return None
        kept = f"kept-{commit[:12]}"
        await self.git.text(*NO_HOOKS, "update-ref", f"refs/heads/{kept}", commit)
        return kept

    async def show_tags(self, branch: str, tip: str) -> None:
        """Copy the trunk's tags, which `git describe` needs, and the remotes' copies of it."""
        remotes = (f"refs/remotes/*/{branch}", "refs/remotes/*/HEAD")
        listed = await self._person.text(*_REFS, "refs/tags", *remotes)
        # Finding the trunk's tags walks all of its history, so it waits for a change.
        seen = trio.Path(self._private.meta, "tags")
        digest = hashlib.sha256(os.fsencode(listed)).hexdigest()
        if not listed or (await seen.exists() and await seen.read_text() == digest):
            return
        tags = await self._person.text(*_REFS, f"--merged={tip}", "refs/tags")
        lines = (each for each in listed.split("\n") if each.startswith("refs/remotes/"))
        present = await self.git.text(*_REFS, "refs/tags", "refs/remotes")
        if new := sorted({*filter(None, tags.split("\n")), *lines} - {*present.split("\n")}):
            await self.copy(each.partition(" ")[2] for each in new)
            updates = os.fsencode("".join(f"update {each}\n" for each in new))
            await self.git.run(*NO_HOOKS, "update-ref", "--no-deref", "--stdin", stdin=updates)
        await seen.write_text(digest)

    async def _changed_settings(self, base: str, tip: str) -> list[str]:
        """Return the harness settings that the trunk has changed, and the worktree lacks so."""
        changed = await self.git.changed(base, tip) if base != tip else []
        if not (found := {n for n in changed if not HARNESS_SETTINGS.isdisjoint(n.split("/"))}):
            return []
        options = ("--cached", "-z", "--name-only", "--no-renames")
        return sorted(found & {*await self.git.fields("diff-index", *options, tip, "--")})

    async def _copy(self, revisions: Iterable[str], *options: str, beyond: str | None) -> None:
        excluded = [f"^{beyond}", f"^{beyond}^{{tree}}"] if beyond else []
        asked = "".join(f"{each}\n" for each in (*revisions, *excluded)).encode()
        listing = ("--objects", "--no-object-names", "--missing=allow-any", "--ignore-missing")
        found = (
            await self.git.text("rev-list", *listing, *options, "--stdin", stdin=asked)
        ).split()
        objects = self._private.git_dir / "objects"
        if wanted := await trio.to_thread.run_sync(_not_loose_in, objects, found):
            pack = ("pack-objects", "--quiet", str(objects / "pack" / "pack"))
            await self.git.text(*pack, stdin="".join(f"{each}\n" for each in wanted).encode())

    def _copy_shallow(self) -> None:
        """Follow the person's list of commits whose parents are missing, whenever that changes."""
        private = self._private
        source = private.common_dir / "shallow"
        if files.digest(source) == files.digest(private.meta / "shallow"):
            return
        for root in (private.git_dir, private.meta):
            if source.exists():
                files.copy_inside(source, root, "shallow")
            else:
                files.delete_inside(root, "shallow")


def _not_loose_in(objects: Path, ids: list[str]) -> list[str]:
    """Leave out the objects that the agent's own git has written."""
    return [each for each in ids if not os.path.lexists(f"{objects}/{each[:2]}/{each[2:]}")]
