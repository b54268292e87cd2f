"""What a sandbox adds to a worktree, and keeps read-only in it. tests/real has the harnesses."""

import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from rhizod.base import children
from rhizod.base.rpc.errors import Refused
from rhizod.harness.adapters.codex_starter import CodexStarter
from rhizod.harness.sessions.launch import Start
from rhizod.work.spawning import sandboxed_start
from rhizod.work.workspace import confinement, gate_sandbox, protected_folders

pytestmark = pytest.mark.slow

PLUGINS = ".opencode/plugins"


async def as_setup(worktree, script):
    worktree.team.had_unattended, env = True, worktree.team.env
    command, env = (await gate_sandbox.for_gate(worktree, env)).confine(["sh", "-c", script], env)
    return await children.run(command, env=env, cwd=worktree.folder, timeout=60)


async def test_folders_that_a_harness_trusts_hold_nothing_of_the_agents(person):
    person.init({f"{PLUGINS}/a/tui.js": "landed"})
    ann = await person.private()
    scratch = confinement.scratch_of(ann)

    async def protect():
        await protected_folders.protect(ann, scratch, [PLUGINS], ["host"])

    await as_setup(ann, f"echo own > {PLUGINS}/a/tui.js; git commit -qam Own; touch $TMPDIR/host")
    with pytest.raises(Refused, match=r"a/tui\.js outside the sandbox"):
        await protect()
    await as_setup(ann, f"git reset --hard @^; rm -r .opencode; ln -s {person.path}/.opencode")
    with pytest.raises(Refused, match="plugins outside the sandbox"):
        await protect()

    (ann.folder / ".opencode").unlink()
    person.sh("git checkout .", ann.folder)
    person.write({f"{PLUGINS}/a/tui.js": "being edited"})
    await protect()
    ran = await as_setup(ann, f"touch {PLUGINS}/b $TMPDIR/host/b")
    assert ran.output.count("Read-only file system") == 2


async def test_hooks_have_what_husky_and_pre_commit_installed_for_the_person(person):
    person.init({".pre-commit-config.yaml": "rev: v1\n"})
    person.write({".husky/_/.gitignore": "*", ".husky/_/pre-commit": "#!/bin/sh\necho No; exit 1"})
    person.sh("chmod +x .husky/_/pre-commit; git config core.hooksPath .husky/_")
    store = person.host.folder / ".cache/pre-commit"
    for name in ("installed/py_env/.install_state_v2", "cloned/setup.py", "unused/setup.py"):
        (store / name).parent.mkdir(parents=True)
        (store / name).touch()
    with closing(sqlite3.connect(store / "db.db")) as theirs, theirs:
        theirs.execute("CREATE TABLE repos (repo, ref, path, PRIMARY KEY (repo, ref))")
        for name, ref in (("installed", "v1"), ("cloned", "v1"), ("unused", "v2")):
            theirs.execute("INSERT INTO repos VALUES (?, ?, ?)", (name, ref, str(store / name)))

    ann = await person.private()
    ran = await as_setup(ann, "echo $PRE_COMMIT_HOME; git commit --allow-empty -m Mine")
    assert (ran.code, ran.output.splitlines()[-1]) == (1, "No") and not await ann.uncommitted()
    own_store = Path(ran.stdout.decode().strip())
    with closing(sqlite3.connect(own_store / "db.db")) as own:
        clones = {repo: Path(path) for repo, path in own.execute("SELECT repo, path FROM repos")}
    assert clones.pop("installed") == store / "installed"
    (copy,) = clones.values()
    assert copy.parent == own_store and (copy / "setup.py").exists()


async def test_with_no_sandbox_a_plain_codex_keeps_its_linked_worktree(person):
    person.init()
    person.write({"../bin/bwrap": "#!/bin/sh\necho No namespaces; exit 1"})
    (person.host.cwd / "bin/bwrap").chmod(0o755)
    person.host.env["PATH"] = f"{person.host.cwd}/bin:{person.host.env['PATH']}"
    (config := person.host.folder / ".codex/config.toml").parent.mkdir()
    config.write_text(f'projects."{person.path}".trust_level = "trusted"')
    ann = await person.linked()
    unset = dict.fromkeys(("model", "mode", "resume", "confinement", "socket"))
    start = Start("codex", "ann", ann.folder, person.path, person.host.env, "", **unset)
    installed = SimpleNamespace(starter=CodexStarter(), engine=SimpleNamespace(mode=None))
    record = SimpleNamespace(has_own_worktree=True, network=False)
    start = await sandboxed_start.confine(start, installed, record, ann)
    (shortfall,) = (await CodexStarter().launch(start)).shortfalls
    assert "can move your branches" in shortfall and "No namespaces" in shortfall
    assert not ann.record.is_private and person.path / ".git/refs" in start.confinement.writable
