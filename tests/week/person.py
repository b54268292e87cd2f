"""The person whose week it is: their home, their terminal, and a count of what they had to do."""

import os
import re
import shutil
import sys
from pathlib import Path

from tests.support.host import PROGRAMS
from tests.support.reboot import reboot
from tests.support.terminal import Terminal
from tests.week.downloads import RHIZO, UV
from tests.work.landing.support import IDENTITY, Checkout

COMMAND_TIMEOUT = 900
NAMED_DIALOG = re.compile(r"^ +(\S+): it will ask you to (.+)\.$", re.MULTILINE)


def furnish(host, mirror):
    """Give a home the package managers, a mirror for them, and Rhizo from its wheel alone."""
    assert (RHIZO / "bin/rhizoctl").exists(), "run `python -m tests.week.downloads --full` first"
    (programs := host.folder / ".local/bin").mkdir(parents=True)
    for program in RHIZO.glob("bin/rhizo*"):  # as pipx links them
        (programs / program.name).symlink_to(program)
    shutil.copy(UV / "bin/uv", programs)
    python = Path(sys.base_prefix, "bin")
    host.env["PATH"] = host.env["PATH"].replace(str(PROGRAMS), str(programs))
    if str(python) not in host.env["PATH"].split(os.pathsep):
        host.env["PATH"] = f"{python}{os.pathsep}{host.env['PATH']}"
    (host.folder / ".gitconfig").write_text(IDENTITY)
    mirror.configure(host.folder)


class Person(Checkout):
    """They have logged in to their harnesses, and have not yet used them in this repository."""

    def __init__(self, host, harnesses):
        super().__init__(host, host.cwd)
        self.commands, self.dialogs = [], []
        self._harnesses = {each.command[0]: each for each in harnesses}
        folders = [folder for each in harnesses for folder in each.env["PATH"].split(os.pathsep)]
        own_folders = [each for each in folders if each not in host.env["PATH"].split(os.pathsep)]
        path = os.pathsep.join(dict.fromkeys([*own_folders, host.env["PATH"]]))
        for each in harnesses:
            each.grant_nothing()
            each.record_trust(None)
            host.env |= each.env
        host.env["PATH"] = path
        self._terminal = Terminal(host)

    def types(self, command):
        """Run a command in their terminal, and return what it printed."""
        self.commands.append(command)
        ran = self._terminal.type(command)(code=None, timeout=COMMAND_TIMEOUT)
        print(f"$ {command}\n{ran.err}{ran.out}")
        assert ran.code == 0, command
        return ran.out

    def answers_dialogs(self, printed_by_init):
        """Answer what `init` has named, and nothing else. `spawn` fails at any other dialog."""
        for program, questions in NAMED_DIALOG.findall(printed_by_init):
            harness = self._harnesses[program]
            if "trust this repository" in questions:
                # Not by keys, since Claude Code's dialog sometimes takes them as "No, exit".
                harness.record_trust(self.path)
            if "trust Rhizo's hooks" in questions:
                harness.open().close()
            self.dialogs.append(f"{program}: {questions}")

    def restarts_the_machine(self):
        """End every process of theirs at once, and open a new terminal."""
        reboot(self.host)
        self._terminal.close()
        for each in self._harnesses.values():
            each.end_processes()
        self._terminal = Terminal(self.host)
