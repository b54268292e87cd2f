"""What a reboot does to a host: every process ends at once, with no chance to tidy up."""

from contextlib import suppress

import psutil

from tests.support.host import has_ended, until


def tmux_server(host):
    tmux = f"tmux -S {host.home.run}/tmux-*"
    return psutil.Process(int(host.shell(f"{tmux} display-message -p '#{{pid}}'").out))


def reboot(host):
    roots = [psutil.Process(host.status["pid"]), tmux_server(host)]
    processes = [each for root in roots for each in (root, *root.children(recursive=True))]
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                act(process)
    until(lambda: all(has_ended(each.pid) for each in processes), "every process to end")
