"""Lets the person answer a harness's dialog through Rhizo.

The dialog in the harness's own window stays usable, and the first answer wins.
"""

import trio

from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.core.agents import person
from rhizod.core.agents.attention import Response
from rhizod.core.agents.caller import Caller
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions import turns, wakes
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.obstacles import SHOWN_WITHIN, Decision, Dialog
from rhizod.harness.sessions.session import Session, on_change
from rhizod.harness.sessions.state import Unwakeable
from rhizod.harness.sessions.view import View

CLOSED_WITHIN = 10
"""Seconds that a harness has to close a dialog after the person has answered it."""


class PendingDecisions:
    """The person's decisions on one session's dialogs that the harness has yet to act on."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._changed = trio.Event()
        self._has_ended = False
        self.decided: dict[str, Decision] = {}
        session.on_close.callback(self._end)

    def is_open(self, dialog_id: str) -> bool:
        dialogs = self._session.state.dialogs
        return not self._has_ended and any(each.id == dialog_id for each in dialogs)

    def notify(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    async def await_close(self, dialog_id: str, *, or_decision: bool = False) -> None:
        while self.is_open(dialog_id) and not (or_decision and dialog_id in self.decided):
            await self._changed.wait()

    def _end(self) -> None:
        self._has_ended = True
        self.notify()


@on_change
def notify_waiters(session: Session) -> None:
    session.service(PendingDecisions).notify()


def are_allowed(daemon: Daemon) -> bool:
    return daemon.settings().answer_prompts


async def await_decision(session: Session, dialog_id: str) -> Decision | None:
    """Wait for the person's decision on a dialog, on behalf of the hook that reported it.

    Returns None if the dialog closes some other way.
    """
    answers = session.service(PendingDecisions)
    with trio.move_on_after(SHOWN_WITHIN):
        await answers.await_close(dialog_id, or_decision=True)
    # A headless run shows no dialog, and would wait for this hook for ever.
    await wakes.catch_up(session)
    await answers.await_close(dialog_id, or_decision=True)
    if not answers.is_open(dialog_id):
        return None
    decision = answers.decided.get(dialog_id)
    ref = next(each.ref for each in session.state.dialogs if each.id == dialog_id)
    await turns.handle(session, Event(kind="dialog_closed", session=session.id, closes=ref))
    return decision


async def answer(session: Session, dialog: Dialog, caller: Caller, response: Response) -> str:
    """Pass the person's response to the harness, and wait until the dialog has closed.

    Returns a confirmation to show the person.
    """
    person.require_person(caller, "answer a dialog")
    name, answers = session.agent.name, session.service(PendingDecisions)
    in_window = f"Answer it in {name}'s window."
    if not are_allowed(session.daemon):
        file = f"{session.daemon.home.config}/config.toml"
        hint = f"{in_window} For the next ones, put `answer_prompts = true` in {file}."
        raise Refused("answers_off", "Rhizo is not allowed to answer dialogs.", hint)
    await wakes.catch_up(session)
    if not answers.is_open(dialog.id) or dialog.id in answers.decided:
        raise Refused("already_answered", "That dialog has closed.", "See `rhizoctl now`.")
    if not dialog.answerable:
        message = f"{session.harness.title} takes no answer to this dialog from Rhizo."
        raise Refused("not_answerable", message, in_window)
    decision = answers.decided[dialog.id] = _decision(dialog, response)
    try:
        answers.notify()
        by_hook = session.harness.waits_at_dialogs
        remark = "" if by_hook else await session.harness.decide(View(session), dialog, decision)
        with trio.fail_after(CLOSED_WITHIN):
            await answers.await_close(dialog.id)
    except (Unwakeable, trio.TooSlowError) as error:
        message = str(error) or f"{session.harness.title} has not closed the dialog."
        raise Refused("answer_failed", message, in_window) from None
    finally:
        del answers.decided[dialog.id]
    if dialog.kind == "question":
        return f"Answered {name}'s question."
    return f"{'Allowed' if decision.allow else 'Denied'} {name}'s request. {remark}".strip()


def _decision(dialog: Dialog, response: Response) -> Decision:
    if dialog.kind == "question":
        if response.allow is not None or not response.text:
            raise Invalid("invalid_params", "This is a question.", "Answer it with text alone.")
        return Decision(allow=True, text=response.text)
    if response.allow is None or (response.allow and response.text):
        hint = "Give --allow alone, or --deny with any reason."
        raise Invalid("invalid_params", "This is a request for permission.", hint)
    return Decision(allow=response.allow, text=response.text or "")
