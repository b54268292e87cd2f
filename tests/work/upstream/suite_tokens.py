"""A pull request from start to end, after which its token is nowhere but in the vault."""

import pytest

from rhizoctl.common.errors import RhizoError
from tests.support.attention import await_item
from tests.work.landing.support import add_hook, config
from tests.work.landing.test_sandbox import TEAM
from tests.work.upstream.leaks import places_with
from tests.work.upstream.support import PULL_REQUESTS, Shop

SEARCH = """
env
for file in ~/.config/gh/hosts.yml ~/.git-credentials ~/rhizo/secrets/* ~/rhizo/data/local.db*; do
  echo "$1 tried $file"; grep -ao "gho_[0-9a-f]*" "$file"
done
true
"""


def test_no_token_reaches_a_log_redis_an_agent_or_a_confined_gate(own, github):
    token = own.env["GH_TOKEN"] = github.token
    (own.folder / ".git-credentials").write_text(f"https://pat:{token}@github.com\n")
    settings = config(**PULL_REQUESTS, github_repo=github.name, gate_command="sh search gate")
    shop = Shop(own, github, {".rhizo.toml": settings + TEAM, "search": SEARCH}, **PULL_REQUESTS)
    own.cwd = shop.path
    assert own.shell("sh search person").out.count(token) > 3
    add_hook(shop, "pre-push", "sh search hook; test ! -e refused")
    ann = shop.author("ann")

    refused = ann.land({"refused": ""})
    assert "hook tried" in refused["detail"]
    landing, pull = shop.opened(ann, {"refused": None, "one": "1\n"})
    output = own("land", "log", landing["id"]).out
    assert "gate tried" in output and "REDACTED" not in output + refused["detail"]

    github.refuses_token = True
    with pytest.raises(RhizoError, match="not logged in") as failure:
        shop.sync()
    item = await_item(own, "broken", "not logged in")
    github.refuses_token = False
    github.check(pull.head, "test", "FAILURE", f"It printed {token} by mistake")
    shop.sync()
    assert "by mistake" in ann.now(landing)["detail"]

    shown = {"gate": (output, refused), "errors": (failure.value, item), "body": pull.body}
    assert places_with(token, own, **shown, landing=ann.now(landing)) == {"the vault"}
