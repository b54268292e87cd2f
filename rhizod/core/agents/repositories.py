"""The repositories that this host has seen, and the projects that belong to each."""

import time
from pathlib import Path

from rhizod.base import disk, names
from rhizod.base.repository import Repository
from rhizod.base.rpc.registry import Model
from rhizod.core.agents.checkout import Checkout, ask_git
from rhizod.core.agents.project_names import Claim, Claims, project_for
from rhizod.core.config.settings import DAY, Settings, redact_url
from rhizod.core.daemon.projects import FORGET_AFTER, Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.core.store.scripts import script

RECHECK_AFTER = 60
MAX_CLAIMS = 100


@script("agents/claim_name")
async def _claim_name(
    project: Project, /, *, value: str | None = None, expected: str | None = None
) -> str: ...


class KnownRepository(Model):
    """What this host remembers about one repository."""

    name: str
    """The folder name under which it was first seen. A linked worktree cannot always find that."""
    worktree: str
    suffixed: dict[str, str] = {}
    """The suffixed project name that replaces `name`, by key prefix and server."""
    projects: dict[str, str] = {}
    """Names of its projects, by project key. Their file locks are relative to its root."""
    used_at: float = 0


class Repositories:
    """This host's known repositories, by git common directory."""

    def __init__(self, daemon: Daemon) -> None:
        self._projects = daemon.service(Projects)
        self._known = daemon.database.table("repositories", KnownRepository)
        self._recheck_at: dict[tuple[str, str], float] = {}
        self._homes: dict[str, set[str]] = {}
        for key, known in self._known.items():
            if known.used_at < time.time() - FORGET_AFTER:
                del self._known[key]
                continue
            for project_key in known.projects:
                self._homes.setdefault(project_key, set()).add(key)

    def project_name(self, checkout: Checkout, settings: Settings) -> str:
        """Return the project name that a repository gets, as last decided by `claim`."""
        known = self._of(checkout)
        return known.suffixed.get(_bus(settings), known.name) if known.suffixed else known.name

    def is_suffixed(self, checkout: Checkout, project: Project) -> bool:
        known = self._known.get(checkout.key)
        return known is not None and project.name in known.suffixed.values()

    def repositories_of(self, project: Project) -> frozenset[str]:
        """Return the `common_dir` of each repository that a project belongs to."""
        return frozenset(self._homes.get(project.key, ()))

    def projects_in(self, common_dir: str) -> list[Project]:
        known, served = self._known.get(common_dir), self._projects.served
        return [served[key] for key in known.projects if key in served] if known else []

    def worktrees_of(self, project_name: str) -> list[str]:
        homes = (each for each in self._known.values() if project_name in each.projects.values())
        return [each.worktree for each in homes]

    def add_project(self, checkout: Checkout, project: Project) -> None:
        """Record that a project belongs to a repository."""
        known, now = self._of(checkout), time.time()
        if project.key not in known.projects or known.used_at < now - DAY:
            projects = known.projects | {project.key: project.name}
            self._save(checkout, known, projects=projects, worktree=str(checkout.main), used_at=now)
            self._homes.setdefault(project.key, set()).add(checkout.key)

    async def claim(self, checkout: Checkout, settings: Settings) -> None:
        """Decide a repository's project name, against other repositories of the same name."""
        known, bus = self._of(checkout), _bus(settings)
        if time.monotonic() < self._recheck_at.get((bus, checkout.key), 0):
            return
        plain = self._projects.view(known.name, settings)
        stored, value = await _claim_name(plain), None
        while stored != value:
            claims = (plain.unseal(Claims, stored, "claims") or Claims()).claims
            earlier, ours, later = await _revise(
                plain, claims, checkout.key, has_suffix=bus in known.suffixed
            )
            ours.project = known.suffixed.get(bus, ours.project)
            ours.project = project_for(known.name, ours, earlier)
            revised = [*earlier, ours, *later][-MAX_CLAIMS:]
            if revised == claims:
                break
            value = plain.seal(Claims(claims=revised), "claims")
            stored = await _claim_name(plain, value=value, expected=stored)
        known = self._of(checkout)
        if ours.project != known.suffixed.get(bus, known.name):
            suffixed = {key: name for key, name in known.suffixed.items() if key != bus}
            suffixed |= {bus: ours.project} if ours.project != known.name else {}
            self._save(checkout, known, suffixed=suffixed, used_at=time.time())
        # A repository with no commits yet may turn out to be unrelated, so keep checking it.
        if not earlier or all(each.roots for each in (*earlier, ours)):
            self._recheck_at[bus, checkout.key] = time.monotonic() + RECHECK_AFTER

    def _of(self, checkout: Checkout) -> KnownRepository:
        known = self._known.get(checkout.key)
        return known or KnownRepository(name=names.slug(checkout.name), worktree=str(checkout.main))

    def _save(self, checkout: Checkout, known: KnownRepository, **changes: object) -> None:
        self._known[checkout.key] = known.model_copy(update=changes)


def _bus(settings: Settings) -> str:
    return f"{settings.prefix} {redact_url(settings.redis_url or '')}"


async def _revise(
    project: Project, claims: list[Claim], common_dir: str, *, has_suffix: bool
) -> tuple[list[Claim], Claim, list[Claim]]:
    """Update the claims, and return those before this repository's, its own, and those after."""
    daemon, now = project.member.daemon, time.time()
    claims = [each for each in claims if each.checked_at > now - FORGET_AFTER]
    places = [(each.daemon, each.common_dir) for each in claims]
    if is_new := (place := (daemon, common_dir)) not in places:
        places.append(place)
        claims.append(
            Claim(
                daemon=daemon,
                common_dir=common_dir,
                roots=[],
                remotes=[],
                project=project.name,
                checked_at=now,
            )
        )
    position = places.index(place)
    # Finding roots takes seconds in a long history. On a private server no other host needs them.
    needs_roots = position > 0 or has_suffix or bool(project.settings.redis_url)
    earlier = []
    for claim in claims[:position]:
        try:
            if claim.daemon == daemon:
                claim = await _refresh(claim, roots=is_new or not claim.roots)
        except disk.Unreadable as error:
            if error.code == "folder_gone":
                continue
        earlier.append(claim)
    ours = claims[position]
    if is_stale := ours.checked_at < now - DAY:
        ours = ours.model_copy(update={"checked_at": now})
    ours = await _refresh(ours, roots=needs_roots and (is_stale or not ours.roots))
    return earlier, ours, claims[position + 1 :]


async def _refresh(claim: Claim, *, roots: bool) -> Claim:
    """Read a claim's remotes again and, with `roots`, its root commits."""
    folder = Path(claim.common_dir)

    def read() -> tuple[list[str], bool]:
        (folder / "HEAD").stat()
        repository = Repository(folder, folder, folder)
        return sorted({*repository.remotes.values()}), repository.is_shallow

    remotes, is_shallow = await disk.read(folder, read)
    found = [] if is_shallow else await _roots(folder) if roots else claim.roots
    return claim.model_copy(update={"remotes": remotes, "roots": found})


async def _roots(git_dir: Path) -> list[str]:
    tips = ("--ignore-missing", "--branches", "--remotes", "HEAD", "--")
    return (await ask_git(git_dir, "rev-list", "--max-parents=0", "--reverse", *tips)).split()[:20]
