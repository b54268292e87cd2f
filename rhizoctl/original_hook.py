"""`rhizo hook stop`, which the original Rhizo wrote into the settings of Claude Code and Codex.

A harness reads exit code 2 from a Stop hook as "do not end this turn", and 2 is also the code for
wrong usage. So this command never reaches the parser, and accepts any further arguments.
"""

import time

from rhizoctl.hook import HOOK_TIMEOUT, read_input, write

_NOTICE = (
    "This hook was installed by the original Rhizo, and does nothing now. Replace it with "
    "`rhizoctl setup` or, if it is in a project's own settings, with "
    "`rhizoctl hook install --codex --local` (or --claude) in that project.\n"
)


def run() -> None:
    """Let the turn end, and say on stderr how to replace the hook. Needs no daemon."""
    read_input(time.monotonic() + HOOK_TIMEOUT)  # or the harness's write could hit a closed pipe
    write(1, "{}\n")
    write(2, _NOTICE)
