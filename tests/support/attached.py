"""`rhizoctl attach` on a pseudo-terminal, with the test in the place of the terminal emulator."""

import os
import sys
import termios
from contextlib import suppress

from tests.support.host import until

_TAKE_TERMINAL = "import os, sys; os.login_tty(0); os.execvp('rhizoctl', sys.argv[1:])"
ASKS_FOR_MODIFIERS = "\x1b[>4;"
"""Until it gets this, a terminal sends Shift+Enter as a plain Enter."""
SHIFT_ENTER = "\x1b[27;2;13~"


class Attached:
    def __init__(self, host, name, term="xterm-256color"):
        self._emulator, terminal = os.openpty()
        termios.tcsetwinsize(terminal, (50, 160))
        os.set_blocking(self._emulator, False)
        command = (sys.executable, "-c", _TAKE_TERMINAL, "rhizoctl", "attach", name)
        self.command = host.spawn(*command, stdin=terminal, env={"TERM": term})
        os.close(terminal)
        self._received = b""

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        os.close(self._emulator)

    @property
    def received(self):
        with suppress(OSError):  # nothing more for now, or the command has ended
            while data := os.read(self._emulator, 65536):
                self._received += data
        return self._received.decode(errors="replace")

    def await_text(self, text):
        until(lambda: self.command.poll() is not None or text in self.received, repr(text))
        assert text in self.received, self.received

    def type(self, keys):
        os.write(self._emulator, keys.encode())

    def leave(self):
        self.type("\x02d")
        self.await_text("detached")
        self.command.finish()
