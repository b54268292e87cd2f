"""A program in a terminal window of its own, used through the keyboard and the screen."""

import re
import secrets
import time

from tests.real.waiting import repeat_until, until
from tests.support.host import has_ended


class Window:
    def __init__(self, host, command, env):
        self._host = host
        self._socket = host.folder / f"tmux-{secrets.token_hex(4)}"
        size = ("-x", 160, "-y", 50)
        opened = self._tmux(
            "new-session", "-dPF", "#{pane_pid}", *size, "env", "-u", "TMUX", *command, env=env
        )
        self.pid = int(opened.text)

    @property
    def screen(self):
        return self._tmux("capture-pane", "-p", code=None).out

    def await_screen(self, text):
        until(lambda: text in self.screen, f"the screen to show {text!r}")

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def press_until(self, key, text):
        """A window drops keys for a moment after its turn has ended."""
        repeat_until(lambda: self.press(key), lambda: text in self.screen, f"{text!r} to show")

    def write(self, text):
        """Type text, and wait until it shows. An earlier prompt with that text does not count."""

        def lines_with_text():
            return {(row, line) for row, line in enumerate(self.screen.split("\n")) if text in line}

        before = lines_with_text()
        # Pasted, since Codex takes an Enter that follows quick typing for part of the text.
        self._tmux("set-buffer", text, ";", "paste-buffer", "-p")
        until(lambda: lines_with_text() - before, f"the window to take {text!r}")

    def enter(self, text):
        """Type a prompt and submit it."""
        self.write(text)
        time.sleep(0.15)  # nothing shows when a harness stops taking Enter for part of a paste
        self._submit(text)

    def _submit(self, text):
        self.press("Enter")

    def compact(self, summary_pattern):
        """Codex refuses the command for a moment after its Stop hook."""
        tries = 0

        def is_done():
            nonlocal tries
            if self.screen.count("is disabled while a task is in progress") >= tries:
                tries += 1
                self.enter("/compact")
            return re.search(summary_pattern, self.screen)

        until(is_done, "a summary")

    def close(self):
        """Close the window, as with its close button."""
        self._tmux("kill-server")
        until(lambda: has_ended(self.pid), "the window's program to end")

    def _tmux(self, *arguments, code=0, env=None):
        command = ("tmux", "-f", "/dev/null", "-S", self._socket, *arguments)
        return self._host.spawn(*command, env=env).finish(code)


class WindowThatDropsEnter(Window):
    """The window of a harness that may ignore Enter, and does nothing at Enter with no prompt."""

    def __init__(self, host, command, env, model):
        super().__init__(host, command, env)
        self._model = model

    def _submit(self, text):
        asked = len(self._model.requests)

        def has_reached_the_model():
            return any(text in request.text for request in self._model.requests[asked:])

        if text.startswith("/"):  # a command, which the model does not see
            self.press("Enter")
        else:
            repeat_until(lambda: self.press("Enter"), has_reached_the_model, f"{text!r} to be sent")
