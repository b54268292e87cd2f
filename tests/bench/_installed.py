"""Hosts that run a wheel, as users do: this tree's, or the first release's."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.host import Host
from tests.upgrade import released


@contextmanager
def installed_host(*, first_release=False):
    released.main()
    with tempfile.TemporaryDirectory() as folder, Host() as host:
        installation = released.Installation(Path(folder))
        if not first_release:
            installation.upgrade()
        host.env |= installation.env(host)
        host.python = installation.programs / "python"
        yield host
