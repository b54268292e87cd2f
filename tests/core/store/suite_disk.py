"""The private server on a disk that fills. It mounts one, so it needs root."""

import subprocess
from contextlib import suppress

import pytest

from tests.support.host import Host, bodies, drain, send

MIB = 1024 * 1024


@pytest.fixture
def host():
    with Host() as host:
        (disk := host.folder / "rhizo").mkdir(mode=0o700)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m,mode=700", "t", disk], check=True)
        try:
            yield host
        finally:
            host("daemon", "stop", code=None)
            subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("left", [0, MIB])
def test_a_full_disk_is_named_and_costs_nothing(host, refused, left):
    worker, listener = host.agent("worker"), host.listen("waiting")
    send(worker, "worker", "before")
    with (filler := host.folder / "rhizo" / "filler").open("wb", buffering=0) as file:
        with suppress(OSError):
            while file.write(bytes(MIB)):
                pass
        file.truncate(file.tell() - left)

    for _ in range(3):
        with refused("store_full") as caught:
            send(worker, "worker", "x" * 2 * MIB)
        assert host.home.data in caught.value.message
    assert host.log.count("started the private server") == 1

    filler.unlink()
    assert bodies(drain(worker)) == ["before"]
    send(worker, "waiting", "after")
    assert listener.finish().json["body"] == "after"
