import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from tests.app.mcp.support import Server
from tests.client.cli.test_service import SYSTEMCTL, linux_only, with_systemctl
from tests.support.host import has_ended, until
from tests.support.servers import CHECKOUT


def commit(tree, year):
    env = {f"GIT_{who}_{key}": "t" for who in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    env |= {"PATH": os.environ["PATH"], "GIT_COMMITTER_DATE": f"{year}-01-02T03:04:05Z"}
    script = "git init -q && git add . && git commit -q --allow-empty -m change"
    subprocess.run(script, shell=True, cwd=tree, env=env, check=True)


def touch(file, year):
    os.utime(file, (when := datetime(year, 1, 2, 3, 4, 5, tzinfo=UTC).timestamp(), when))


def builds(tree, **env):
    """The build of a tree as it runs, and that of a wheel made from it."""
    script = "import rhizoctl.common.build as b; print(b.current(), b.package_version())"
    said = subprocess.check_output([sys.executable, "-Bc", script], cwd=tree, env=os.environ | env)
    running, packaged = said.decode().split()
    return running, packaged.partition("+")[2]


@pytest.fixture
def tree(tmp_path):
    (package := tmp_path / "tree/rhizoctl/common").mkdir(parents=True)
    for name in ("__init__.py", "common/__init__.py", "common/build.py"):
        touch(shutil.copy(CHECKOUT / "rhizoctl" / name, package.parent / name), 2030)
    return tmp_path / "tree"


def test_a_checkout_is_as_new_as_its_commit_and_its_wheel_as_its_last_edit(tree, tmp_path):
    commit(tree, 2020)
    in_a_git_hook = {"GIT_DIR": str(tmp_path), "GIT_OBJECT_DIRECTORY": str(tmp_path)}
    assert builds(tree, TZ="Asia/Tokyo", **in_a_git_hook) == ("20200102030405",) * 2
    (new := tree / "rhizoctl" / "new.py").touch()
    touch(new, 2031)
    assert builds(tree) == ("20200102030405", "20310102030405")


def test_a_copy_is_as_new_as_its_files_even_inside_another_repository(tree):
    commit(tree.parent, 2020)
    assert builds(tree) == ("20300102030405",) * 2


def test_an_installed_wheel_keeps_the_build_that_it_was_made_with(tree):
    (tree / "rhizod-0.2.0+20210102030405.dist-info").mkdir()
    assert builds(tree)[0] == "20210102030405"


@pytest.fixture
def older(own):
    """The variables that make a command an earlier build of this same version."""
    for package in ("rhizod", "rhizoctl"):
        shutil.copytree(CHECKOUT / package, own.folder / "older" / package)
    (own.folder / "older" / "rhizod-0.2.0+20200102030405.dist-info").mkdir()
    return {"PYTHONPATH": str(own.folder / "older")}


def test_two_installations_never_take_turns(own, older):
    own("daemon", "start", env=older)
    listener, before = own.listen("worker", env=older), own.status
    assert before["build"] == 20200102030405
    commands = [own.start("who", env=env) for env in ({}, older) * 3]
    assert any("Replacing daemon" in ran.err for ran in [each.finish() for each in commands])
    assert has_ended(before["pid"])

    assert own("send", "worker", "S", "B", env=older).err == ""
    assert listener.finish().json["body"] == "B"
    assert own.log.count("started, pid") == 2
    assert own.status["build"] > before["build"]


@linux_only
def test_a_new_window_replaces_the_daemon_of_an_older_installations_service(own, older):
    (python := own.folder / "older" / "python").write_text(
        f'#!/bin/sh\nPYTHONPATH={older["PYTHONPATH"]} exec {sys.executable} "$@"'
    )
    python.chmod(0o755)
    with_systemctl(own, SYSTEMCTL)
    unit = own.folder / own("service", "install", "--json").json["file"]
    unit.write_text(unit.read_text().replace(sys.executable, str(python)))
    own("service", "start")
    before = own.status
    assert before["build"] == 20200102030405

    Server(own)
    until(lambda: own.log.count("started, pid") == 3, "the daemon to be replaced")
    assert own.status["build"] > before["build"]
