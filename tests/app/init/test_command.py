"""`rhizoctl init`, from a repository that has never heard of Rhizo to its first landing."""

import json
import os

import pytest

from tests.app.init.project import FILES, GATE, Project, add_program
from tests.support.progress import read_until
from tests.work.spawning.conftest import install_stand_ins


@pytest.fixture
def project(own):
    return Project(own)


def answering(project, *answers, flags=(), code=0):
    """Run `init` at a terminal, on which these lines have been typed."""
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal, "rb") as stdin:
        keys.write("".join(f"{each}\n" for each in answers).encode())
        return project.host.start("init", *flags, cwd=project.path, stdin=stdin).finish(code)


def test_three_commands_start_a_team_whose_good_work_lands(own):
    install_stand_ins(own)
    (own.folder / "bin/opencode").unlink()  # confined as OpenCode is, it could not note its start
    project = Project(own, FILES | {"Makefile": f"test:\n\t{GATE}\n"})
    project.add_origin()
    tip, printed = project.head, project("init", "--yes", cwd=project.path / "docs").out
    assert "PASSED" in printed and printed.endswith("  rhizoctl spawn --team\n")
    assert (project.head, project.git("status", "--porcelain")) == (tip, "")
    try:
        project("task", "create", "first", "Do it")
        started = project("spawn", "--team", "--json").json
        assert [each["started"]["mode"] for each in started] == ["unattended"] * 2
    finally:
        project("stop", "--all")

    ann = project.author("ann")
    ann.commit({"good": ""})
    assert "differs" not in project("land", cwd=ann.path).err
    assert ann.land({"broken": ""})["state"] == "failed"
    assert (project.path / "good").exists() and not (project.path / "broken").exists()
    assert project.git("rev-parse", "origin/main") == tip


@pytest.mark.parametrize("untracked", [None, ".rhizo.toml", ".rhizo.local.toml"])
def test_the_person_can_land_from_their_own_checkout_at_once(project, untracked):
    project.git("switch", "--quiet", "--create", "mine")
    commit = project.commit({"good": ""})
    project.write({untracked: "gate.retries = 1\n"} if untracked else {})
    assert "not committed" not in project.init().out
    project("land")
    assert project.git("rev-parse", "main") == commit


def test_a_second_run_changes_nothing(project):
    project.init()
    before = [project.read(name) for name in (".rhizo.toml", ".git/info/exclude")]
    assert "These settings exist" in project("init", "--yes").out
    assert [project.read(name) for name in (".rhizo.toml", ".git/info/exclude")] == before


def test_committed_settings_are_kept_and_the_rest_go_beside_them(project):
    shared = f'# Ours\n[gate]\ncommand = "{GATE}"\n\n[team.api]\nharness = "gemini"\n'
    project.commit({".rhizo.toml": shared})
    project("init", "--yes")
    assert project.read(".rhizo.toml") == shared and not project.git("status", "--porcelain")
    assert project.settings(".rhizo.local.toml") == {"land": {"branch": "main"}}
    assert project.author("ann").land({"good": ""})["state"] == "landed"


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        (["--yes"], 1, "--gate"),
        (["--yes", "--gate", "echo ok"], 2, "would pass any change"),
        (["--yes", "--gate", " "], 2, "gate"),
        (["--gate", GATE], 2, "Add --yes"),
        (["--gate", GATE, "--dry-run"], 0, f'gate.command = "{GATE}"'),
    ],
)
def test_nothing_changes_without_a_gate_and_consent(project, flags, code, said):
    add_program(project.host, "pi")
    ran = project("init", *flags, code=code)
    assert said in ran.out + ran.err
    assert project.is_untouched and not (project.host.folder / ".pi").exists()


def test_it_asks_for_the_commands_that_it_cannot_find(project):
    ran = answering(project, "touch prepared", "true", f"test -e prepared && {GATE}", "y")
    assert "would pass any change" in ran.err and "PASSED" in ran.out
    assert project.settings()["worktree"] == {"setup": "touch prepared"}


def test_saying_no_changes_nothing(project):
    answering(project, "n", flags=("--gate", GATE), code=1)
    assert project.is_untouched


def test_an_edit_made_while_it_asks_is_neither_overwritten_nor_trusted(project):
    edit, (keyboard, terminal) = 'gate.command = "sh mine.sh"\n', os.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal, "rb") as stdin:
        init = project.host.start("init", "--gate", GATE, cwd=project.path, stdin=stdin)
        read_until(init.stderr, "Go ahead")
        project.write({".rhizo.toml": edit + "gate.sandbox = false\n"})
        keys.write(b"y\n")
        assert "have changed since" in init.finish(1).err
    assert project.read(".rhizo.toml").startswith(edit)
    project("land", "check", code=1)


def test_pull_requests_are_the_persons_choice_at_first_or_later(project):
    add_program(project.host, "gh", "exit 1")
    project.add_origin()
    # The remote is named as on GitHub, and git reaches it in a folder.
    url = "git@github.com:acme/shop.git"
    project.git("config", f"url.{project.git('remote', 'get-url', 'origin')}.insteadOf", url)
    project.git("remote", "set-url", "origin", url)
    by_pull_request = {"upstream": "origin/main", "via": "pull-request"}

    def landing():
        return project.settings()["land"]

    answering(project, "y", "y", flags=("--gate", GATE))
    assert landing() == by_pull_request
    project.write({".rhizo.toml": None})
    assert "init --pull-requests" in project.init().out
    assert landing() == {"upstream": "origin/main", "branch": "main"}
    project.init("--pull-requests")
    assert landing() == by_pull_request


def test_a_failed_check_shows_the_output_and_can_be_mended(project):
    ran = project("init", "--yes", "--gate", "sh chek.sh", code=1)
    assert "chek.sh: No such file" in ran.out and "spawn --team" not in ran.out
    assert project.init("--json").json["check"]["passed"]


def test_text_from_the_repository_cannot_steer_the_terminal(project):
    project.commit({".rhizo.toml": 'gate.command = "sh check.sh # \\u001b[2J\\r\\u009b"\n'})
    project.write({"\x1b[2J": ""})
    ran = project("init", "--yes")
    assert not set("\x1b\r\x9b") & set(ran.out + ran.err)


def test_an_agent_cannot_run_it(project):
    ran = project.init(env={"RHIZO_SESSION_ID": "claude:1"}, code=1)
    assert "An agent cannot" in ran.err and project.is_untouched


def test_outside_a_repository_it_says_so(own):
    assert "not in a git repository" in own("init", "--yes", code=1).err


def test_a_broken_config_is_named_and_left_alone(project):
    project.write({".rhizo.toml": "gate.comand = 'x'\n"})
    assert "Did you mean 'gate.command'" in project.init(code=2).err
    assert project.read(".rhizo.toml") == "gate.comand = 'x'\n"


def test_it_names_the_dialogs_that_are_left_and_no_others(project):
    home = project.host.folder
    add_program(project.host, "claude", "echo '{\"loggedIn\": false}'")
    add_program(project.host, "codex")
    add_program(project.host, "pi")

    def dialogs():
        return {each["program"]: each["questions"] for each in project.init("-j").json["dialogs"]}

    assert dialogs() == {
        "claude": ["finish its first start", "log in", "trust this repository"],
        "codex": ["log in", "trust this repository", "trust Rhizo's hooks"],
        "pi": ["log in"],
    }
    add_program(project.host, "claude", "echo '{\"loggedIn\": true}'")
    trusted = {str(project.path): {"hasTrustDialogAccepted": True}}
    (home / ".claude.json").write_text(
        json.dumps({"hasCompletedOnboarding": True, "projects": trusted})
    )
    (home / ".pi/agent/auth.json").write_text('{"acme": {}}')
    (home / ".codex/auth.json").write_text("{}")
    with (home / ".codex/config.toml").open("a") as file:
        file.write(f'\n[projects."{project.path}"]\ntrust_level = "trusted"\n')
    assert dialogs() == {"codex": ["trust Rhizo's hooks"]}
