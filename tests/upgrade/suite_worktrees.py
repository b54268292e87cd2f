"""Worktrees and landings of the release that kept them inside the checkout, after an upgrade."""

from tests.upgrade.released import Installation
from tests.work.landing.support import Checkout
from tests.work.spawning.conftest import Crew


def test_they_stay_where_they_are_until_they_are_cleaned_and_lose_nothing(own, tmp_path):
    installation = Installation(tmp_path, "format-2")
    own.env |= installation.env(own)
    crew = Crew(own)
    shop = crew.shop
    gate = "gate.command = 'test ! -e prepared.old && touch prepared.old'"
    shop.commit({".rhizo.toml": shop.read(".rhizo.toml") + gate, ".gitignore": ".env\nprepared*\n"})
    shop.trust()
    try:
        ann, bob = (Checkout(own, crew.spawn(n, prompt="Go")["worktree"]) for n in ("ann", "bob"))
        assert ann.path == shop.path / ".rhizo/worktrees/ann"
        ann.write({".env": "PORT=ann"})
        ann.commit({"a": "ann\n"})
        own("land", cwd=ann.path)
        bob.commit({"b": "bob\n"})
        waiting = own("land", "--no-wait", "--reviewer=human", "--json", cwd=bob.path).json

        installation.upgrade()
        assert "Replacing daemon" in own("who").err
        crew.await_harness("ann", "pi")
        own("stop", "ann")
        assert own("spawn", "ann", "--json").json["worktree"] == str(ann.path)
        assert ann.read(".env") == "PORT=ann"
        assert shop.git("for-each-ref", "--format=%(objectname)", "refs/rhizo") == bob.head
        own("--agent-name=pat", "land", "approve", waiting["id"])
        assert own.call("land.wait", id=waiting["id"], timeout=60)["state"] == "landed"

        kept, removed = own("stop", "--all", "--clean", "--json").json
        assert kept["kept"].endswith(".env") and removed["removed"] and not bob.path.exists()
        assert crew.spawn("bob")["worktree"] == str(crew.worktree("bob"))
    finally:
        own("stop", "--all")
