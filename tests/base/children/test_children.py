import sys

import pytest
import trio

from rhizoctl.common import platforms
from rhizod.base import children
from tests.support.host import has_ended, until

ENV = {"PATH": "/usr/bin:/bin"}


async def sh(script, timeout=60, **options):
    return await children.run(["sh", "-c", script], env=ENV, timeout=timeout, **options)


async def test_a_child_gets_exactly_what_it_is_given():
    ran = await children.run(["env"], env=ENV | {"odd-name": "1"}, timeout=60)
    assert sorted(ran.stdout.split()) == [b"PATH=/usr/bin:/bin", b"odd-name=1"]
    data = bytes(range(256)) * 4000
    ran = await sh("cat; echo oops >&2; exit 3", stdin=data)
    assert (ran.stdout, ran.stderr, ran.problem) == (data, b"oops\n", "failed with exit code 3")


async def test_a_missing_program_or_folder_raises():
    with pytest.raises(FileNotFoundError):
        await children.run(["no-such-program"], env=ENV, timeout=60)
    with pytest.raises(FileNotFoundError):
        await sh("true", cwd="/no/such/folder")


async def test_what_a_child_leaves_running_ends_with_it():
    ran = await sh("sleep 600 & echo $!")
    assert ran.ok
    until(lambda: has_ended(int(ran.stdout)))


async def test_output_and_time_are_bounded():
    flooded = await sh("yes", limit=1_000_000, tail=10)
    assert (len(flooded.stdout), flooded.problem) == (10, "printed more than 1000000 bytes")
    slow = await sh("sleep 600", timeout=0.05)
    assert (slow.ok, slow.problem) == (False, "took more than 0.05 seconds")


async def test_leaving_the_block_stops_descendants_in_other_groups():
    script = "set -m; sleep 600 & echo $!; wait"
    async with children.start(["bash", "-c", script], env=ENV) as process:
        pid = int(await process.stdout.receive_some())
    until(lambda: has_ended(pid))


async def test_a_child_with_patience_is_not_cut_short(tmp_path):
    script = "echo begun; sleep 0.5; touch done"
    with trio.CancelScope() as scope:
        async with children.start(
            ["sh", "-c", script], env=ENV, cwd=tmp_path, patience=60
        ) as child:
            await child.stdout.receive_some()
            scope.cancel()
            await trio.sleep_forever()
    assert (tmp_path / "done").exists()


# Each server writes its pid once it has left the group, and the command then ends.
DETACHED = "{} sh -c 'echo $$ > pid; exec sleep 600' & until [ -s pid ]; do sleep 0.01; done"


@pytest.mark.parametrize(
    ("platform", "detach"),
    [("Linux", "setsid"), ("Linux", "env -i setsid"), ("MacOS", "setsid")],
)
async def test_a_detached_server_ends_with_its_command_and_with_no_other(
    tmp_path, monkeypatch, platform, detach
):
    monkeypatch.setattr(platforms, "current", getattr(platforms, platform)())
    async with children.start(["sleep", "600"], env=ENV, ends_descendants=True) as other:
        assert (await sh(DETACHED.format(detach), cwd=tmp_path, ends_descendants=True)).ok
        assert has_ended(int((tmp_path / "pid").read_text()))
        assert not has_ended(other.pid)


async def test_a_server_that_starts_another_when_it_is_told_to_end_leaves_none(tmp_path):
    (tmp_path / "server").write_text(
        "trap 'setsid sleep 600 & echo $! > successor; exit' TERM; echo $$ > pid; sleep 600 & wait"
    )
    script = "setsid sh server & until [ -s pid ]; do sleep 0.01; done"
    await sh(script, cwd=tmp_path, ends_descendants=True)
    assert has_ended(int((tmp_path / "successor").read_text()))


def test_a_detached_server_ends_when_the_daemon_is_killed(own):
    script = f"({DETACHED.format('setsid')}); touch ready; sleep 600"
    running = f"children.run(['sh', '-c', {script!r}], env={ENV}, timeout=60, cwd='.', "
    program = f"import trio; from rhizod.base import children; trio.run(lambda: {running}"
    daemon = own.spawn(sys.executable, "-c", f"{program}ends_descendants=True))")
    until((own.cwd / "ready").exists)
    daemon.kill()
    until(lambda: has_ended(int((own.cwd / "pid").read_text())), "the server to end")
