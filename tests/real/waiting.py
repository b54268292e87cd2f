"""Waiting for real harnesses, which are slow and need the processor themselves."""

import time

from tests.support import host

BETWEEN_LOOKS = 0.1
"""Seconds. A look at a screen or at the daemon starts a process or opens a connection."""


def until(condition, what="the condition", timeout=host.WAIT_TIMEOUT):
    """Wait for `condition()` to be truthy, and return its value."""
    return host.until(lambda: condition() or time.sleep(BETWEEN_LOOKS), what, timeout)


def repeat_until(action, condition, what, patience=5):
    """Do `action` until `condition()` holds, for a key that a harness may drop.

    Each try has `patience` seconds to take effect.
    """

    def takes_effect():
        action()
        again = time.monotonic() + patience
        until(lambda: condition() or time.monotonic() > again)
        return condition()

    return until(takes_effect, what)
