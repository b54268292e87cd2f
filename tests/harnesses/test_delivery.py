from tests.harnesses.support import Window
from tests.support.host import send


def test_an_idle_session_is_woken_and_its_turn_settles_the_mail(rhizo):
    claude, lead = Window(rhizo, name="ann").start(), rhizo.agent("lead")
    receipt = send(lead, "ann", "Please run the tests")
    assert (receipt["recipient_state"], receipt["listener_attached"]) == ("IDLE", True)
    assert rhizo.state_of(receipt["id"]) == "queued"

    assert "Please run the tests" in claude.answer_bell()
    assert rhizo.state_of(receipt["id"]) == "delivered"
    assert rhizo.row("ann")["state"] == "BUSY"

    assert claude("UserPromptSubmit-rewake").json == {}
    assert claude.run("Stop").json == {}
    assert rhizo.state_of(receipt["id"]) == "settled"
    assert rhizo.row("ann")["state"] == "IDLE"
