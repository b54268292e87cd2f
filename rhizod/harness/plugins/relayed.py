"""Harnesses that are woken through a plugin of ours, which holds a connection to the daemon."""

from contextlib import suppress

import trio

from rhizod.harness.sessions.interface import ContextBatchView, Harness, SessionView
from rhizod.harness.sessions.obstacles import Decision, Dialog
from rhizod.harness.sessions.state import Unwakeable

WAKE_TIMEOUT = 20
DECIDE_TIMEOUT = 10


class Relayed(Harness):
    wakes = True

    async def wake(self, session: SessionView, parcel: ContextBatchView) -> None:
        await session.tell_plugin("harness.wake", parcel=parcel.id, text=parcel.text)
        with trio.move_on_after(WAKE_TIMEOUT):
            if error := await parcel.await_answer():
                raise Unwakeable(error)
            return
        parcel.abandon()
        raise Unwakeable(f"The Rhizo plugin in {self.title} did not answer.")

    async def interrupt(self, session: SessionView) -> None:
        await session.tell_plugin("harness.interrupt")

    async def decide(self, session: SessionView, dialog: Dialog, decision: Decision) -> str:
        """After the daemon's restart the window may have yet to reconnect. A repeat is harmless."""
        answer = {"verdict": "allow" if decision.allow else "deny", "text": decision.text}
        for turn in range(DECIDE_TIMEOUT * 20):
            if all(each.id != dialog.id for each in session.dialogs):
                return ""
            with suppress(Unwakeable):
                if turn % 10 == 0:
                    await session.tell_plugin("harness.decide", ref=dialog.ref, **answer)
            await trio.sleep(0.05)
        raise Unwakeable(f"The Rhizo plugin in {self.title} did not answer.")
