"""The life of mail in a real daemon, checked step by step against a model of the rules."""

from collections import Counter
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.host import send


@pytest.mark.slow
def test_mail_follows_the_model(rhizo):
    runs = count()

    class Mail(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.name = f"agent-{next(runs)}"
            self.client = rhizo.agent(self.name)
            self.states, self.attempts, self.offered = {}, Counter(), []

        def ids_in_state(self, state):
            return [each for each, actual in self.states.items() if actual == state]

        @rule(number=st.integers(0, 7))
        def post(self, number):
            message_id = f"{self.name}-{number}"
            assert send(self.client, self.name, id=message_id)["duplicate"] == (
                message_id in self.states
            )
            self.states.setdefault(message_id, "queued")

        @rule(most=st.integers(1, 3))
        def take(self, most):
            expected = [each for each in self.ids_in_state("queued") if each not in self.offered][
                :most
            ]
            self.attempts.update(expected)
            self.offered += expected
            taken = self.client.call("mail.drain", count=most)
            assert [(m["id"], m["attempt"]) for m in taken] == [
                (e, self.attempts[e]) for e in expected
            ]

        @precondition(lambda self: self.offered)
        @rule(settle=st.booleans(), data=st.data())
        def confirm(self, settle, data):
            message_id = self.offered.pop(data.draw(st.integers(0, len(self.offered) - 1)))
            self.client.call("mail.confirm", id=message_id, settle=settle)
            self.states[message_id] = "settled" if settle else "delivered"

        @precondition(lambda self: self.offered)
        @rule()
        def release(self):
            self.client.call("mail.release", id=self.offered[0])
            self.attempts[self.offered.pop(0)] -= 1

        @precondition(lambda self: self.ids_in_state("delivered"))
        @rule()
        def ack(self):
            message_id = self.ids_in_state("delivered")[0]
            self.client.call("mail.ack", id=message_id)
            self.states[message_id] = "settled"

        @rule()
        def close_and_return(self):
            self.client.call("agent.close")
            self.client.call("agent.open")
            self.states |= dict.fromkeys(self.ids_in_state("delivered"), "queued")

        @invariant()
        def agrees(self):
            kept = self.client.call("mail.peek", all=True)
            assert [(each["id"], each["state"]) for each in kept] == list(self.states.items())

    run_state_machine_as_test(Mail, settings=settings(max_examples=15, stateful_step_count=25))
