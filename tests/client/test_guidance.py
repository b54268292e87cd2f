"""What the command line says to a model that guesses, or that runs it in a sandbox."""

import os
import shutil

import pytest


def test_a_wrong_subcommand_gets_a_suggestion(rhizo):
    assert "Did you mean 'get'?" in rhizo("task", "show", "a", code=2).err
    assert "Did you mean 'complete'?" in rhizo("task", "complet", "a", code=2).err


def test_mail_to_the_person_is_not_said_to_lack_a_listener(rhizo):
    ran = rhizo("send", "--to", "human", "--subject", "Which?", "--body", "A or B")
    assert ran.out.strip().endswith("-> human (in the user's inbox)")
    assert not ran.err


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_in_a_sandbox_that_hides_the_socket_it_starts_no_second_daemon(rhizo):
    sandbox = [shutil.which("bwrap"), "--unshare-user", "--ro-bind", "/", "/", "--dev", "/dev"]
    sandbox += ["--tmpfs", os.fspath(rhizo.home.run)]
    ran = rhizo.spawn(*sandbox, shutil.which("rhizoctl", path=rhizo.env["PATH"]), "who").finish(3)
    assert "is read-only" in ran.err and "use Rhizo's MCP tools" in ran.err
