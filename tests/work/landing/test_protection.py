"""A change to a protected path waits for the person, before any of its code runs."""

from pathlib import Path

import pytest
import trio

from rhizoctl.client import RhizoError
from rhizod.work.landing import protection
from tests.harness.adapters.support import Window
from tests.support.attention import await_item
from tests.support.terminal import Terminal
from tests.work.landing.support import HeldGate, RunCounter, Shop


def is_for_person(landing):
    return (landing["state"], landing["reviewer"]) == ("in_review", "human")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        *((each, True) for each in (".rhizo.toml", "sub/.rhizo.toml", ".worktreeinclude")),
        *((each, True) for each in (".claude/settings.json", ".Claude/settings.json", ".claude")),
        *((each, True) for each in (".github/workflows/ci.yml", ".husky/pre-commit", ".mcp.json")),
        *((each, False) for each in ("README.md", "src/claude.py", ".github/ISSUE_TEMPLATE/a.md")),
    ],
)
def test_the_defaults(path, expected):
    assert bool(trio.run(protection.among, [path], list(protection.DEFAULTS))) == expected


def test_it_needs_the_person_whoever_was_asked_and_nothing_runs_first(rhizo, refused):
    runs = RunCounter(rhizo)
    shop = Shop(
        rhizo,
        {".github/workflows/ci.yml": "on: push"},
        gate_command=runs.command,
        land_review="@qa",
    )
    ann, _ = shop.author("ann"), shop.author("bob", "qa")
    ann.git("mv", ".github/workflows/ci.yml", "elsewhere")
    ann.git("commit", "--message", "Move CI away")
    landing = ann.submit()
    assert is_for_person(landing) and landing["protected"] == [".github/workflows/ci.yml"]
    item = await_item(ann, "review", "land.protect: .github/workflows/ci.yml")
    with refused("not_reviewer"):
        Window(rhizo, name="eve", cwd=shop.path).start().shell().call(
            "land.approve", id=landing["id"]
        )
    assert runs.runs == 0
    rhizo("answer", item["id"], "--allow", cwd=shop.path)
    assert ann.outcome(landing)["state"] == "landed"


def test_the_setting_replaces_the_defaults(rhizo):
    ann = Shop(rhizo, land_protect=["/db/migrations/", "*.lock"]).author("ann")
    assert ann.land({".mcp.json": "{}", "other/db/migrations/1": ""})["state"] == "landed"
    assert ann.submit({"db/migrations/1": "", "c/d.lock": ""})["protected"] == [
        "c/d.lock",
        "db/migrations/1",
    ]


def test_tracked_hooks_are_protected_wherever_they_are(rhizo):
    shop = Shop(rhizo, {"tools/lint": ""})
    ann, bob = shop.author("ann"), shop.author("bob")
    (shop.path / ".git/hooks/pre-push").symlink_to("../../tools/lint")
    assert ann.submit({"tools/lint": "x", "tools/other": ""})["protected"] == ["tools/lint"]
    shop.git("config", "core.hooksPath", "scripts/hooks")
    assert bob.submit({"scripts/hooks/pre-push": ""})["protected"] == ["scripts/hooks/pre-push"]


def test_a_merge_that_follows_a_rename_into_a_protected_path_is_caught(rhizo):
    runs = RunCounter(rhizo)
    shop = Shop(rhizo, {"ci.yml": "a line\n" * 20}, gate_command=runs.command)
    ann = shop.author("ann")
    shop.git("mv", "ci.yml", ".gitlab-ci.yml")
    shop.git("commit", "--message", "Use it")
    landing = ann.when(ann.submit({"ci.yml": "a line\n" * 21}), "in_review")
    assert is_for_person(landing) and (landing["protected"], runs.runs) == ([".gitlab-ci.yml"], 0)


def test_code_that_waits_for_the_person_does_not_run_inside_a_landing_for_an_agent(rhizo):
    gate = HeldGate(rhizo)
    shop = Shop(rhizo, gate_command=gate.command)
    ann, _ = shop.author("ann"), shop.author("bob")
    ann.submit({"a": "ann\n"}, reviewer="human")
    assert is_for_person(ann.submit({"b": "ann\n"}, reviewer="bob")) and not gate.pids


@pytest.mark.slow
def test_a_person_can_approve_their_own_change_and_a_script_cannot(rhizo, refused):
    shop = Shop(rhizo)
    pat = shop.author("pat")
    landing = pat.submit({".mcp.json": "{}"})
    with refused("own_landing"):
        pat.call("land.approve", id=landing["id"])
    Terminal(rhizo)(f"cd {pat.path}; rhizoctl --agent-name pat land approve {landing['id']}")
    assert pat.outcome(landing)["state"] == "landed"


def test_a_pattern_that_cannot_be_read_is_refused_when_it_is_trusted(rhizo):
    with pytest.raises(RhizoError, match="must be a pattern"):
        Shop(rhizo, land_protect=["docs\\"])


def test_the_manual_lists_the_defaults():
    manual = (Path(__file__).parents[3] / "docs/guides/review.md").read_text()
    assert [each for each in protection.DEFAULTS if f"`{each}`" not in manual] == []
