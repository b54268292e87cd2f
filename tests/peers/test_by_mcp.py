from pathlib import Path

import pytest

from tests.app.mcp.support import Server
from tests.support.host import until

pytestmark = pytest.mark.slow


def test_a_model_sends_a_file_from_its_worktree_only(alice, bob):
    sender, receiver = Server(bob, "dev"), Server(alice, "lead")
    (bob.cwd / "report.txt").write_text("green")
    (bob.folder / "key").write_text("secret")
    (bob.cwd / "link").symlink_to(bob.folder / "key")
    for path in ("../key", "link", str(bob.folder / "key")):
        assert "outside_worktree" in sender("files", "send", to="lead@alice", path=path).text
    assert sender("files", "send", to="lead@alice", path="~/key").is_error

    offer = sender("files", "send", to="lead@alice", path="report.txt").json
    until(lambda: offer["id"] in receiver("files").text, "the offer to arrive")
    saved = receiver("files", "accept", id=offer["id"]).json["path"]
    assert Path(saved).read_text() == "green"


"""Sending and accepting files through the MCP tools."""
