"""The dialogs that `init` foretells are those that the real harnesses show."""

import pytest
import tomlkit

from tests.work.landing.support import IDENTITY, Checkout


def forget_trust(harness):
    if harness.name == "claude":
        harness.amend(".claude.json", projects={})
    else:
        settings = tomlkit.loads((harness.host.folder / ".codex/config.toml").read_text())
        harness.save(".codex/config.toml", settings.unwrap() | {"projects": {}})


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_repository_that_is_not_trusted_yet(real, own, name):
    harness = real(name)
    forget_trust(harness)
    (own.folder / ".gitconfig").write_text(IDENTITY)
    Checkout(own, own.cwd).commit({"check.sh": "test ! -e broken\n"})

    done = harness.run("rhizoctl", "init", "--yes", "--json", "--gate", "sh check.sh").json
    (dialogs,) = done["dialogs"]
    assert dialogs["questions"][0] == "trust this repository"
    assert "trust this repository" in harness.run("rhizoctl", "spawn", f"{name}-1", code=1).err
