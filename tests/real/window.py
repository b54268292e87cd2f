"""A program in a terminal window of its own, used through the keyboard and the screen."""

import re
import secrets
import time

from tests.support.host import has_ended, until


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

        def shows():
            self.press(key)
            again = time.monotonic() + 5
            until(lambda: text in self.screen or time.monotonic() > again)
            return text in self.screen

        until(shows, f"the screen to show {text!r}")

    def write(self, text):
        # Pasted, since Codex takes an Enter that follows quick typing for part of the text.
        self._tmux("set-buffer", text, ";", "paste-buffer", "-p")
        self.await_screen(text)

    def enter(self, text):
        """Type a prompt and submit it."""
        self.write(text)
        time.sleep(0.15)  # Gemini CLI ignores an Enter that comes right after a paste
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
