"""What spawning an unattended agent does to setup and the gate, where `team` names none."""

import pytest

from tests.work.landing.support import add_hook, config

pytestmark = pytest.mark.slow


def test_an_unattended_agents_setup_is_confined_and_so_is_its_code_after_it_has_gone(crew, own):
    shop, probe = crew.shop, f"touch {own.folder}/left-by"
    settings = {"gate_command": f"{probe}-gate; true", "worktree_setup": f"{probe}-setup; true"}
    shop.commit({".rhizo.toml": config(**settings, gate_sandbox=False)})
    shop.trust()
    add_hook(shop, "post-checkout", f"touch prepared; {probe}-hook")
    warning = own("spawn", "pi", "ann", "--mode=unattended").err
    assert "Read-only file system" in warning and "whatever gate.sandbox says" in warning
    assert (crew.worktree("ann") / "prepared").exists() and not [*own.folder.glob("left-*")]
    own("stop", "ann", "--clean")

    (shop.path / ".git/hooks/post-checkout").unlink()
    shop.commit({".rhizo.toml": config(**settings)})
    shop.trust()
    assert shop.author("bob").land({"b": "bob\n"})["state"] == "landed"
    assert not [*own.folder.glob("left-*")]
