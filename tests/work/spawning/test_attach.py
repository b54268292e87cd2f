"""`attach`, with unusual terminals and with a tmux that changes."""

import shutil
from pathlib import Path

import pytest

from tests.support import conda
from tests.support.attached import ASKS_FOR_MODIFIERS, SHIFT_ENTER, Attached
from tests.support.servers import CACHE

READY = "stand-in is ready"


@pytest.fixture(scope="module")
def versions():
    """The system's tmux, and conda-forge's."""
    conda.install(CACHE / "tmux", "tmux")
    return {"system": Path(shutil.which("tmux")), "newest": CACHE / "tmux/bin/tmux"}


def test_it_works_with_a_term_that_the_machine_lacks(crew, own):
    crew.spawn("ann")
    for term in ("xterm-of-tomorrow", None):
        with Attached(own, "ann", term) as attached:
            attached.await_text(READY)
            attached.leave()
    with Attached(own, "ann", "dumb") as attached:
        attached.await_text("set TERM=xterm-256color")


@pytest.mark.parametrize("version", ["system", "newest"])
def test_shift_enter_reaches_the_harness(crew, own, versions, version):
    (own.folder / "bin/tmux").symlink_to(versions[version])
    crew.spawn("ann")
    with Attached(own, "ann") as attached:
        attached.await_text(READY)
        attached.await_text(ASKS_FOR_MODIFIERS)
        attached.type(SHIFT_ENTER)
        attached.await_text("[13;2u")  # the window's terminal echoes what it gets


@pytest.mark.parametrize(("old", "new"), [("system", "newest"), ("newest", "system")])
def test_old_and_new_windows_work_after_tmux_is_replaced(crew, own, versions, old, new):
    (own.folder / "lib").symlink_to(CACHE / "tmux/lib")  # conda's looks for its libraries there
    installed = Path(shutil.copy(versions[old], own.folder / "bin/tmux"))
    crew.spawn("ann", prompt="Go")
    installed.unlink()
    shutil.copy(versions[new], installed)
    crew.spawn("bob")
    for name in ("ann", "bob"):
        with Attached(own, name) as attached:
            attached.await_text(READY)
            attached.leave()
    crew.make("opencode", "dialog", "Connect a provider")
    assert "Connect a provider" in own("handoff", "ann", "--to", "opencode", code=1).err


def test_with_no_client_of_the_servers_version_it_names_a_fix_that_works(crew, own, versions):
    """As on macOS, where a program that was replaced cannot be run again."""
    (installed := own.folder / "bin/tmux").symlink_to(versions["system"])
    crew.spawn("ann", prompt="Go")
    installed.unlink()
    installed.symlink_to(versions["newest"])
    assert "`rhizoctl stop NAME`" in own("attach", "ann", "--json", code=1).err
    own("stop", "ann"), own("spawn", "ann")
    with Attached(own, "ann") as attached:
        attached.await_text(READY)
