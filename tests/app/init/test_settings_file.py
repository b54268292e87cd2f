"""Adding settings to a config file as people write them."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rhizod.app.init._settings_file import edited, lines_for
from rhizod.base.rpc.errors import Refused
from rhizod.core.config.files import ConfigFile

TEAM = {"pi-1": {"harness": "pi", "mode": "unattended"}}
CHANGES = {"gate.command": "pytest -q", "gate.keep": ["target"], "land.branch": None, "team": TEAM}
LAYOUTS = {
    "empty": "",
    "dotted": '# Ours\nproject = "shop"\nland.branch = "main"\ngate.retries = 2  # flaky',
    "tables": '[gate]\nretries = 2\n\n# Ours\n[land]\nbranch = "main"\nbatch = 4\n',
    "inline": 'gate = { retries = 2 }\nland = { branch = "main", batch = 4 }\n',
    "replaced": 'gate.command = "old"\nproject = "shop"\ngate.retries = 2\n',
    "profiles": '# Ours\n\n[profiles.staging]\nprefix = "stg:"\n',
    "section": '[default]\nproject = "shop"\n',
    "indented": 'project = "shop"\n\n  [profiles.staging]\n  prefix = "stg:"\n',
    "spaced": "[ gate ]\nretries = 2\n",
    "capitals": "[Gate]\nRetries = 2\n",
    "script": 'worktree.setup = """\nmake deps\n[ -e x ] || make x\n"""\n',
}


def after(file, changes):
    file.write_bytes(edited(file, changes).encode())
    return ConfigFile.read(file)


@pytest.mark.parametrize("saved", [("", "\n"), ("\ufeff", "\r\n")], ids=["plain", "windows"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_settings_change_and_all_else_stays(tmp_path, layout, saved):
    (mark, line_end), file = saved, tmp_path / ".rhizo.toml"
    file.write_bytes((mark + LAYOUTS[layout].replace("\n", line_end)).encode())
    before = ConfigFile.read(file)
    found = after(file, CHANGES)
    assert found.base == {k: v for k, v in (before.base | CHANGES).items() if v is not None}
    assert found.profiles == before.profiles
    text = file.read_bytes().decode()
    assert text.startswith(mark) and text.count("#") == LAYOUTS[layout].count("#")
    if LAYOUTS[layout]:
        assert text.count("\n") == text.count(line_end)


def test_a_layout_that_cannot_be_kept_is_refused_with_the_lines_to_add(tmp_path):
    (file := tmp_path / ".rhizo.toml").write_text('[default]\ngate.command = "old"\n')
    with pytest.raises(Refused) as raised:
        edited(file, {"gate.command": "new"})
    assert 'gate.command = "new"' in raised.value.hint


@given(command=st.text(min_size=1), layout=st.sampled_from(sorted(LAYOUTS)))
def test_any_command_is_read_back_as_it_was_given(tmp_path_factory, command, layout):
    (file := tmp_path_factory.getbasetemp() / "any-command.toml").write_text(LAYOUTS[layout])
    assert after(file, {"gate.command": command}).base["gate.command"] == command


def test_a_member_with_a_fallback_is_shown_as_one_line_of_toml():
    team = {"a.1": {"harness": "pi", "tags": ["x"], "fallback": {"harness": "codex"}}}
    (line,) = lines_for("team", team)
    assert "\n" not in line and tomllib.loads(line) == {"team": team}
