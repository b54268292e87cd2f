"""Attention items for sessions that need the person.

A session needs the person when it shows a dialog, has asked a question, has hit a usage limit, has
long been silent, is deaf to its mail, or runs tools without the edit guard.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from rhizoctl.common.text import duration
from rhizod.base.rpc.errors import Invalid
from rhizod.bus.mail import person_messages
from rhizod.core.agents import attention
from rhizod.core.agents.attention import Answerer, Item, Kind, Response, lists_items
from rhizod.core.agents.caller import Caller
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.harness.sessions import dialogs, wakes
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.obstacles import AFTER_OVERFLOW
from rhizod.harness.sessions.session import Session, on_change
from rhizod.harness.sessions.state import SessionState

CUT_MARK = "\n[Cut here. Read the rest in its window before you answer.]"
_CAUSES = {
    "rate_limit": "Rate limit",
    "quota": "Quota used up",
    "overflow": "Its context is full",
    "api_error": "API error",
}


@on_change
def announce(session: Session) -> None:
    """Tell the project's attention list that it has changed, if this session needs the person."""
    if next(_items_of(session, may_answer=False), None):
        attention.changed(session.agent.project)


@lists_items
async def list_needs(daemon: Daemon, project: Project) -> list[Item]:
    here = daemon.service(Sessions).within(project)
    for session in here:
        await wakes.catch_up(session)
    may_answer = any(session.state.dialogs for session in here) and dialogs.are_allowed(daemon)
    return [item for session in here for item in _items_of(session, may_answer=may_answer)]


def _items_of(session: Session, *, may_answer: bool) -> Iterator[Item]:
    def item(
        kind: Kind, cause: object, text: str, since: float, by: Answerer | None = None
    ) -> Item:
        agent = session.agent
        return Item(agent.project, kind, f"{session.key} {cause}", agent.name, text, since, by)

    state = session.state
    for dialog in state.dialogs:
        text = dialog.text + CUT_MARK if dialog.cut else dialog.text
        answer = partial(dialogs.answer, session, dialog)
        is_barred = not (dialog.answerable and may_answer)
        yield replace(item(dialog.kind, dialog.id, text, dialog.since, answer), is_barred=is_barred)
    if question := state.question:
        reply = partial(_answer_question, session)
        yield item("question", question.since, question.text, question.since, reply)
    if limit := state.limit:
        text = f"{_CAUSES[limit.cause]}: {limit.text}".removesuffix(": ")
        if state.has_overflowed:
            text = f"{text.removesuffix('.')}. {AFTER_OVERFLOW}"
        yield item("limited", limit.since, text, limit.since)
    if since := state.stalled_since:
        yield item("stalled", f"silent {since}", _describe_silence(state), since)
    if problem := state.problem:
        text = f"It is not hearing its mail. {problem} {problem.fix}"
        yield item("broken", f"deaf {state.problem_since}", text, state.problem_since)
    if since := state.unguarded_since:
        text = (
            f"{session.harness.title} ran none of Rhizo's hooks around its tools, so its edits "
            "are not checked against locks. Run `rhizoctl doctor`, and check that the MCP server "
            "`rhizo` is connected in its window."
        )
        yield item("broken", f"unguarded {since}", text, since)


def _describe_silence(state: SessionState) -> str:
    silence = duration(state.silent_for)
    if state.tool:
        what = f"It has been in {state.tool.name} for {silence}"
    elif state.busy:
        what = f"Its turn has shown no sign of life for {silence}"
    else:
        what = f"It has waited {silence} for a background command or subagent"
    return f"{what}. Nothing was stopped. If that is too long, look at its window."


async def _answer_question(session: Session, caller: Caller, response: Response) -> str:
    """Send the person's answer to the agent as mail, and clear the session's open question."""
    if response.allow is not None or not response.text:
        raise Invalid("invalid_params", "This is a question.", "Answer it with text alone.")
    subject = "An answer to your question"
    said = await person_messages.send_answer(
        caller, session.agent, subject, response.text, response.request_id
    )
    session.state.question_answered()
    session.daemon.service(Sessions).save(session)
    await session.publish()
    return said
