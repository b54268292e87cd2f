"""Trusted settings, the stored environment, and preparing and updating worktrees."""

import pytest

from tests.harness.adapters.support import Window
from tests.work.landing.support import Shop, config


def test_nothing_that_a_session_does_changes_the_gate(rhizo):
    shop = Shop(rhizo, gate_command="test ! -e red", land_protect=[])
    ann = shop.author("ann")
    ann.commit({"red": "", ".rhizo.toml": config(gate_command="true", land_branch="other")})
    window = Window(rhizo, name="coder", cwd=ann.path).start()
    env = {"CLAUDE_CODE_SESSION_ID": window.session, "RHIZO_GATE_COMMAND": "true"}
    session = rhizo.client(env=env, cwd=str(ann.path), settings={"gate.command": "true"})
    session.call("config.trust")
    assert "test ! -e red" in ann.outcome(session.call("land.submit"))["detail"]


def test_when_the_files_come_to_differ_the_trusted_values_stay_and_commands_go_on(rhizo):
    shop = Shop(rhizo, gate_command="test ! -e red", land_protect=[])
    ann = shop.author("ann")
    assert ann.land({".rhizo.toml": config(gate_command="true")})["state"] == "landed"
    later = rhizo.client("ann", cwd=str(ann.path))
    assert later.call("config.get", key="gate.command")["value"] == "test ! -e red"
    later.call("task.create", id="t")
    assert ann.land({"red": ""})["state"] == "failed"
    shop.trust()
    assert ann.land()["state"] == "landed"


def test_trusting_an_older_worktree_says_what_it_drops(rhizo):
    shop = Shop(rhizo)
    older = shop.author("ann")
    shop.commit({".rhizo.toml": config(gate_command="false", land_review="human")})
    assert not rhizo("config", "trust", cwd=shop.path).err
    assert "gate.command, land.review" in rhizo("config", "trust", cwd=older.path).err
    assert "differ from those last trusted" in rhizo("now", "--here", cwd=shop.path).out


def test_trust_names_a_missing_branch_and_programs_that_the_gate_will_lack(rhizo):
    shop = Shop(rhizo, {"bin/check": ""}, gate_command="check", land_branch="master")
    path = {"PATH": f"{shop.path}/.venv/bin:{shop.path}/bin:{shop.path}:{rhizo.env['PATH']}"}
    branch, programs = rhizo("config", "trust", cwd=shop.path, env=path).err.splitlines()
    assert "'master'" in branch and f"{shop.path}/.venv/bin" in programs
    shop.write({".rhizo.toml": config(gate_command="check", worktree_setup="uv sync")})
    assert not rhizo("config", "trust", cwd=shop.path, env=path).err


def test_the_gate_gets_the_stored_environment_pointed_at_its_own_worktree(rhizo):
    seen = rhizo.folder / "seen"
    shop = Shop(rhizo, gate_command=f"env > {seen}", land_env=["DATABASE", "VIRTUAL_ENV"])
    ann = shop.author("ann")
    path = f"{ann.path}/bin:{rhizo.env['PATH']}"
    shop.trust(PATH=path, DATABASE="test", VIRTUAL_ENV=f"{shop.path}/.venv", API_KEY="secret")
    ann.land({"a": "ann\n"})
    env = dict(line.split("=", 1) for line in seen.read_text().splitlines())
    own = env["PWD"]
    added = {
        "PWD",
        "SHLVL",
        "_",
        "CI",
        "RHIZO_SLOT",
        "RHIZO_PORT",
        "RHIZO_PROCESS_MARK",
        "PYTHONPATH",
    }
    assert env.keys() - added == {"PATH", "HOME", "LANG", "DATABASE", "VIRTUAL_ENV"}
    # The virtualenv that runs these tests gives way to the worktree's own, and to an overlay.
    _, *others = rhizo.env["PATH"].split(":")
    entries = [each for each in env["PATH"].split(":") if "/isolation/rhizo-" not in each]
    assert entries == [f"{own}/bin", f"{own}/.venv/bin", *others]
    assert env["VIRTUAL_ENV"] == f"{own}/.venv"
    assert not own.startswith(str(rhizo.cwd))


@pytest.mark.parametrize(
    "setting", ['land.branch = "-x"', 'land.env = ["A B"]', "land.timeout = 0"]
)
def test_a_bad_value_is_named(rhizo, refused, setting):
    (rhizo.cwd / ".rhizo.toml").write_text(setting)
    with refused("bad_config") as caught:
        rhizo.call("config.trust")
        rhizo.call("config.show")
    assert setting.split()[0] in caught.value.message
    (rhizo.cwd / ".rhizo.toml").unlink()


def test_only_a_clean_linked_worktree_with_nothing_unlanded_is_brought_up_to_date(rhizo):
    shop = Shop(rhizo)
    clean, dirty, ahead, tracking = map(shop.author, ("clean", "dirty", "ahead", "tracking"))
    dirty.write({"b": "mine\n"})
    ahead.commit({"b": "mine\n"})
    tracking.git("branch", "--set-upstream-to", "main")
    shop.commit({"a": "landed\n"})

    def notes(author):
        author.call("task.create", id=author.name)
        return " ".join(author.call("task.claim", id=author.name)["notes"])

    assert (notes(clean), clean.read("a")) == ("", "landed\n")
    for author, why in ((dirty, "uncommitted"), (ahead, "not landed"), (tracking, "upstream")):
        assert why in notes(author)
        assert author.read("a") == "a\n"
