"""Bob looks at Alice's sessions across a real pairing."""

from pathlib import Path

import pytest

from rhizod.peers.transport.link import MAX_CALLS
from tests.conftest import assert_no_errors
from tests.harness.activity.support import SECRET, ClaudeLog, Speaker, Watcher, await_unread, pairs
from tests.peers.support import Network, await_state, open_gateway, pair_up, port_of
from tests.support.host import Host, send, until

pytestmark = pytest.mark.slow

DAY = 86400
ENDED = ("turn", "ended")


@pytest.fixture(scope="module")
def paired():
    """Bob may enter only the project `default`."""
    with Host() as alice, Host() as bob, Network() as network:
        gateway = open_gateway(alice, "alice", advertise=network.endpoint)
        network.target = port_of(gateway["listen"])
        open_gateway(bob, "bob", advertise=network.endpoint)
        pair_up(alice, bob, projects=["default"])
        yield alice, bob, network
        assert_no_errors(alice.log + bob.log)


def seen_by(bob):
    rows = bob.call("activity.sessions")["sessions"]
    return {row["session"]: row["status"] for row in rows if row["host"] == "alice"}


def test_a_peer_sees_public_sessions_of_its_projects(paired, refused):
    alice, bob, _ = paired
    earlier = seen_by(bob)
    shown, shy = Speaker(alice, "shown"), Speaker(alice, "shy")
    shy.shell().call("session.visibility", visibility="private")
    alice.shell("git init -q ../payroll")
    apart = Speaker(alice, "apart", cwd=alice.folder / "payroll")
    past = ClaudeLog(alice.folder).turn("Hi.")
    ClaudeLog(alice.folder, cwd=apart.cwd).turn("Hi.")
    new = {key: status for key, status in seen_by(bob).items() if key not in earlier}
    assert new == {f"{shown.key}@alice": "live", f"{past.key}@alice": "recent"}
    assert "shown@alice" in bob("sessions").out

    for to in ("shy", shy.key, "apart", "payroll/apart", apart.key, "shyy"):
        with refused("unknown_session") as caught:
            bob.call("feed.subscribe", to=f"{to}@alice")
        assert "Did you mean" not in caught.value.hint


def test_a_subscription_outlasts_an_outage_and_ends_with_privacy(paired):
    alice, bob, network = paired
    api, web = Speaker(alice, "api"), Speaker(bob, "web")
    follower, at_home = web.shell(), Watcher(alice.client(), "api")
    follower.call("feed.subscribe", to="api@alice", wake=True)
    api.turn(f"Use {SECRET}.")
    assert "- From api@alice:\n  [tool] Bash\n  [text] Use [REDACTED" in web.answer_bell()
    web("Stop")
    at_home.until(ENDED)

    network.cut()
    until(lambda: follower.call("feed.subscriptions")[0]["state"] == "reconnecting")
    api.shell().call("feed.publish", body="Said in the dark")
    network.heal()
    heard = web.answer_bell()
    assert "[published] Said in the dark" in heard
    assert "[gap]" not in heard
    await_state(bob, "alice", "connected")

    api.log.say("Unread.")
    api("UserPromptSubmit")
    await_unread(follower, 1)
    api.shell().call("session.visibility", visibility="private")
    until(lambda: not follower.call("feed.subscriptions"))
    assert "Unread." not in web.turn("Gone.")


def test_history_is_shared_only_by_choice_and_within_the_lookback(paired, refused):
    alice, bob, _ = paired
    old = ClaudeLog(alice.folder, ago=9 * DAY).say("Zebra long ago.")
    long = (
        ClaudeLog(alice.folder, ago=9 * DAY).say("Yak long ago.").say("Yak undated.", timestamp=0)
    )
    long.ago = DAY
    long.say("Zebra lately.")

    def found(text):
        return [
            r["session"] for r in bob.call("history.search", text=text, host="alice")["sessions"]
        ]

    def read(log):
        return pairs(bob.call("history.read", session=f"{log.key}@alice")["items"])

    for attempt in (lambda: found("zebra"), lambda: read(long)):
        with refused("history_not_shared"):
            attempt()

    config = Path(alice.home.config, "config.toml")
    config.write_text(f'{config.read_text()}\n[gateway.history]\nenabled = true\nlookback = "7d"\n')
    assert (found("zebra"), found("yak")) == ([f"{long.key}@alice"], [])
    assert read(long) == [("text", "Zebra lately.")]
    with refused("unknown_session"):
        read(old)

    config.write_text(config.read_text().replace('"7d"', '"all"'))
    assert len(read(long)) == 3
    alice.call("session.visibility", session=long.key, visibility="private")
    assert found("zebra") == [f"{old.key}@alice"]
    with refused("unknown_session"):
        read(long)


def test_a_name_is_followed_through_several_renames(paired):
    alice, bob, _ = paired
    restless = Speaker(alice, "first")
    watcher = Watcher(bob.client(), "first@alice")
    for name in ("second", "third"):
        restless.shell().call("agent.open", agent=name)
    restless.turn("Still me.")
    assert watcher.until(ENDED) == [("tool", "Bash"), ("text", "Still me."), ENDED]


def test_sessions_names_a_host_that_is_out_of_reach(paired):
    _, bob, network = paired
    network.cut()
    await_state(bob, "alice", "disconnected")
    complaint = bob("sessions").err
    network.heal()
    await_state(bob, "alice", "connected")
    assert "The sessions of alice are missing" in complaint


def test_a_crowd_of_followers_holds_up_no_mail(paired):
    alice, bob, _ = paired
    alice.agent("star")
    client, fans = bob.client(), [f"fan-{number}" for number in range(MAX_CALLS + 1)]
    for fan in fans:
        client.call("feed.subscribe", agent=fan, to="star@alice")
    assert send(client, "star@alice")["recipient_state"] == "IDLE"
    for fan in fans:
        client.call("feed.unsubscribe", agent=fan, to="star@alice")
