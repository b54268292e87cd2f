import shutil

import pytest

from tests.conftest import assert_no_errors
from tests.support.host import Host


@pytest.fixture(scope="session")
def archive_daemon():
    with Host() as host:
        yield host


@pytest.fixture
def archive(archive_daemon):
    """A home with no transcripts and no sessions, whose daemon reads nobody else's."""
    logged = len(archive_daemon.log)
    yield archive_daemon
    for folder in (".claude", ".codex", ".pi", ".local/share/opencode"):
        shutil.rmtree(archive_daemon.folder / folder, ignore_errors=True)
    assert_no_errors(archive_daemon.log[logged:])
