"""The private server's files outlive a change of the program that is first on PATH."""

import os
from itertools import permutations
from pathlib import Path

import pytest

from tests.support.host import PROGRAMS, bodies, send, until
from tests.support.servers import fetched


def use(host, *names):
    """Start afresh with only these servers on PATH."""
    host("daemon", "stop", code=None)
    folders = [host.folder / name for name in names]
    for folder in folders:
        if not folder.exists():  # under one name, so that their order on PATH decides
            folder.mkdir()
            (folder / "redis-server").symlink_to(fetched(folder.name) / "redis-server")
    host.env |= {"PATH": os.pathsep.join(map(str, [PROGRAMS, *folders]))}
    host.env |= {"RHIZO_FETCH_SERVER": "false"}


def fill(host, snapshot):
    send(host.agent("worker"), "worker", "kept")
    server = host.redis()
    if snapshot:  # as Rhizo 0.1.0 had it
        server.config_set("aof-use-rdb-preamble", "yes")
    server.bgrewriteaof()
    until(lambda: not server.info()["aof_rewrite_in_progress"])


@pytest.mark.parametrize(("writer", "reader"), [*permutations(["redis", "valkey"])])
def test_each_reads_what_the_other_wrote(own, writer, reader):
    use(own, writer)
    fill(own, snapshot=False)
    use(own, reader)
    assert bodies(own("drain", "worker").json) == ["kept"]


@pytest.mark.parametrize(("writer", "reader"), [*permutations(["redis", "valkey"])])
def test_a_snapshot_is_opened_by_its_writer_and_rewritten_for_both(own, writer, reader):
    use(own, writer)
    fill(own, snapshot=True)
    use(own, reader)
    assert "put that on PATH" in own("ping", code=3).err
    use(own, reader, writer)
    own("ping")
    until(lambda: not any(Path(own.home.data).glob("store/*/*.rdb")), "the rewrite")
    use(own, reader)
    assert bodies(own("drain", "worker").json) == ["kept"]


def test_a_server_too_old_to_see_the_files_is_not_started_empty(own):
    use(own, "valkey")
    fill(own, snapshot=False)
    use(own, "redis-6.2")
    assert "7.0+" in own("ping", code=3).err
