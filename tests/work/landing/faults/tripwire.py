"""Code for the mover's process, which runs a command at a chosen step of its work.

It is given to the mover as text, so it imports nothing but the standard library.
"""

import os
import subprocess
import sys

CHANGES = ("os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir", "os.utime")


def before_each_step(command):
    """Run a script before every change to the disk. `$1` counts these, and `$2` is the mover."""
    count = 0

    def hook(event, _):
        nonlocal count
        if event in CHANGES:
            count += 1
            subprocess.run(["/bin/sh", "-c", command, "sh", str(count), str(os.getpid())])

    sys.addaudithook(hook)
