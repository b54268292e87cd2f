"""What a worktree beside the checkout inherits from it. `tests/real` has the real harnesses."""

import json
from pathlib import Path

import pytest

from rhizod.harness.adapters import gemini, pi_starter
from rhizod.harness.sessions.launch import Start
from rhizod.work.workspace import settings_links


def start_in(home, *, has_own_worktree=True, **env):
    return Start(
        program="unused",
        name="ann",
        folder=home / "code/shop.worktrees/ann",
        checkout=home / "code/shop",
        env={"HOME": str(home)} | env,
        prompt="",
        model=None,
        mode=None,
        resume=None,
        confinement=None,
        socket=Path(),
        has_own_worktree=has_own_worktree,
    )


def save(home, file, decisions):
    (home / file).parent.mkdir(parents=True, exist_ok=True)
    (home / file).write_text(json.dumps({str(home / k): v for k, v in decisions.items()}))


@pytest.mark.parametrize(
    ("decisions", "flags"),
    [
        ({}, []),
        ({"code/shop": True}, ["--approve"]),
        ({"code/shop": True, "code": False}, ["--approve"]),
        ({"code/shop": False, "code": True}, ["--no-approve"]),
        ({"code/shop": True, "code/shop.worktrees": False}, []),
        ({"code/shop": None, "code/shop/docs": True, "code/other": True}, []),
        ({"code": True}, []),
    ],
)
async def test_pi_is_told_what_was_decided_for_the_checkout(tmp_path, decisions, flags):
    save(tmp_path, ".pi/agent/trust.json", decisions)
    assert (await pi_starter.PiStarter().launch(start_in(tmp_path))).arguments == [
        "--name",
        "ann",
        *flags,
    ]
    persons = await pi_starter.PiStarter().launch(start_in(tmp_path, has_own_worktree=False))
    assert persons.arguments == ["--name", "ann"]


@pytest.mark.parametrize(
    ("rules", "value"),
    [
        ({}, None),
        ({"code/shop": "TRUST_FOLDER"}, "true"),
        ({"code/shop/docs": "TRUST_PARENT"}, "true"),
        ({"code/shop/docs": "TRUST_FOLDER"}, None),
        ({"code/shop": "DO_NOT_TRUST", "code": "TRUST_FOLDER"}, "false"),
    ],
)
async def test_gemini_is_told_what_was_decided_for_the_checkout(tmp_path, rules, value):
    save(tmp_path, ".gemini/trustedFolders.json", rules)
    assert (await gemini.WindowStarter().launch(start_in(tmp_path))).variables.get(
        gemini.TRUST
    ) == value
    overridden = start_in(tmp_path, **{gemini.TRUST: "false"})
    assert not (await gemini.WindowStarter().launch(overridden)).variables


def test_untracked_settings_are_found_above_the_worktree_until_the_last_is_cleaned(crew, own):
    crew.shop.commit({"AGENTS.md": "Tracked"})
    crew.shop.write({"opencode.json": "{}", ".opencode/plugins/own.js": "code"})
    crew.spawn("ann", "opencode"), crew.spawn("bob", "opencode")
    above = crew.worktree("ann").parent
    own("stop", "bob", "--clean")
    assert {each.name for each in above.iterdir()} == {"ann", "opencode.json", ".opencode"}
    assert (above / ".opencode/plugins/own.js").read_text() == "code"
    own("stop", "ann", "--clean")
    assert not above.exists() and crew.shop.read(".opencode/plugins/own.js") == "code"


def test_a_folder_that_other_repositories_may_share_gets_no_links(tmp_path):
    (checkout := tmp_path / "shop").mkdir()
    (checkout / ".mcp.json").touch()
    (worktree := tmp_path / "all-worktrees/ann").mkdir(parents=True)
    settings_links.make(checkout, worktree, [".mcp.json"])
    assert list(worktree.parent.iterdir()) == [worktree]
