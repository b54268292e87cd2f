"""A reader's actions while Redis refuses writes take effect once Redis accepts writes again."""

from tests.harness.adapters.support import Window
from tests.support.host import bodies, drain, send, until


def test_a_confirmation_a_release_and_a_turns_state_are_not_dropped(own, refused):
    shown, unseen, server = own.agent("shown"), own.agent("unseen"), own.redis()
    claude = Window(own, name="ann").start()
    first, second = send(shown, "shown")["id"], send(shown, "unseen", "again")["id"]
    shown.call("mail.receive")
    unseen.call("mail.receive")

    server.config_set("min-replicas-to-write", 1)  # a full server would still take this write
    with refused("store_unreachable"):
        shown.call("mail.confirm", id=first)
    server.config_set("min-replicas-to-write", 0)
    server.config_set("maxmemory", 1)
    unseen.call("mail.release", id=second)
    assert claude("PreToolUse-Bash").json == {}
    server.config_set("maxmemory", 0)

    until(lambda: own.state_of(first) == "settled")
    assert bodies(until(lambda: drain(own.client("unseen")))) == ["again"]
    own.await_row("ann", state="BUSY")
