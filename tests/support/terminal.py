"""A real shell on a real pseudo-terminal."""

import itertools
import os
import sys
import termios
from contextlib import suppress

from tests.support.host import WAIT_TIMEOUT, Ran, kill, until

_TAKE_TERMINAL = "import os; os.login_tty(0); os.execvp('bash', ['bash', '--norc', '-i'])"


class Terminal:
    def __init__(self, host):
        self._host = host
        self._count = itertools.count()
        self._keyboard, screen = os.openpty()
        self.shell = host.spawn(sys.executable, "-c", _TAKE_TERMINAL, stdin=screen)
        os.close(screen)

    def type(self, line):
        """Enter a command. Returns a function that waits for its end."""
        base = self._host.folder / f"typed-{self.shell.pid}-{next(self._count)}"
        os.write(
            self._keyboard, f"{line} >{base}.out 2>{base}.err; echo $? >{base}.code\n".encode()
        )

        def read(suffix):
            file = base.with_suffix(suffix)
            return file.read_text() if file.exists() else ""

        def finish(code=0, timeout=WAIT_TIMEOUT):
            ran = Ran(int(until(lambda: read(".code"), line, timeout)), read(".out"), read(".err"))
            assert code is None or ran.code == code, ran
            return ran

        return finish

    def __call__(self, line, code=0):
        return self.type(line)(code)

    def close(self):
        kill(self.shell.pid)
        os.close(self._keyboard)


def printed(host, *args, size=(24, 80), **options):
    """The lines that a command prints on a terminal of that many rows and columns."""
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, size)
    command = host.start(*args, stdout=terminal, stderr=terminal, env={"NO_COLOR": "1"}, **options)
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):  # how Linux ends it
        while more := reader.read(65536):
            shown += more
    command.finish()
    return shown.decode().splitlines()
