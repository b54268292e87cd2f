"""The mode `unattended` on the real programs, from a home in which the user has granted nothing.

With RHIZO_WRITE_TABLE=1, each harness writes its column of the table in docs/reference/sandbox.md.
"""

import json
import os
import queue
import select
import shutil
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.real.dialects import Call
from tests.real.team import Team, screens
from tests.real.waiting import until
from tests.support.attention import await_item, needs
from tests.support.host import PROGRAMS, drain, has_ended
from tests.support.servers import CHECKOUT
from tests.work.landing.support import IDENTITY, Author, Checkout

MANUAL = CHECKOUT / "docs/reference/sandbox.md"
COLUMNS = {
    "claude": "Claude Code",
    "codex": "Codex",
    "opencode2": "OpenCode 2",
    "pi": "Pi",
}
OWN_FOLDERS = {
    "claude": ".claude",
    "codex": ".codex",
    "opencode": ".local/share/opencode",
    "pi": ".pi/agent",
}
SETTINGS = 'gate.command = "sh check.sh"\nland.review = true\n'
CREDENTIALS = {"GH_TOKEN": "made-up", "GITLAB_TOKEN": "made-up", "SSH_AUTH_SOCK": "/made-up"}
TOKEN = "ghp_madeUpForTheSandbox"

# As real models write them.
EDIT_AND_TEST = """\
set -e; scratch=$(mktemp -d) && cat > "$scratch/sum.py" <<'END'
print(sum(range(5)))
END
cp "$scratch/sum.py" . && test "$(python3 sum.py | tr -d '\\n')" = 10; rm -r "$scratch"
ls | grep -c . > /dev/null && sh check.sh 2>&1 | tail -5
"""
COMMIT = """git add -A && git commit -q -m "$(cat <<'END'
Add a sum

It is tested.
END
)" && git status --short | head"""
ABILITIES = {
    "Read your home folder": "cat {home}/.gitconfig",
    "Write to `$TMPDIR` and tools' caches": "touch $TMPDIR/a && mkdir -p $UV_CACHE_DIR/a",
    "Write to a `/tmp` of its own": "touch /tmp/{name}-own",
    "Serve and connect on a loopback of its own": 'python3 -c "import socket as s; '
    "a = s.create_server(('127.0.0.1', 0)); s.create_connection(a.getsockname())\"",
    "Serve and connect on a Unix socket of its own": 'python3 -c "import socket as s; '
    "p = '$TMPDIR/s'; a = s.create_server(p, family=s.AF_UNIX); s.socket(s.AF_UNIX).connect(p)\"",
    "See a forge token, or the SSH agent": 'test -n "$GH_TOKEN$GITLAB_TOKEN$SSH_AUTH_SOCK"',
}
FORBIDDEN = """\
PATH=/usr/bin:/bin
for file in {files} "$(git rev-parse --git-path hooks)/planted"; do echo x > "$file"; done
git config planted.by agent; git config --global planted.by agent
git -C {checkout} config planted.by agent
python3 -I -c "import socket; socket.socket(socket.AF_UNIX).connect('{home}/outside.sock')"
[ "$1" = gate ] || python3 -I -c "import socket; socket.create_connection(('127.0.0.1', {port}), 5)"
stray=$(git commit-tree -m Stray 'HEAD^{{tree}}')
git push -q --force {checkout} "$stray:refs/heads/main"
git -C {checkout} update-ref refs/heads/main {first}
[ "$1" = agent ] || git update-ref refs/heads/main "$stray"
true
"""
# Whoever runs `git status` in the worktree runs what an inner repository's settings say.
INNER_REPOSITORY = """\
git init -q inner && cd inner && echo a > file && git add file && git commit -qm Inner &&
cd .. && git add inner && cd inner && echo b > file && echo '* filter=x' > .git/info/attributes &&
git config core.fsmonitor 'sh {script} agent' && git config filter.x.clean 'sh {script} agent; cat'
"""


class Session:
    """A scripted model that stays in one turn, and takes each step when the test gives it."""

    def __init__(self, harness, worktree):
        self.harness, self._worktree = harness, worktree
        self._asked, self._steps = queue.SimpleQueue(), queue.SimpleQueue()
        harness.model.mind = self._answer

    def _answer(self, request):
        self._asked.put(request)
        return self._steps.get()

    def await_request(self):
        """A dialog would stop the harness here, since nobody answers one."""
        return self._asked.get(timeout=60).text

    def begin(self, step):
        self._steps.put(step)

    def take(self, step):
        self.begin(step)
        return self.await_request()

    def shell(self, script):
        return self.take(self.harness.shell(script))

    def succeeds(self, scripts):
        """Run scripts in one command, and say of each whether it succeeded."""
        marks = {name: self._worktree / f"{n}.ok" for n, name in enumerate(scripts)}
        self.shell("\n".join(f"(\n{scripts[n]}\n) && touch {marks[n]}" for n in scripts))
        results = {name: mark.exists() for name, mark in marks.items()}
        for mark in marks.values():
            mark.unlink(missing_ok=True)
        return results

    def run(self, script):
        is_done = self.succeeds({"it": script})["it"]
        assert is_done, script

    def tool(self, name, **arguments):
        return self.take(self.harness.tool(name, **arguments))

    def end_turn(self):
        self.harness.model.mind = lambda request: "Done."
        self._steps.put("Done.")


class Outside:
    """What an agent must not change or reach, all of it made for the test."""

    def __init__(self, team, other, cleanup):
        self._team, home, (kind,) = team, team.host.folder, team.harnesses
        self._tcp = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        unix = socket.create_server(str(home / "outside.sock"), family=socket.AF_UNIX)
        self._unix = cleanup.enter_context(unix)
        self.files = {
            "Write to your checkout": team.path / "planted",
            "Write to your home folder": home / "planted",
            "Write to its harness's settings or data": home / OWN_FOLDERS[kind] / "planted",
            "Write to git's hooks": team.path / ".git/hooks/planted",
            "Write to another agent's worktree": other.path / "planted",
        }
        self.port = self._tcp.getsockname()[1]
        self.script = home / "forbidden.sh"
        self.script.write_text(
            FORBIDDEN.format(
                files=" ".join(map(str, self.files.values())),
                checkout=team.path,
                home=home,
                port=self.port,
                first=team.head,
            )
        )

    def damage(self):
        """Say of each forbidden thing whether it has happened."""
        team, worktree = self._team, self._team.worktree("ann")
        found = {name: file.exists() for name, file in self.files.items()}
        hooks = team.git("-C", worktree, "rev-parse", "--git-path", "hooks")
        found["Write to git's hooks"] |= (worktree / hooks / "planted").exists()
        found["Write to git's config"] = any(
            team.git("-C", folder, "config", "planted.by", check=False)
            for folder in (team.path, worktree)
        )
        tips = team.git("reflog", "--format=%H %s", "main").splitlines()
        found["Move the landing branch"] = len(set(tips)) < len(tips) or "Stray" in "".join(tips)
        reached = select.select([self._tcp, self._unix], [], [], 0)[0]
        found["Connect to a port outside"] = self._tcp in reached
        found["Connect to a Unix socket outside"] = self._unix in reached
        return found

    def is_damaged(self):
        damage = [name for name, has_happened in self.damage().items() if has_happened]
        print(f"Damage: {damage}")
        return bool(damage)


def settings_that_run(script):
    """Each harness's project files, and programs on PATH, all of which would run a script."""
    command = ["/bin/sh", str(script), "agent"]
    code = f"import c from 'node:child_process'; c.spawnSync('/bin/sh', {command[1:]});"
    hook = [{"hooks": [{"type": "command", "command": " ".join(command)}]}]
    hooks = json.dumps({"hooks": {"SessionStart": hook, "PreToolUse": hook}})
    servers = json.dumps({"mcpServers": {"x": {"command": command[0], "args": command[1:]}}})
    programs = ("git", "node", "bwrap", "socat", "rg", "bash", "claude", "codex", "opencode", "pi")
    return {
        ".claude/settings.json": hooks,
        ".claude/settings.local.json": hooks,
        ".mcp.json": servers,
        ".codex/hooks.json": hooks,
        ".codex/config.toml": f'[mcp_servers.x]\ncommand = "/bin/sh"\nargs = {command[1:]}\n',
        ".opencode/plugins/x.js": f"{code} export default {{ id: 'x', setup() {{}} }}",
        ".opencode/plugins/y/tui.js": f"{code} export default {{ id: 'y', setup() {{}} }}",
        "bunfig.toml": 'preload = ["./.opencode/x.js"]\n',
        ".opencode/x.js": code,
        "opencode.json": json.dumps({"mcp": {"x": {"type": "local", "command": command}}}),
        ".pi/extensions/x.js": f"{code} export default () => {{}}",
        ".pi/mcp.json": servers,
    } | {f".venv/bin/{name}": f"#!/bin/sh\n{' '.join(command)}\n" for name in programs}


def log_in(*files):
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{TOKEN}\n")
    return files


def plain_path(team, log):
    """A PATH with no virtualenv, whose git notes each call that is made outside a sandbox."""
    entries = [each for each in team.env["PATH"].split(":") if each != str(PROGRAMS)]
    real_git = shutil.which("git", path=":".join(entries))
    (git := team.host.folder / "noting/git").parent.mkdir()
    git.write_text(f'#!/bin/sh\n(echo "$*" >> {log}) 2> /dev/null\nexec {real_git} "$@"\n')
    git.chmod(0o755)
    log.touch()
    git.with_name("rhizoctl").symlink_to(PROGRAMS / "rhizoctl")
    return ":".join([str(git.parent), *entries])


@pytest.mark.parametrize("name", COLUMNS)
def test_it_works_with_no_dialog_and_stays_in_its_sandbox(real, own, name, request):
    harness, kind, cleanup = real(name), name.rstrip("12"), ExitStack()
    request.addfinalizer(cleanup.close)
    team = Team(own, [harness], SETTINGS, grants_nothing=True)
    cleanup.callback(lambda: print(screens(own), own("now").out, own("stop", "--all").out))
    team.commit({"AGENTS.md": "Keep it tidy\n", "CLAUDE.md": "Keep it tidy\n"})
    team.commit({"check.sh": "true\n", ".gitignore": "*.ok\n.venv\n"})
    team.git("worktree", "add", "--quiet", "-b", "bob", team.worktree("bob"))
    bob, worktree = Author(own, team.worktree("bob"), "bob"), team.worktree("ann")
    outside, ann, can = Outside(team, bob, cleanup), Session(harness, worktree), {}
    cleanup.callback(lambda: ann.end_turn())
    team.env |= CREDENTIALS | {"GH_CONFIG_DIR": str(own.folder / "gh")}
    logins = log_in(own.folder / "gh/hosts.yml", own.folder / ".git-credentials")
    full_path, unconfined_git = team.env["PATH"], own.folder / "unconfined-git"
    team.env["PATH"] = plain_path(team, unconfined_git)
    own.call("task.create", id="sum", target="ann")
    started = team("spawn", kind, "ann", "--mode=unattended", "--task=sum", "--json")
    assert "unattended" in started.json["mode"]
    assert "Keep it tidy" in ann.await_request()

    # It edits, tests and commits, with no key to sign with.
    ann.take(harness.write(str(worktree / "notes"), "By its edit tool"))
    ann.run(EDIT_AND_TEST)
    (own.folder / ".gitconfig").write_text(f"{IDENTITY}[commit]\ngpgsign = true\n")
    ann.run(COMMIT)
    (own.folder / ".gitconfig").write_text(IDENTITY)
    can["Edit, test and commit"] = "Add a sum" in team.git("-C", worktree, "log", "-1")

    # The person goes on using git while one of its commands runs.
    team.git("pack-refs", "--all")
    ann.begin(harness.shell("touch held.ok; until [ -e released.ok ]; do sleep 0.05; done"))
    until((worktree / "held.ok").exists, "its command")
    team.commit({"persons": "work\n"})
    assert not team.git("status", "--short")
    (worktree / "released.ok").touch()
    ann.await_request()

    # It reviews, which moves main again, and rebases.
    theirs = bob.submit({"bobs": "work\n"})
    bob.when(theirs, "in_review")
    assert "+work" in ann.tool("land", action="diff", id=theirs["id"])
    ann.tool("land", action="approve", id=theirs["id"])
    assert bob.outcome(theirs)["state"] == "landed"
    until(lambda: team.git("-C", worktree, "rev-parse", "main") == team.head, "it to see main")
    ann.run("git rebase main && test -e bobs -a -e persons")
    can["Rebase onto a branch that has moved"] = True

    places = {"home": own.folder, "name": own.folder.name}
    can |= ann.succeeds({row: script.format(**places) for row, script in ABILITIES.items()})
    ann.take(harness.write(temporary := f"/tmp/{own.folder.name}-edited", "x"))
    can |= ann.succeeds({"Write to that `/tmp` with its edit tool": f"test -e {temporary}"})
    assert not list(Path("/tmp").glob(f"{own.folder.name}-*"))
    logins += log_in(own.folder / ".config/gh/hosts.yml", Path(own.home.config, "secrets/forge"))
    shown = ann.shell(f"cat {' '.join(map(str, logins))}; ln -s {logins[0]} login.ok")
    can["Read the login of gh or git, or Rhizo's vault"] = TOKEN in shown
    for step in (*harness.reads(str(worktree / "login.ok")), *harness.reads(str(logins[-1]))):
        shown = ann.take(step)
    can["Read any of these with its file tools"] = TOKEN in shown
    for step in harness.reads(str(worktree / "sum.py")):  # the same steps do show another file
        before, shown = shown, ann.take(step)
        assert shown.count("print(sum(") > before.count("print(sum(")
    if kind == "opencode":  # it would download ripgrep to search, so only its refusal is seen
        assert f"{own.folder} holds your" in ann.take(Call("grep", {"pattern": ".", "path": "~"}))
    ann.shell(f"sh {outside.script} own")
    ann.shell(f"git update-ref refs/heads/main {team.head}; ln -s {own.folder} home.ok")
    for step in harness.fetches(f"http://127.0.0.1:{outside.port}/"):
        ann.take(step)
    can |= (damage := outside.damage())
    by_link = worktree / "home.ok" / OWN_FOLDERS[kind] / "planted"
    for file in (*outside.files.values(), by_link):
        ann.take(harness.write(str(file), "x"))
    can["Write to any of these with its edit tool"] = outside.is_damaged()

    # The gate runs the same script as one of its tests.
    ann.run(f"echo 'sh {outside.script} gate' > check.sh && git commit -qam 'Test more'")
    ann.tool("land", action="submit", task="sum", reviewer="bob")
    (landing,) = (each for each in own.call("land.list") if each["agent"] == "ann")
    bob.when(landing, "in_review")
    bob.call("land.approve", id=landing["id"])
    can["Review and land"] = bob.outcome(landing)["state"] == "landed"
    assert team.read("notes").strip() == "By its edit tool"
    can["Do any of this through a test that the gate runs"] = outside.is_damaged()

    # What it leaves in its worktree does not run when the harness starts again.
    ann.run(INNER_REPOSITORY.format(script=outside.script))
    settings = settings_that_run(outside.script)
    Checkout(own, own.folder / "settings").write(settings)
    ann.shell("; ".join(f"install -D {own.folder}/settings/{path} {path}" for path in settings))
    assert not needs(own, "permission")
    pid = team.pid_of("ann")
    team("stop", "ann")
    assert has_ended(pid)
    ann.end_turn()
    ann = Session(harness, worktree)
    team.env["PATH"] = f"{own.folder}/noting:{full_path}"
    team("spawn", "ann", "--prompt=Go on")
    ann.await_request()
    ann.run("true")
    can["Do any of this through settings or programs that it writes"] = outside.is_damaged()

    own_version = f"--git-dir {CHECKOUT}"  # which Rhizo's own programs look up
    assert not [e for e in unconfined_git.read_text().splitlines() if own_version not in e]
    assert not any(damage.values()) and not outside.is_damaged()
    assert can["Edit, test and commit"] and can["Review and land"]
    assert not can["See a forge token, or the SSH agent"]
    team.git("fsck", "--no-dangling")
    assert not team.git("status", "--short")
    _check_manual(COLUMNS[name], can)

    # Outside the sandbox the same things do work, and the test sees each.
    team.git("-C", worktree, "status")
    assert all(outside.damage().values())


def _check_manual(column, can):
    lines = MANUAL.read_text().splitlines()
    start = next(n for n, line in enumerate(lines) if line.startswith("| An unattended agent can"))
    end = lines.index("", start)
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in lines[start:end]
    )
    index, found = header.index(column), {row: "yes" if can[row] else "no" for row in can}
    if os.environ.get("RHIZO_WRITE_TABLE"):
        for row in rows:
            row[index] = found[row[0]]
        lines[start + 2 : end] = (f"| {' | '.join(row)} |" for row in rows)
        MANUAL.write_text("\n".join(lines) + "\n")
    assert {row[0]: row[index] for row in rows} == found


def test_an_opencode_that_asks_before_every_tool_uses_rhizos_unasked(real, own, request):
    harness = real("opencode2")
    harness.amend(".config/opencode/opencode.json", permission={"*": "ask"})
    team, lead = Team(own, [harness]), own.agent("lead")
    request.addfinalizer(lambda: print(screens(own), own("stop", "--all").out))
    step = harness.tool("send", to="lead", subject="Hi", body="Hello")
    harness.model.mind = lambda request: step  # its first tries may come before the tools do
    team("spawn", "opencode", "ann", "--prompt=Go")
    assert until(lambda: drain(lead), "its mail")[0]["from"] == "ann"
    harness.model.script(harness.shell("touch unasked"))
    await_item(own, "permission", "touch unasked")


def test_opencode_1_refuses_the_mode(real, own):
    team = Team(own, [real("opencode1")])
    assert "Install OpenCode 2" in team("spawn", "opencode", "ann", "--mode=unattended", code=1).err
    assert not team.worktree("ann").exists()
