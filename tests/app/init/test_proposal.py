"""What `init` proposes for branches, variables and the team."""

import pytest

from tests.app.init.project import FILES, GATE, Project, add_program

GITHUB = "git@github.com:acme/shop.git"


@pytest.fixture
def project(rhizo):
    return Project(rhizo)


@pytest.mark.parametrize("branch", ["main", "master", "release/2"])
def test_work_lands_on_the_only_branch_whatever_its_name(rhizo, branch):
    changes = Project(rhizo, branch=branch).propose()["changes"]
    assert changes == {"land.branch": branch, "gate.command": GATE}


def test_on_a_feature_branch_the_default_branch_is_read_and_landed_on(project):
    add_program(project.host, "make")
    project.commit({"Makefile": "test:\n\tsh check.sh\n"})
    project.git("switch", "--quiet", "--create", "feature")
    project.commit({"Makefile": None})
    proposal = project.propose(gate=None)
    assert proposal["changes"] == {"land.branch": "main", "gate.command": "make test"}
    assert "You are on the branch feature. Agents start from main." in proposal["notes"]


def test_the_default_branch_of_origin_outranks_main(project):
    project.git("switch", "--quiet", "--create", "develop")
    project.add_origin()
    project.git("remote", "set-head", "origin", "develop")
    project.git("switch", "--quiet", "main")
    changes = project.propose()["changes"]
    assert (changes["land.branch"], changes["land.upstream"]) == ("develop", "origin/develop")


def test_a_local_branch_that_main_tracks_is_no_upstream(project):
    project.git("branch", "other")
    project.git("branch", "--set-upstream-to=other")
    assert "land.upstream" not in project.propose()["changes"]


@pytest.mark.parametrize("url", [GITHUB, "git@gitlab.com:acme/shop.git", None])
def test_pull_requests_are_offered_only_on_github_and_never_chosen(project, url):
    project.add_origin(url)
    proposal = project.propose()
    assert proposal["can_use_pull_requests"] == (url == GITHUB)
    assert "land.via" not in proposal["changes"]


def test_pull_requests_need_an_upstream_on_github(project, refused):
    with refused("no_upstream"):
        project.propose(pull_requests=True)
    project.add_origin()
    with refused("forge_failed"):
        project.propose(pull_requests=True)


def test_commits_that_pull_requests_would_leave_behind_are_counted(project):
    add_program(project.host, "gh")
    project.add_origin(GITHUB)
    assert not any("lacks" in note for note in project.propose(pull_requests=True)["notes"])
    project.commit({"new": ""})
    assert any("lacks 1 of" in note for note in project.propose(pull_requests=True)["notes"])


def test_pull_requests_cannot_be_chosen_over_a_committed_landing_branch(project, refused):
    add_program(project.host, "gh")
    project.commit({".rhizo.toml": 'land.branch = "main"\n'})
    project.add_origin(GITHUB)
    with refused("cannot_write"):
        project.propose(pull_requests=True)


def test_landing_that_is_set_up_gets_no_upstream(project):
    project.add_origin()
    project.write({".rhizo.toml": 'land.branch = "main"\n'})
    assert project.propose()["changes"] == {"gate.command": GATE}


def test_installers_variables_are_passed_on_unless_they_hold_a_login(project):
    env = {
        "https_proxy": "http://127.0.0.1:3128",
        "NODE_EXTRA_CA_CERTS": "/etc/ca.pem",
        "PIP_INDEX_URL": "https://pat:hunter2@127.0.0.1/simple",
        "UV_INDEX_PRIVATE_PASSWORD": "hunter2",
        "NPM_TOKEN": "hunter2",
    }
    proposal = project.propose(env)
    assert proposal["changes"]["land.env"] == ["NODE_EXTRA_CA_CERTS", "https_proxy"]
    assert any("PIP_INDEX_URL" in note for note in proposal["notes"])
    assert "hunter2" not in str(proposal)


def test_another_setup_command_drops_the_inputs_of_the_old_one(project):
    project.write({".rhizo.toml": 'worktree.setup = "old"\nworktree.setup_inputs = ["docs"]\n'})
    assert "worktree.setup_inputs" not in project.propose(setup="old")["changes"]
    changes = project.propose(setup="new")["changes"]
    assert (changes["worktree.setup"], changes["worktree.setup_inputs"]) == ("new", None)


@pytest.mark.parametrize("gate", ["true", "echo ok", f"{GATE} || true"])
def test_a_gate_that_cannot_fail_is_refused_if_given_and_named_if_set(project, refused, gate):
    with refused("gate_cannot_fail"):
        project.propose(gate=gate)
    project.write({".rhizo.toml": f'gate.command = "{gate}"\n'})
    assert any("would pass any change" in note for note in project.propose(gate=None)["notes"])


def test_a_test_command_that_is_not_committed_is_not_proposed(project):
    project.write({"Makefile": "test:\n\tsh check.sh\n"})
    proposal = project.propose(gate=None)
    assert proposal["missing"] and "gate.command" not in proposal["changes"]
    assert any("not committed: Makefile" in note for note in proposal["notes"])


def test_the_repositorys_other_settings_are_shown_before_they_are_trusted(project):
    project.commit({".rhizo.toml": 'redis_url = "redis://pat:hunter2@127.0.0.1:1"\n'})
    (file,) = project.propose()["also_trusted"]
    assert file["settings"] == {"redis_url": "redis://pat:***@127.0.0.1:1"}


@pytest.mark.parametrize(
    ("programs", "members"),
    [
        ({"pi": ""}, ["pi-1", "pi-2"]),
        ({"pi": "", "codex": "", "gemini": ""}, ["codex-1", "pi-1"]),
        ({"pi": "", "opencode": "echo 2.2.5"}, ["opencode-1", "pi-1"]),
        ({"pi": "", "opencode": "echo 1.19.5"}, ["pi-1", "pi-2"]),
    ],
)
def test_each_harness_that_can_work_unattended_gets_a_worker(own, programs, members):
    project = Project(own)
    for name, script in programs.items():
        add_program(project.host, name, script)
    team = project.propose()["changes"]["team"]
    assert list(team) == members
    assert {each["mode"] for each in team.values()} == {"unattended"}


def test_with_no_sandbox_there_is_no_team_and_never_an_unconfined_one(own):
    project = Project(own)
    add_program(project.host, "pi")
    add_program(project.host, "bwrap", "echo 'No permissions to create a namespace' >&2; exit 1")
    proposal = project.propose()
    assert "team" not in proposal["changes"]
    assert any("No permissions to create a namespace" in note for note in proposal["notes"])


def test_a_missing_git_identity_is_named(project):
    (project.host.folder / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    assert any("user.email" in note for note in project.propose()["notes"])


def test_a_repository_needs_a_commit_and_a_branch(rhizo, refused):
    project = Project(rhizo, files=None, branch="work")
    with refused("no_commits"):
        project.propose()
    project.commit(FILES)
    project.git("switch", "--quiet", "--detach")
    with refused("no_branch"):
        project.propose()


@pytest.mark.parametrize(
    ("command", "said"),
    [("remote rename origin my/fork", "slash"), ("branch -rd origin/main", "which is gone")],
)
def test_an_upstream_that_cannot_be_followed_is_left_out(project, refused, command, said):
    project.add_origin()
    project.git(*command.split())
    proposal = project.propose()
    assert "land.upstream" not in proposal["changes"]
    assert any(said in note for note in proposal["notes"])
    with refused("no_upstream"):
        project.propose(pull_requests=True)


def test_a_config_that_only_the_landing_branch_has_is_not_overlooked(project, refused):
    project.git("branch", "older")
    project.commit({".rhizo.toml": 'gate.command = "sh ours.sh"\n'})
    project.git("switch", "--quiet", "older")
    with refused("config_elsewhere"):
        project.propose()


def test_a_gate_that_the_profile_would_outrank_is_refused(project, refused):
    project.write({".rhizo.toml": '[profiles.ci]\ngate.command = "sh old.sh"\n'})
    assert project.propose()["changes"]["gate.command"] == GATE
    with refused("cannot_write"):
        project.propose({"RHIZO_PROFILE": "ci"})


def test_a_choice_of_no_setup_outlasts_the_next_run(project):
    add_program(project.host, "go")
    project.commit({"go.mod": "module shop\n", "go.sum": "", "a_test.go": "package shop\n"})
    assert project.propose()["changes"]["worktree.setup"]
    project.init("--setup", "")
    assert "worktree.setup" not in project.propose()["changes"]
