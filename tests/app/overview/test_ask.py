"""An answer to `ask` reaches the asker once, whether or not the asker is still waiting."""

import signal

import pytest

from tests.harness.adapters.support import Window
from tests.support.host import bodies, drain, kill, until


def ask_and_time_out(host, to, *flags):
    error = host("ask", to, "Which port?", "--timeout", "0.1", *flags, code=1).err
    assert "not answered in time" in error


def answer_by_ending_turn(window, text):
    assert "Which port?" in window.answer_bell()
    window("Stop", last_assistant_message=text)


def await_mail(host, name="human", **hello):
    reader = host.client(name, **hello)
    return until(lambda: drain(reader), "the answer")


def assert_no_more_mail(host, window):
    """A session's answers are mailed in order, so a stray one would come before this one."""
    window("UserPromptSubmit")
    window("Stop", last_assistant_message="Something else.")
    ask_and_time_out(host, window.name)
    answer_by_ending_turn(window, "The last.")
    assert bodies(await_mail(host)) == ["The last."]


def test_an_answer_after_the_timeout_is_mailed_once(rhizo):
    window = Window(rhizo, name="api").start()
    ask_and_time_out(rhizo, "api")
    answer_by_ending_turn(window, "8080.")
    (answer,) = await_mail(rhizo)
    assert (answer["from"], answer["type"], answer["body"]) == ("api", "reply", "8080.")
    assert answer["subject"] == "Re: Which port?"
    assert rhizo.state_of(answer["reply_to"]) == "settled"
    assert_no_more_mail(rhizo, window)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_answer_is_mailed_if_the_asker_hung_up(rhizo, how):
    window = Window(rhizo, name="api").start()
    asking = rhizo.start("ask", "api", "Which port?")
    window.answer_bell()
    asking.send_signal(how)
    asking.finish(None)
    window("Stop", last_assistant_message="8080.")
    assert bodies(await_mail(rhizo)) == ["8080."]


def test_an_answer_is_mailed_if_the_session_ends_with_its_turn(rhizo):
    window = Window(rhizo, name="api").start()
    ask_and_time_out(rhizo, "api")
    answer_by_ending_turn(window, "8080.")
    window.clear()
    assert bodies(await_mail(rhizo)) == ["8080."]


def test_an_answer_is_mailed_after_the_daemon_was_killed(own):
    window = Window(own, name="api").start()
    ask_and_time_out(own, "api")
    window.answer_bell()
    window.hang_up()
    kill(own.status["pid"])
    own("who")
    window("Stop", last_assistant_message="8080.")
    assert bodies(await_mail(own)) == ["8080."]
    window.hang_up()
    own("daemon", "restart")
    assert_no_more_mail(own, window)


@pytest.mark.parametrize("said", ["8080.", ""])
def test_an_answer_that_was_printed_is_not_left_as_mail(rhizo, said):
    window = Window(rhizo, name="api").start()
    asking = rhizo.start("ask", "api", "Which port?", "--json")
    answer_by_ending_turn(window, said)
    answered = asking.finish().json
    assert (answered["text"], answered["source"]) == (said, "turn")
    assert_no_more_mail(rhizo, window)


def test_a_late_reply_is_the_only_answer_even_once_read(rhizo):
    window = Window(rhizo, name="api").start()
    ask_and_time_out(rhizo, "api")
    question = window.answer_bell().partition("End of message ")[2].split()[0]
    window.shell().call("mail.reply", reply_to=question, body="8080.")
    assert bodies(await_mail(rhizo)) == ["8080."]
    window("Stop", last_assistant_message="I have replied.")
    assert_no_more_mail(rhizo, window)


def test_a_turn_that_did_not_have_the_question_is_no_answer(rhizo):
    window = Window(rhizo, name="api").start()
    window("UserPromptSubmit")
    ask_and_time_out(rhizo, "api")
    assert "Which port?" in window("Stop", last_assistant_message="Earlier work.").text
    window("Stop", last_assistant_message="8080.")
    assert bodies(await_mail(rhizo)) == ["8080."]


def test_a_late_answer_follows_renames_and_crosses_projects(rhizo):
    window, asker = Window(rhizo, name="api").start(), rhizo.agent("web", project="blog")
    ask_and_time_out(rhizo, "default/api", "--agent-name", "web", "--project", "blog")
    rhizo("rename", "api", "backend")
    asker.call("agent.rename", old="web", new="site")
    answer_by_ending_turn(window, "8080.")
    (answer,) = await_mail(rhizo, "site", project="blog")
    assert (answer["from"], answer["body"]) == ("default/backend", "8080.")
