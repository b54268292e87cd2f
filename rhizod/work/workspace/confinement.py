"""What a confined command may write: its worktree, and temporary folders and caches of its own.

A cache that two worktrees shared would let one agent change the code that another, the gate or the
person runs. So each worktree has its own, and they are removed with it.
"""

from contextlib import suppress
from pathlib import Path

import trio

from rhizod.base import credential_files
from rhizod.base.conda import Fetcher
from rhizod.base.rpc.errors import Refused
from rhizod.base.sandbox import Confinement
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.workspace import isolation, protected_folders
from rhizod.work.workspace.records import WorktreeRecords
from rhizod.work.workspace.worktrees import Worktree

_CACHES = {
    "XDG_CACHE_HOME": "",
    "UV_CACHE_DIR": "uv",
    "UV_TOOL_DIR": "uv-tools",
    "PIP_CACHE_DIR": "pip",
    "POETRY_CACHE_DIR": "poetry",
    "PRE_COMMIT_HOME": "pre-commit",
    "npm_config_cache": "npm",
    "npm_config_store_dir": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-global",
    "SPAWN_WRAP_SHIM_ROOT": "",  # nyc up to 14 and tap would otherwise write to the home folder
    "BUN_INSTALL_CACHE_DIR": "bun",
    "DENO_DIR": "deno",
    "GOCACHE": "go-build",
    "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod",
    "CARGO_HOME": "cargo",
    "CCACHE_DIR": "ccache",
    "GRADLE_USER_HOME": "gradle",
    "NUGET_PACKAGES": "nuget",
    "COMPOSER_CACHE_DIR": "composer",
}
"""The variables that name a tool's cache, and each one's folder."""
_SETTINGS_AMONG_CACHES = ("cargo/config.toml", "gradle/gradle.properties")
"""Files that a tool looks for beside its cache. The user's are in the home folder, after a dot."""


async def of(worktree: Worktree, *, network: bool) -> Confinement:
    """Return the confinement for commands in a worktree, and make its folders.

    Call it after `worktree.environment`, which makes the virtualenvs that installers write to.
    """
    daemon, team = worktree.daemon, worktree.team
    scratch = scratch_of(worktree)
    temporary, caches = scratch / protected_folders.TEMPORARY, scratch / "cache"

    def make_folders() -> list[Path]:
        temporary.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):  # once a command has had the folder, it may hold any link
            caches.mkdir(mode=0o700)
            _link_settings(caches, Path(team.env.get("HOME", "/")))
        return isolation.install_folders(scratch / "isolation")

    try:
        virtualenvs = await trio.to_thread.run_sync(make_folders)
        protected = await trio.to_thread.run_sync(protected_folders.of, worktree, scratch)
    except OSError as error:
        hint = "Free space on that disk, and check the folder's permissions."
        message = f"Cannot write in {scratch}: {error.strerror}."
        raise Refused("cannot_write", message, hint) from None
    git_writable, git_read_only = await worktree.git_paths()
    variables = {name: str(caches / folder) for name, folder in _CACHES.items()}
    variables["UV_LINK_MODE"] = "copy"  # no hard link can cross from one mount to another
    return Confinement(
        writable=(worktree.folder, *git_writable, temporary, caches, *virtualenvs),
        read_only=(*git_read_only, *protected),
        hidden=(*daemon.secret_files, *credential_files.named_by(team.git_env)),
        network=network,
        variables=variables | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temporary)),
        temporary=temporary,
        needed=(team.checkout, team.repository),
        socket_folders=(Path(daemon.home.run),),
        fetcher=fetcher_of(daemon),
    )


def scratch_of(worktree: Worktree) -> Path:
    return worktree.daemon.service(WorktreeRecords).scratch_of(worktree.record)


def fetcher_of(daemon: Daemon) -> Fetcher:
    return Fetcher(Path(daemon.home.data), daemon.settings().fetch_server, daemon.progress)


def _link_settings(caches: Path, home: Path) -> None:
    for name in _SETTINGS_AMONG_CACHES:
        if (theirs := home / f".{name}").exists():
            (caches / name).parent.mkdir()
            (caches / name).symlink_to(theirs)
