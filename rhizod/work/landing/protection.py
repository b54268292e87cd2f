"""`land.protect`: the paths that an agent may change only with the person's approval."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import trio
from pathspec import GitIgnoreSpec

from rhizod.base.git import readable
from rhizod.core.config.files import LOCAL_NAME, WORKSPACE_NAMES
from rhizod.work.workspace.files import ignore_pattern
from rhizod.work.workspace.included import INCLUDE_FILE
from rhizod.work.workspace.trusted_settings import TrustedSettings

MOST_LISTED = 50

_RHIZO = (*WORKSPACE_NAMES, LOCAL_NAME, ".rhizo", INCLUDE_FILE, ".vine.json")
_HARNESSES = (
    *(".agents", ".claude", ".codex", ".copilot", ".cursor", ".gemini", ".opencode", ".pi"),
    *(".mcp.json", "opencode.json", "opencode.jsonc", ".vscode/mcp.json"),
    *(".github/hooks", ".github/copilot"),
)
_CI = (
    *(".github/workflows", ".github/actions", ".forgejo/workflows", ".gitea/workflows"),
    *(".gitlab-ci.yml", ".gitlab/ci", ".circleci", ".buildkite", ".woodpecker*", ".drone.yml"),
    *(".travis.yml", "Jenkinsfile", "azure-pipelines.yml", "bitbucket-pipelines.yml"),
)
_HOOKS = (".githooks", ".husky", ".pre-commit-config.yaml", "lefthook*.y*ml", ".lefthook*")
DEFAULTS = (*_RHIZO, *_HARNESSES, *_CI, *_HOOKS)


async def patterns_of(team: TrustedSettings) -> list[str]:
    """Return `land.protect`, or else the defaults and wherever this repository tracks its hooks."""
    if (configured := team.settings.land_protect) is not None:
        return configured
    hooks_path = await team.git().ask("config", "--type=path", "--get", "core.hooksPath")
    hooks = await trio.to_thread.run_sync(_hooks_in_checkout, team, hooks_path)
    return [*DEFAULTS, *map(ignore_pattern, hooks)]


async def among(paths: Iterable[str], patterns: list[str]) -> list[str]:
    """Return the first few of `paths` that are protected.

    Letter case is ignored, as it is on a Mac's disk. A folder's pattern also matches a link that
    takes the folder's place.
    """

    def match() -> list[str]:
        spec = _compiled(*patterns)
        return sorted(readable(each) for each in paths if spec.match_file(each.lower()))

    return (await trio.to_thread.run_sync(match))[:MOST_LISTED]


@lru_cache(maxsize=16)
def _compiled(*patterns: str) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(each.lower().rstrip("/") for each in patterns)


def _hooks_in_checkout(team: TrustedSettings, hooks_path: str | None) -> list[str]:
    """Return the hooks' folder and the files that hooks link to, if in the checkout. Reads disk."""
    folder = team.checkout / hooks_path if hooks_path else team.repository / "hooks"
    places = (each.resolve() for each in (folder, *filter(Path.is_symlink, folder.glob("*"))))
    checkout = team.checkout.resolve()
    return [str(each.relative_to(checkout)) for each in places if checkout in each.parents]
