"""In a repository with no settings, whatever a newcomer tries first points to `rhizoctl init`."""

import pytest

from tests.work.landing.support import Shop


@pytest.fixture
def repository(own):
    own.shell("git init -q . && git -c user.name=P -c user.email=p@x commit -qm A --allow-empty")


@pytest.mark.parametrize("command", ["land", "land check", "spawn --team"])
def test_a_refusal_leads_with_it(own, repository, command):
    hint = own(*command.split(), code=1).err.splitlines()[-1]
    assert hint.startswith("Run `rhizoctl init`") and "ask your user" in hint


@pytest.mark.parametrize("command", ["land check", "spawn --team"])
def test_so_does_one_for_a_missing_gate_or_team(own, command):
    hint = own(*command.split(), cwd=Shop(own).path, code=1).err.splitlines()[-1]
    assert hint.startswith("Run `rhizoctl init`")


def test_now_and_doctor_name_it_only_until_there_is_something_to_show(own, repository):
    assert "`rhizoctl init`" in own("now").out and "`rhizoctl init`" in own("doctor").out
    own("config", "trust")
    own("task", "create", "t", "A task")
    assert "rhizoctl init" not in own("now").out + own("doctor").out
