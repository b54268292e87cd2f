"""Where the person's login goes, and where it does not. Every token here is made up."""

import socket
from pathlib import Path

import pytest

from rhizoctl.common.errors import RhizoError
from tests.app.diagnosis.support import check, only
from tests.support.attention import await_item
from tests.work.landing.support import Shop, add_hook, config
from tests.work.landing.test_sandbox import TEAM
from tests.work.upstream.leaks import places_with
from tests.work.upstream.support import LANDING_BRANCH, PULL_REQUESTS

TOKEN, NEWER = "made-up-first-token", "made-up-second-token"


def following(host, **settings):
    """A repository whose every fetch writes its environment to `fetch.env` in the home folder."""
    shop, origin = Shop(host, **LANDING_BRANCH, **settings), host.folder / "origin.git"
    shop.git("clone", "--quiet", "--bare", ".", origin)
    shop.git("remote", "add", "origin", origin)
    shop.git("config", "remote.origin.uploadpack", "env > ~/fetch.env; git upload-pack")
    host.cwd = shop.path
    host.agent("lead")
    return shop


def given_to_fetch(shop, session=None, **env):
    with shop.host.client(env=env, session_id=session) as caller:
        caller.call("land.sync", timeout=60)
    lines = (shop.host.folder / "fetch.env").read_text().splitlines()
    return dict(line.partition("=")[::2] for line in lines)


def test_the_login_is_that_of_the_persons_shell_and_outlives_a_restart(own):
    shop = following(own)
    login = {"GH_TOKEN": TOKEN, "GH_HOST": "git.example", "GIT_ASKPASS": "/made-up/askpass"}
    shop.trust(**login, SSH_AUTH_SOCK="/first", OTHER_KEY="unrelated")
    own("daemon", "restart")
    given = given_to_fetch(shop)
    assert login.items() <= given.items() and "OTHER_KEY" not in given

    newer = {"GITHUB_TOKEN": NEWER, "SSH_AUTH_SOCK": "/second", "GH_HOST": "other.example"}
    with own.client(env=newer, session_id="claude:made-up") as session:
        session.call("config.trust")
    assert given_to_fetch(shop, "claude:made-up", **newer) == given

    given = given_to_fetch(shop, **newer)
    assert [given[name] for name in newer] == [NEWER, "/second", "git.example"]
    assert "GH_TOKEN" not in given and not places_with(TOKEN, own)

    shop.trust(GIT_ASKPASS="/code/askpass.sh", VSCODE_GIT_ASKPASS_MAIN="/code/askpass-main.js")
    assert given_to_fetch(shop).keys().isdisjoint({*login, *newer})
    assert not places_with(NEWER, own)

    shop.trust(**login)
    assert places_with(TOKEN, own) == {"the vault"}
    shop.write({".rhizo.toml": config()})
    shop.trust(**login)
    assert not places_with(TOKEN, own)


def test_a_token_reaches_only_the_fetch_unless_the_person_names_it(own):
    own.env["GH_TOKEN"] = TOKEN  # so the daemon, the person and the agent all start with it
    seen, record = own.folder / "seen.env", "env | tee -a ~/seen.env"
    settings = {"gate_command": record, "worktree_setup": record}
    shop = following(own, **settings)
    shop.git("branch", "agents")
    ann = shop.author("ann")
    ann.commit({"one": "1\n"})
    for hook in ("reference-transaction", "post-checkout", "pre-merge-commit", "post-merge"):
        add_hook(shop, hook, "env >> ~/seen.env")
    assert given_to_fetch(shop)["GH_TOKEN"] == TOKEN
    landing = ann.land()
    assert landing["state"] == "landed"
    ann.call("task.create", id="done")
    assert ann.call("task.complete", id="done", result="It is done.")["gate"] == "passed"
    output = own("land", "log", landing["id"]).out
    assert "PATH=" in output

    ann.call("task.create", id="open")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://{TOKEN}:{TOKEN}@127.0.0.1:{closed.getsockname()[1]}/acme/shop.git"
        shop.git("remote", "set-url", "origin", url)
        with pytest.raises(RhizoError, match="cannot fetch") as failure:
            given_to_fetch(shop)
        await_item(own, "broken", "cannot fetch")
        own.agent("bob")  # whose card names the remote
        problems = check(own)
        only(problems, "token_in_url", "warning")
        shown = {"gate": (seen.read_text(), output), "errors": (failure.value, problems)}
        assert places_with(TOKEN, own, **shown) == {"the vault"}
        shop.git("remote", "remove", "origin")

    shop.write({".rhizo.toml": config(**settings, land_env=["GH_TOKEN"])})
    assert "land.env gives GH_TOKEN to the gate" in own("config", "trust").err
    ann.commit({"two": "2\n"})
    seen.unlink()  # that commit's own hooks had the token
    assert ann.land()["state"] == "landed" and TOKEN in seen.read_text()


def test_doctor_says_what_pull_requests_lack(own):
    shop, programs = Shop(own, **PULL_REQUESTS), own.folder / "programs"
    own.cwd = shop.path
    assert "lacks" in check(own)["upstream_unusable"]["message"]
    shop.git("remote", "add", "origin", own.folder / "origin.git")
    assert "github.repo" in check(own)["upstream_unusable"]["fix"]

    programs.mkdir()
    (programs / "git").symlink_to(own.shell("command -v git").text)
    shop.write({".rhizo.toml": config(**PULL_REQUESTS, github_repo="acme/shop")})
    shop.trust(PATH=str(programs))
    assert "will be fetched" in own("doctor").out
    Path(own.home.config, "config.toml").write_text("fetch_server = false\n")
    only(check(own), "gh_missing", "failure")

    shop.git("remote", "set-url", "origin", "https://127.0.0.1/acme/shop")
    shop.git("config", "credential.helper", "store")
    assert "login_exposed" not in check(own)
    shop.write({".rhizo.toml": config(**PULL_REQUESTS) + TEAM})
    shop.trust(PATH=str(programs))
    assert "login_exposed" in check(own)
