"""The dialogs that `init` foretells are those that the real harnesses show."""

import pytest

from tests.work.landing.support import IDENTITY, Checkout


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_repository_that_is_not_trusted_yet(real, own, name):
    harness = real(name)
    harness.record_trust(None)
    (own.folder / ".gitconfig").write_text(IDENTITY)
    Checkout(own, own.cwd).commit({"check.sh": "test ! -e broken\n"})

    done = harness.run("rhizoctl", "init", "--yes", "--json", "--gate", "sh check.sh").json
    (dialogs,) = done["dialogs"]
    assert dialogs["questions"][0] == "trust this repository"
    assert "trust this repository" in harness.run("rhizoctl", "spawn", f"{name}-1", code=1).err
