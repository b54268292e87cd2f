"""The settings for landing and spawning in a repository.

The values in force are those that were last trusted from outside any session.
"""

import json
import re
from typing import Annotated, Literal

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StringConstraints

from rhizod.base import names
from rhizod.base.rpc.registry import Model
from rhizod.core.config.declarations import SECONDS, TEAM, setting

UNATTENDED = "unattended"
"""Rhizo's own mode, in which an agent is asked nothing and a sandbox confines it."""

_NOT_IN_A_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|^[-./]|[./]$")
_GITHUB_REPOSITORY = re.compile(r"(\w[\w.:-]{0,252}/)?\w[\w-]{0,99}/[\w.-]{1,100}", re.ASCII)


def _branch(name: str) -> str:
    if name in ("", "@", "HEAD") or name.startswith("refs/") or _NOT_IN_A_BRANCH.search(name):
        raise ValueError('must be the name of a local branch, such as "main"')
    return name


def _remote_branch(name: str) -> str:
    remote, _, branch = name.partition("/")
    is_valid = remote and branch and not any(map(_NOT_IN_A_BRANCH.search, (remote, branch)))
    if not is_valid or remote in ("refs", "remotes") or branch == "HEAD":
        raise ValueError('must be a remote and one of its branches, such as "origin/main"')
    return name


def _github_repository(name: str) -> str:
    if not _GITHUB_REPOSITORY.fullmatch(name):
        raise ValueError('must be OWNER/NAME or HOST/OWNER/NAME, such as "acme/shop"')
    return name


def _keyword(value: object) -> object:
    return "-".join(value.lower().replace("_", " ").split()) if isinstance(value, str) else value


def _switch_or_name(value: object) -> object:
    switches = {"true": True, "1": True, "false": False, "0": False, "": False}
    return switches.get(value.strip().lower(), value) if isinstance(value, str) else value


def _pattern(text: str) -> str:
    pattern = re.sub(r"^\./", "/", text.strip())  # git would match nothing with `./`
    if pattern.startswith(("!", "~")) or ".." in pattern.split("/") or not pattern.strip("/*."):
        raise ValueError('must name files or folders in the repository, such as "target"')
    try:
        GitIgnoreSpec.from_lines([pattern.lower().rstrip("/")])
    except (ValueError, re.error):
        raise ValueError("must be a pattern as in .gitignore") from None
    return pattern


def _words(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Allowance = Annotated[int, Field(ge=0, le=2**53)]
"""How much of something may be used. Zero means no limit."""

Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Line = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]+$", max_length=4096)]
Patterns = Annotated[
    list[Annotated[Line, AfterValidator(_pattern)]], BeforeValidator(_words), Field(max_length=200)
]
"""Paths in the repository, in the syntax of `.gitignore`."""

Option = Annotated[
    str, StringConstraints(pattern=r"^[^\s\x00-\x1f-][^\x00-\x1f]*$", max_length=200)
]
"""A value for a harness's command line, where it must not be mistaken for a flag."""


class Engine(Model):
    """A harness, with the model and mode to run it in."""

    model_config = ConfigDict(extra="forbid")

    harness: Annotated[str, StringConstraints(to_lower=True, max_length=64)]
    model: Option | None = None
    mode: Option | None = None

    def succeeded_by(self, other: "Engine") -> "Engine":
        """Return `other`, still unattended if this is and `other` names no mode of its own."""
        stays_confined = self.mode == UNATTENDED and not other.mode
        return other.model_copy(update={"mode": UNATTENDED}) if stays_confined else other


def _engine(value: object) -> object:
    return {"harness": value} if isinstance(value, str) else value


Context = Literal["fresh", "keep"]
"""Whether each of an agent's tasks gets a new conversation and branch, or all share one."""


class Member(Engine):
    """One agent of the `team` setting."""

    tags: Annotated[list[str], BeforeValidator(_words)] = []
    fallback: Annotated[Engine | None, BeforeValidator(_engine)] = None
    context: Context = "fresh"
    network: bool = False
    """In the mode `unattended`, the agent's commands may use the network."""


def _table(value: object) -> object:
    return json.loads(value) if isinstance(value, str) else value


def _name(name: str) -> str:
    if not names.is_normal(name):
        raise ValueError("is not a name that an agent can have")
    return name


Members = dict[Annotated[str, AfterValidator(_name)], Annotated[Member, BeforeValidator(_engine)]]


class TeamKeys(Model):
    land_branch: Annotated[Annotated[str, AfterValidator(_branch)] | None, TEAM] = setting(
        None,
        "The branch that `land` moves. Unset means that landing is off, or is by pull request.",
        alias="land.branch",
    )
    land_upstream: Annotated[Annotated[str, AfterValidator(_remote_branch)] | None, TEAM] = setting(
        None,
        "The remote branch to follow, such as `origin/main`. Unset means that nothing is fetched.",
        alias="land.upstream",
    )
    land_via: Annotated[Literal["branch", "pull-request"], BeforeValidator(_keyword), TEAM] = (
        setting(
            "branch",
            "`branch` moves `land.branch`. `pull-request` pushes each change as a pull request.",
            alias="land.via",
        )
    )
    github_repo: Annotated[Annotated[str, AfterValidator(_github_repository)] | None, TEAM] = (
        setting(
            None,
            "`[HOST/]OWNER/NAME` for pull requests. Unset means what the remote's URL implies.",
            alias="github.repo",
        )
    )
    land_review: Annotated[bool | str, BeforeValidator(_switch_or_name), TEAM] = setting(
        False,
        "Who reviews each landing: an agent's name, `@TAG`, or `human` for you. `true` "
        "means another spawned agent, or you if there is none.",
        alias="land.review",
    )
    land_protect: Annotated[Patterns | None, TEAM] = setting(
        None,
        "Paths whose changes always need your review. The default is the settings of "
        "Rhizo, the harnesses and CI, and tracked git hooks.",
        alias="land.protect",
    )
    land_batch: Annotated[int, TEAM] = setting(
        8, "The most changes that one run of the gate checks.", alias="land.batch", ge=1, le=100
    )
    land_env: Annotated[list[Variable] | None, BeforeValidator(_words), TEAM] = setting(
        None,
        "Names of further environment variables to give the gate and `worktree.setup`. "
        "Their values are stored when you trust the settings.",
        alias="land.env",
    )
    land_timeout: Annotated[int, TEAM, SECONDS] = setting(
        1800,
        "Seconds that the gate, or `worktree.setup`, may take.",
        alias="land.timeout",
        ge=1,
        le=86400,
    )
    worktree_setup: Annotated[str | None, TEAM] = setting(
        None,
        "A shell command that prepares a worktree, as by installing dependencies.",
        alias="worktree.setup",
    )
    worktree_setup_inputs: Annotated[Patterns | None, TEAM] = setting(
        None,
        "All the files that `worktree.setup` reads. Setup is skipped while they are "
        "unchanged. Leave this unset if setup builds your own code.",
        alias="worktree.setup_inputs",
    )
    worktree_folder: Annotated[Line | None, TEAM] = setting(
        None,
        "Where agents' worktrees are made. Unset means `../REPOSITORY.worktrees`.",
        alias="worktree.folder",
    )
    gate_retries: Annotated[int, TEAM] = setting(
        1,
        "Times that the gate is run again on a failing change before its author is told.",
        alias="gate.retries",
        ge=0,
        le=10,
    )
    gate_keep: Annotated[Patterns | None, TEAM] = setting(
        None,
        "Build caches to keep between runs of the gate, as patterns like `.gitignore`'s.",
        alias="gate.keep",
    )
    gate_sandbox: Annotated[bool, TEAM] = setting(
        True,
        "Confine setup, the gate and git hooks where they may run an unattended agent's code.",
        alias="gate.sandbox",
    )
    budget_task_minutes: Annotated[Allowance, TEAM] = setting(
        120,
        "Minutes of working time after which a task stalls. 0 means no limit.",
        alias="budget.task_minutes",
    )
    budget_task_tokens: Annotated[Allowance, TEAM] = setting(
        0, "Tokens after which a task stalls. 0 means no limit.", alias="budget.task_tokens"
    )
    budget_daily_tokens: Annotated[Allowance, TEAM] = setting(
        0,
        "Tokens that spawned agents may use in a day. After that, no task is given out "
        "until midnight. 0 means no limit.",
        alias="budget.daily_tokens",
    )
    team: Annotated[Members | None, BeforeValidator(_table), TEAM] = setting(
        None,
        "The agents that `spawn --team` starts, by name. Each has a `harness`, and may "
        "have `model`, `mode`, `tags`, `fallback`, `context` and `network`.",
    )
    max_spawned: Annotated[int, TEAM] = setting(
        8, "Spawned agents that may run at once on this host.", ge=0, le=1000
    )
