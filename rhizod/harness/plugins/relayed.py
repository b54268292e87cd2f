"""The base of adapters that wake their harness through Rhizo's plugin (see relay.js)."""

from contextlib import suppress

import trio

from rhizod.harness.sessions.interface import ContextBatchView, Harness, SessionView
from rhizod.harness.sessions.obstacles import Decision, Dialog
from rhizod.harness.sessions.state import Unwakeable

WAKE_TIMEOUT = 20
DECIDE_TIMEOUT = 10


class PluginHarness(Harness):
    wakes = True

    async def wake(self, session: SessionView, batch: ContextBatchView) -> None:
        await session.tell_plugin("harness.wake", parcel=batch.id, text=batch.text)
        with trio.move_on_after(WAKE_TIMEOUT):
            if error := await batch.await_answer():
                raise Unwakeable(error)
            return
        batch.abandon()
        raise Unwakeable(f"The Rhizo plugin in {self.title} did not answer.")

    async def interrupt(self, session: SessionView) -> None:
        await session.tell_plugin("harness.interrupt")

    async def decide(self, session: SessionView, dialog: Dialog, decision: Decision) -> str:
        """Send the decision to the plugin, again and again until the dialog closes.

        After a restart of the daemon the window may not have reconnected yet. A repeat is harmless.
        """
        answer = {"verdict": "allow" if decision.allow else "deny", "text": decision.text}
        for tick in range(DECIDE_TIMEOUT * 20):
            if all(each.id != dialog.id for each in session.dialogs):
                return ""
            with suppress(Unwakeable):
                if tick % 10 == 0:
                    await session.tell_plugin("harness.decide", ref=dialog.ref, **answer)
            await trio.sleep(0.05)
        raise Unwakeable(f"The Rhizo plugin in {self.title} did not answer.")
