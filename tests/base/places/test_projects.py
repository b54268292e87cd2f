"""Which project a folder belongs to, and what happens when it cannot be read."""

import hashlib
import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.app.mcp.support import Server
from tests.base.places.support import at, lock, project_of, sh
from tests.harness.adapters.support import Window

GATED = "echo 'gate.command = \"true\"' > .rhizo.toml && git add . && git commit -qm gate"


class TestOneFolderName:
    def test_unrelated_repositories_are_two_projects(self, rhizo):
        sh(rhizo, "repo acme/api; repo zeta/api; git clone -q zeta/api copy/api")
        root = sh(rhizo, "git -C zeta/api rev-parse --short=7 HEAD").text
        lock(at(rhizo, "acme/api", "ann"), "README.md")
        assert rhizo("config", "get", "project", cwd=rhizo.cwd / "zeta/api").text == f"api-{root}"
        bob = Window(rhizo, cwd=rhizo.cwd / "zeta/api").start()
        assert "An unrelated repository is also called 'api'" in bob.briefing
        assert not bob.edit("README.md").denial
        assert project_of(rhizo, "copy/api") == f"api-{root}"
        assert project_of(rhizo, "zeta/api", project="api") == "api"

    @pytest.mark.parametrize(
        "second",
        [
            "git clone -q a/api b/api",
            "git init -q b/api",
            "repo c; git clone -q --depth 1 file://$PWD/c b/api",
            "repo b/api; git -C b/api remote add upstream https://example.com/x/api",
        ],
        ids=["clone", "empty", "shallow", "remote"],
    )
    def test_any_others_share_one(self, rhizo, second):
        sh(rhizo, f"repo a/api; git -C a/api remote add origin git@example.com:x/api.git; {second}")
        assert project_of(rhizo, "a/api") == project_of(rhizo, "b/api") == "api"

    def test_a_first_commit_decides_and_the_name_passes_on_with_its_folder(self, rhizo):
        sh(rhizo, "repo a/api; git init -q b/api; repo c/api")
        assert project_of(rhizo, "a/api") == project_of(rhizo, "b/api")
        sh(rhizo, "repo b/api")
        assert (suffixed := project_of(rhizo, "b/api")) != "api"
        shutil.rmtree(rhizo.cwd / "a")
        assert (project_of(rhizo, "c/api"), project_of(rhizo, "b/api")) == ("api", suffixed)

    def test_two_hosts_on_one_server_agree(self, rhizo, new_host):
        bus = {"RHIZO_REDIS_URL": rhizo.status["store"]["url"], "RHIZO_SECRET": "s" * 32}
        bus["RHIZO_PREFIX"] = rhizo.env["RHIZO_PREFIX"]
        sh(rhizo, "repo a/api; repo b/api; git clone -q a/api c/api")
        other = new_host(**bus)
        assert project_of(rhizo, "a/api", env=bus) == "api"
        assert project_of(other, rhizo.cwd / "b/api").startswith("api-")
        assert project_of(other, rhizo.cwd / "c/api") == "api"


class TestAFolderThatCannotBeRead:
    def test_a_removed_one_is_an_error(self, rhizo, refused):
        said = sh(rhizo, "repo shop; cd shop; rm -rf ../shop; rhizoctl lock deploy", code=1).err
        assert "current folder no longer exists" in said
        with refused("folder_gone"):
            at(rhizo, "shop").call("lock.acquire", name="deploy")
        assert rhizo.call("lock.list") == []

    def test_a_worktree_whose_repository_is_gone_is_an_error(self, rhizo, refused):
        sh(rhizo, "repo shop; git -C shop worktree add -q ../lane; rm -rf shop")
        with refused("folder_gone"):
            project_of(rhizo, "lane")

    def test_an_unreadable_one_is_an_error_unless_the_project_is_named(self, rhizo, refused):
        sh(rhizo, "mkdir shop; ln -s .git shop/.git")  # a loop, which stops even root
        with refused("folder_unreadable"):
            project_of(rhizo, "shop")
        notices = []
        assert project_of(rhizo, "shop", project="shop", on_notice=notices.append) == "shop"
        assert "cannot be read" in notices[0]

    def test_one_that_hangs_holds_up_nobody_else(self, own):
        (stuck := own.cwd / "stuck").mkdir()
        os.mkfifo(stuck / ".git")
        own("daemon", "start")
        waiting = [own.start("lock", "deploy", cwd=stuck) for _ in range(6)]
        while any(each.poll() is None for each in waiting):
            assert own.call("lock.list") == []
        assert all("got no answer" in each.finish(1).err for each in waiting)

    def test_a_session_goes_on_after_its_worktree_is_removed(self, rhizo):
        sh(rhizo, "repo shop; git -C shop worktree add -q ../lane")
        bob = Window(rhizo, name="bob", cwd=rhizo.cwd / "lane").start()
        server = Server(rhizo, command=("rhizo-mcp", "claude"), env=bob.env, cwd=bob.cwd)
        lock(at(rhizo, "shop", "ann"), "README.md")
        sh(rhizo, "git -C shop worktree remove ../lane")
        assert "'bob' in project 'shop'" in bob("SessionStart-compact").text
        assert "held by ann" in server("lock", name="file:README.md").text


class TestTrust:
    def test_it_covers_every_worktree_and_no_other_repository(self, rhizo, refused):
        sh(rhizo, f"repo shop; cd shop; {GATED}; git worktree add -q ../lane; git clone -q . ../b")
        at(rhizo, "shop").call("config.trust")
        assert project_of(rhizo, "lane") == "shop"
        (rhizo.cwd / "lane/.rhizo.toml").write_text('gate.command = "false"')
        for folder in ("b", "lane"):
            with refused("untrusted_config"):
                project_of(rhizo, folder)
        at(rhizo, "lane").call("config.trust")
        assert project_of(rhizo, "lane") == project_of(rhizo, "shop")

    def test_what_the_first_release_stored_covers_them_too(self, own):
        sh(own, f"repo shop; cd shop; {GATED}; git worktree add -q ../lane")
        own("daemon", "start")
        own("daemon", "stop")
        digest = hashlib.sha256(b'{"gate.command": "true"}').hexdigest()
        row = ("trust", str(own.cwd / "shop/.rhizo.toml"), json.dumps({"digest": digest}))
        with closing(sqlite3.connect(Path(own.home.data, "local.db"))) as db, db:
            db.execute("INSERT INTO rows_v1 VALUES (?, ?, ?)", row)
            db.execute("PRAGMA user_version = 0")
        assert project_of(own, "shop") == project_of(own, "lane") == "shop"

    @pytest.mark.parametrize(
        ("text", "cause", "code"),
        [
            ('gate.command = "true"\nagent_name = "boss"', "your consent", "untrusted_config"),
            ("<<<<<<< HEAD", "Cannot use", "bad_config"),
        ],
    )
    def test_a_session_goes_without_and_is_guarded(self, rhizo, refused, text, cause, code):
        sh(rhizo, "repo shop; git -C shop worktree add -q ../lane")
        lock(at(rhizo, "shop", "ann"), "README.md")
        (rhizo.cwd / "lane/.rhizo.toml").write_text(text)
        bob = Window(rhizo, cwd=rhizo.cwd / "lane").start()
        assert cause in bob.briefing and bob.name != "boss"
        assert bob.edit("README.md").denial

        shell = bob.shell()
        shell.call("task.create", id="t", title="T")
        shell.call("task.claim", id="t")
        with refused(code):  # a gate that is left out has not passed
            shell.call("task.complete", id="t")
        found = shell.call("doctor.check", home=str(rhizo.folder))
        assert any(cause in each["message"] and each["level"] == "failure" for each in found)


def test_a_reftable_repositorys_branch_is_asked_of_git(rhizo):
    if rhizo.shell("git init -qb lane --ref-format=reftable", None).code:
        pytest.skip("reftable came with git 2.45")
    assert rhizo.agent("ann").call("agent.list")[0]["branch"] == "lane"
