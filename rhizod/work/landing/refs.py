"""The ref that keeps a submitted commit from `git gc` until its landing ends."""

from rhizod.base.git import NO_HOOKS, Git
from rhizod.work.landing.records import Landings, StoredLanding

PREFIX = "refs/rhizo/landings/"


async def update(git: Git, landings: Landings, landing: StoredLanding) -> None:
    """Create the ref of an open landing, or delete the ref of an ended one.

    A git failure is ignored, since it must not hold up the landing. `repair` corrects it later.
    """
    if landing.is_open:
        await git.run(*NO_HOOKS, "update-ref", f"{PREFIX}{landing.id}", landing.commit)
    if not landings.find(landing.id).is_open:  # the landing may have ended meanwhile
        await git.run(*NO_HOOKS, "update-ref", "-d", f"{PREFIX}{landing.id}")


async def repair(git: Git, landings: Landings) -> None:
    """Bring all refs in line with their landings, as after a crash."""
    present = (await git.text("for-each-ref", "--format=%(refname)", PREFIX)).split()
    for landing in landings.all():
        has_ref = f"{PREFIX}{landing.id}" in present
        if landing.repository == git.folder and landing.is_open != has_ref:
            await update(git, landings, landing)
