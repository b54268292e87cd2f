"""What `spawn` does for the mode `unattended`, with stand-ins for the harnesses."""

import os
from itertools import pairwise
from pathlib import Path

import pytest

from rhizod.base import children
from tests.support.host import PROGRAMS, SYSTEM_PATH
from tests.work.landing.support import IDENTITY

pytestmark = pytest.mark.slow


def test_where_it_cannot_be_had_nothing_is_made(crew, own):
    assert "--here" in own("spawn", "pi", "ann", "--mode=unattended", "--here", code=1).err
    broken = own.folder / "bin/bwrap"
    broken.write_text("#!/bin/sh\necho 'setting up uid map: Permission denied'; exit 1\n")
    broken.chmod(0o755)
    refusal = own("spawn", "pi", "ann", "--mode=unattended", code=1).err
    assert "uid map" in refusal and "Allow user namespaces" in refusal
    assert not crew.starts and not crew.worktree("ann").parent.exists()


def test_it_has_no_credentials_signs_nothing_and_has_caches_of_its_own(crew, own):
    crew.shop.write({".pi/settings.json": "{}"})
    (own.folder / ".cargo").mkdir()
    (own.folder / ".cargo/config.toml").write_text("# A mirror\n")
    given = dict.fromkeys(("GH_TOKEN", "SSH_AUTH_SOCK", "GIT_ASKPASS", "MODEL_KEY"), "made-up")
    git = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "Sam"}
    (own.folder / "bin/rhizoctl").symlink_to(PROGRAMS / "rhizoctl")
    plain = os.pathsep.join([f"{own.folder}/bin", *SYSTEM_PATH])  # with nothing that it can write
    env = given | git | {"PYTHONPATH": "src", "PATH": plain}
    shown = own("spawn", "pi", "ann", "--mode=unattended", env=env).out
    assert "Mode: unattended" in shown and "Not ensured: The project's .pi is not loaded" in shown

    (start,), worktree = crew.starts, crew.worktree("ann")
    assert given.keys() & start["env"].keys() == {"MODEL_KEY"}
    assert start["env"]["PATH"] != children.select(start["env"])["PATH"] == plain
    assert "src" not in start["env"]["PYTHONPATH"].split(":")

    (own.folder / ".gitconfig").write_text(f"{IDENTITY}[commit]\ngpgsign = true\n")
    shell = Path(dict(pairwise(start["arguments"]))["--extension"]).parents[1] / "shell/bash"
    script = """git commit -q --allow-empty -m Mine && git log -1 --format=%an && git reset -q @^
        echo "${PYTHONPATH##*:}"; cat "$CARGO_HOME/config.toml"; echo "$XDG_CACHE_HOME"
        mkdir "${SPAWN_WRAP_SHIM_ROOT:-$HOME}/.node-spawn-wrap-1"  # as nyc 14 does
        touch "$XDG_CACHE_HOME/a" "$0" 2> /dev/null || echo Refused"""
    ran = own.spawn(shell, "-c", script, shell, env=start["env"], cwd=worktree).finish()
    author, imports, cargo, caches, refused = ran.out.splitlines()
    assert (author, imports, cargo, refused) == ("Sam", "src", "# A mirror", "Refused")
    assert Path(caches, "a").exists() and Path(caches, ".node-spawn-wrap-1").exists()

    own("stop", "ann")
    (worktree / "AGENTS.md").symlink_to(own.folder / ".config/gh/hosts.yml")
    assert "AGENTS.md is a link to a file" in own("spawn", "ann", env=env, code=1).err
    (worktree / "AGENTS.md").unlink()
    own("stop", "ann", "--clean")
    assert not Path(caches).exists()
