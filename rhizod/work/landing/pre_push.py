"""Running the repository's pre-push hook as the last step of a check.

The push itself runs no hooks, since it has the person's login and a hook may run an agent's code.
"""

from dataclasses import replace

from rhizod.base.git import without_logins
from rhizod.base.rpc.errors import Refused
from rhizod.work.landing.records import Push
from rhizod.work.workspace import gate_sandbox, runner
from rhizod.work.workspace.gate_worktree import GateWorktree

# `git hook run` cannot give a hook its input before git 2.40.
_RUN = 'test ! -x "$0" || printf "%s\\n" "$3" | "$0" "$1" "$2"'


async def run(worktree: GateWorktree, push: Push) -> None:
    """Raise if the hook refuses the push. The worktree must be checked out and prepared."""
    upstream, git = worktree.team.upstream, replace(await worktree.git_for_hooks(), options=())
    if not (upstream and await runner.has_hook(git, "pre-push")):
        return
    hook = await git.text("rev-parse", "--path-format=absolute", "--git-path", "hooks/pre-push")
    url = without_logins(await git.text("remote", "get-url", "--push", "--", upstream.remote))
    ref = f"refs/heads/{push.branch}"
    update = f"{ref} {push.commit} {ref} {push.onto or '0' * len(push.commit)}"
    git = git.with_env(GIT_LFS_SKIP_PUSH="1")  # the push sends those objects
    sandbox = await gate_sandbox.for_gate(worktree, git.env)
    ran = await runner.run_hooks(
        [*runner.shell(_RUN), hook, upstream.remote, url, update], git, sandbox
    )
    if not ran.ok:
        message = runner.describe_failure("The pre-push hook", ran, sandbox)
        raise Refused("git_failed", message, "Fix what it reports, and land again.")
