"""Checks of a repository that has `land.upstream`. None makes a request."""

import re
import shutil

import trio

from rhizoctl.common.findings import Check, Finding
from rhizod.base.git import without_logins
from rhizod.base.rpc.errors import Refused
from rhizod.core.agents.caller import Caller
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.forge import forges
from rhizod.work.upstream.remote import Remote
from rhizod.work.workspace.confinement import fetcher_of
from rhizod.work.workspace.trusted_settings import TRUST_HINT, TrustedSettings, TrustedSettingsStore

_UPSTREAM, _GH = Check("upstream"), Check("gh")
_TOKEN_IN_URL = re.compile(r"https?://(?:[^/@:]{0,500}:|gh[opsu]_|github_pat_)[^/@]{1,500}@")


async def check(caller: Caller) -> list[Finding]:
    daemon = caller.daemon
    team = daemon.service(TrustedSettingsStore).of(caller.repository)
    if not (team and team.upstream):
        return []
    found = [await _check_remote(daemon, team)]
    return [*found, await _check_gh(daemon, team)] if team.uses_pull_requests else found


async def _check_remote(daemon: Daemon, team: TrustedSettings) -> Finding:
    try:
        name = (await Remote.of(daemon, team)).upstream.remote
        if team.uses_pull_requests:
            await forges.of(daemon, team)
        url = await team.git().text("remote", "get-url", "--", name)
    except Refused as error:
        sync = ("rhizoctl", "land", "sync")
        return _UPSTREAM.failure("upstream_unusable", error.message, error.hint, *sync)
    if _TOKEN_IN_URL.match(url):
        message = f"The URL of {name} holds a token, which the gate and every agent can read."
        fix = "Take it out with `git remote set-url`, and let a credential helper supply it."
        return _UPSTREAM.warning("token_in_url", message, fix, "gh", "auth", "setup-git")
    query = ("config", "--get-urlmatch", "credential.helper", without_logins(url))
    helper = (await team.git().run(*query)).stdout.split()[:1] if url.startswith("http") else []
    if team.is_confined and helper == [b"store"]:
        message = "Git's `store` helper replaces its file at each fetch, so a sandbox may show it."
        fix = "Use another credential helper, and delete that file."
        return _UPSTREAM.warning("login_exposed", message, fix, "gh", "auth", "setup-git")
    return _UPSTREAM.ok(f"Rhizo follows {team.upstream}. `rhizoctl land sync` tries the login.")


async def _check_gh(daemon: Daemon, team: TrustedSettings) -> Finding:
    fetcher = fetcher_of(daemon)
    path = f"{team.git_env.get('PATH', '')}:{fetcher.folder}/gh/bin"
    if program := await trio.to_thread.run_sync(lambda: shutil.which("gh", path=path)):
        return _GH.ok(f"It is {program}.")
    if fetcher.is_allowed:
        return _GH.ok("It is not on PATH, and will be fetched from conda-forge.")
    message, fix = "It is not on PATH, and fetch_server is off.", f"Install it, and {TRUST_HINT}"
    return _GH.failure("gh_missing", message, fix, "rhizoctl", "config", "trust")
