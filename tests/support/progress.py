"""Slow commands that a test holds, and ways to read what is shown while they run."""

import os
import re
import select
import termios
from contextlib import suppress

from tests.support.host import WAIT_TIMEOUT, until

SECRET = "s3cr3t-Value9"
INCLUDED = {".gitignore": ".env\n", ".worktreeinclude": ".env\n"}


class SlowCommand:
    """A setup or a gate that prints `word` in colour and the file .env, and runs until released."""

    def __init__(self, host, word):
        self._released, script = host.folder / f"{word}-released", host.folder / word
        self._begun = host.folder / f"{word}-begun"
        # One write, so that no half of the output is ever reported.
        script.write_text(
            f"printf 'first\\n\\033[1m{word}\\033[0m %s\\n' \"$(cat .env)\"\n"
            f"touch {self._begun}\n"
            f"until [ -e {self._released} ]; do sleep 0.02; done\n"
        )
        self.command = f"sh {script}"
        self.shown = re.escape(f"{word} TOKEN=[REDACTED]")
        """A pattern for its last line, if .env sets TOKEN to `SECRET`."""

    def await_start(self):
        until(self._begun.exists, "the command to start")

    def release(self):
        self._released.touch()

    def hold(self):
        self._released.unlink()


def read_until(stream, pattern, said=""):
    """Read a pipe or a terminal until all that was said matches the pattern, and return that."""
    while not re.search(pattern, said):
        assert select.select([stream], [], [], WAIT_TIMEOUT)[0], f"no {pattern!r} in {said!r}"
        more = os.read(stream.fileno(), 65536)
        assert more, f"no {pattern!r} in {said!r}"
        said += more.decode(errors="replace")
    return said


class Screen:
    """Runs a command with its stderr on a terminal."""

    def __init__(self, host, *args, **options):
        screen, terminal = os.openpty()
        termios.tcsetwinsize(terminal, (24, 80))
        self._command = host.start(*args, stderr=terminal, **options)
        os.close(terminal)
        self._screen, self._said = os.fdopen(screen, "rb", buffering=0), ""

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._screen.close()

    def await_text(self, pattern):
        self._said = read_until(self._screen, pattern, self._said)

    def finish(self, code=0):
        with suppress(OSError):  # how Linux ends it
            while more := self._screen.read(65536):
                self._said += more.decode(errors="replace")
        return self._command.finish(code)

    @property
    def lines(self):
        """What a terminal shows after all that was read."""
        lines = [""]
        for piece in re.split(r"(\r\n|\x1b\[A|\r\x1b\[J)", self._said):
            if piece == "\r\n":
                lines.append("")
            elif piece == "\x1b[A":  # only ever followed by erasing what is below
                lines.pop()
            else:
                lines[-1] = "" if piece == "\r\x1b[J" else lines[-1] + piece
        return [line for line in lines if line]
