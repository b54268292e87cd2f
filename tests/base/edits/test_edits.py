import json
import shlex
import stat
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rhizod.base.edits.check import check
from rhizod.base.edits.documents import Document
from rhizod.base.edits.formats import format_of
from rhizod.base.edits.install_site import InstallSite
from rhizod.base.edits.kinds import Block, Entry, File, Item
from rhizod.base.edits.plan import plan
from rhizod.base.edits.writer import Backups, write

SAMPLES = {
    "commented.json": """\
// mine
{
\t"model": "a//b", // why
\t"hooks": {
\t\t/* lint */ "Stop": [{"hooks": [{"command": "lint"}]}]
\t} // last
}
""",
    "trailing.jsonc": '{\n    "servers": {\n        "x": {},\n    },\n}\n',
    "compact.json": '{"hooks": {"Stop": [1]}, "é": "\\u00e9"}',
    "config.toml": '# mine\nmodel = "x"  # why\n\n[servers.x]\nargs = [ "a" ]\n\n[other]\nb = 1\n',
    "indented.yaml": """\
# mine
base: &base {a: 1}
hooks:
    Stop:
        - command: lint  # why
          note: |
            two

            lines

# next
servers: {x: *base}
""",
    "flush.yaml": "hooks:\n  Stop:\n  - a\n  Other:\nlast:\n",
}


def group(program):
    return {"hooks": [{"command": f"{program} claude"}]}


def edits(file, program="/bin/rhizo-hook"):
    return [
        Item(file, ("hooks", "Stop"), group(program)),
        Item(file, ("hooks", "Start"), group(program)),
        Entry(file, ("servers", "rhizo"), {"command": program, "args": ['"é"']}),
    ]


@pytest.fixture
def apply(tmp_path):
    backups = Backups(tmp_path / "backups")

    def run(add=(), remove=(), *, exactly=False):
        changes = plan(add, remove, backups.texts) if exactly else plan(add, remove)
        assert not [change.problem for change in changes if change.problem]
        return [write(change, backups) for change in changes if change.is_needed]

    return run


def loaded(file):
    return format_of(file).load(file.read_text(encoding="utf-8-sig"))


@pytest.mark.parametrize("saved_as", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize("name", SAMPLES)
def test_install_repeat_move_and_remove(tmp_path, apply, name, saved_as):
    file, original = tmp_path / name, saved_as(SAMPLES[name]).encode()
    file.write_bytes(original)
    theirs = loaded(file).get("hooks", {}).get("Stop", [])

    (backup,) = apply(edits(file))
    assert backup.read_bytes() == original
    assert apply(edits(file)) == []
    apply(edits(file, "/new/rhizo-hook"))
    assert loaded(file)["hooks"]["Stop"] == [*theirs, group("/new/rhizo-hook")]
    assert loaded(file)["servers"]["rhizo"] == {"command": "/new/rhizo-hook", "args": ['"é"']}
    if b"\r" in original:
        assert b"\n" not in file.read_bytes().replace(b"\r\n", b"")

    apply(remove=edits(file))
    assert file.read_bytes() == original


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"hooks": {}, "servers": null}'),
        ("a.json", "{}"),
        ("a.json", ""),
        ("a.json", "// nothing yet"),
        ("a.yaml", "hooks: {}  # none\nservers:\nx: 1"),
        ("a.yaml", "---\n# nothing yet\n"),
        ("a.toml", "[hooks]\n[servers]"),
        ("a.toml", "servers = { x = 1 }\n"),
        ("a.toml", "[servers.a]\n[b]\n[servers.c]\n"),
    ],
)
def test_backups_make_the_undoing_exact(tmp_path, apply, name, text):
    (file := tmp_path / name).write_text(text)
    apply(edits(file))
    assert loaded(file)["hooks"]["Start"] == [group("/bin/rhizo-hook")]
    apply(remove=edits(file), exactly=True)
    assert file.read_text() == text


def test_later_changes_by_the_user_survive(tmp_path, apply):
    file = tmp_path / "a.json"
    apply(edits(file))
    data = loaded(file)
    data["hooks"]["Stop"][0]["hooks"].append({"command": "~/rhizo-hook-notes/mine"})
    data["servers"]["rhizo"]["env"] = {"A": "1"}
    file.write_text(json.dumps(data))

    apply(edits(file, "/new/rhizo-hook"))
    assert loaded(file)["servers"]["rhizo"]["env"] == {"A": "1"}
    apply(remove=edits(file), exactly=True)
    assert loaded(file) == {
        "hooks": {"Stop": [{"hooks": [{"command": "~/rhizo-hook-notes/mine"}]}]}
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonc", '{\n  "a": 1,\n  "servers": {\n    // "x": {}\n  }\n}\n'),
        ("a.json", '{"a": 1, "hooks": {"Stop": []}, "servers": {}}'),
        ("a.toml", "a = 1\n\n[servers]  # none yet\n  # x = 1\n"),
        ("a.toml", "a = 1\nservers = {}\n"),
        ("a.yaml", "a: 1\nhooks: {}  # none yet\nservers:\n  # x: 1\n"),
        ("a.yaml", "a: 1\nhooks:\n  Stop: []\n"),
    ],
)
def test_what_was_there_before_stays_though_the_file_has_changed(tmp_path, apply, name, text):
    (file := tmp_path / name).write_text(text)
    expected = loaded(file) | {"a": 2}
    apply(edits(file))
    file.write_text(file.read_text().replace("1", "2", 1))
    apply(remove=edits(file), exactly=True)
    assert loaded(file) == expected
    assert "".join(file.read_text().split()) == "".join(text.replace("1", "2", 1).split())


@pytest.mark.parametrize("name", SAMPLES)
def test_a_comment_on_any_line_survives_even_with_no_backup(tmp_path, apply, name):
    (file := tmp_path / name).write_text(SAMPLES[name])
    theirs, marker = loaded(file), "//" if "json" in name else "#"
    apply(edits(file))
    installed, lines = loaded(file), file.read_text().splitlines()
    for number, line in enumerate(lines):
        commented = [*lines[:number], f"{line} {marker} mine", *lines[number + 1 :], ""]
        file.write_text(text := "\n".join(commented))
        if line and loaded(file) == installed:  # else it became part of a string
            apply(remove=edits(file))
            assert file.read_text().count("mine") == text.count("mine"), text
            assert "rhizo" not in file.read_text()
            assert loaded(file).keys() >= theirs.keys()


def test_a_file_that_was_there_before_stays(tmp_path, apply):
    (file := tmp_path / "a.json").write_text("{}")
    apply(edits(file))
    file.write_text(json.dumps(loaded(file)))
    apply(remove=edits(file), exactly=True)
    assert file.read_text() == "{}"


@pytest.mark.parametrize(
    "handler",
    [
        {"command": "notify && /bin/rhizo-hook claude"},
        {"command": "/bin/rhizo-hook claude | tee log"},
        {"command": "pgrep rhizo-hook"},
        {"type": "mcp_tool", "server": "rhizo", "tool": "send"},
    ],
)
def test_a_hook_of_the_users_that_mentions_us_is_theirs(tmp_path, apply, handler):
    theirs = {"hooks": {"Stop": [{"hooks": [handler]}]}}
    (file := tmp_path / "a.json").write_text(json.dumps(theirs))
    apply(edits(file))
    apply(remove=edits(file))
    assert loaded(file) == theirs


@pytest.mark.parametrize("is_installed", [True, False])
def test_a_hook_does_nothing_where_its_program_is_missing(tmp_path, apply, is_installed):
    site = InstallSite(tmp_path, programs=tmp_path / "my bin", rhizo_home="/r h")
    if is_installed:
        script = '#!/bin/sh\ncat >/dev/null; echo "$RHIZO_HOME" "$@"; exit 2\n'
        apply([File(site.programs / "rhizo-hook", script, executable=True)])
    command = site.command("rhizo-hook", "claude")
    for argv in (["sh", "-c", command], shlex.split(command)):  # Hermes uses no shell
        ran = subprocess.run(argv, input="x" * 100_000, capture_output=True, text=True, check=False)
        expected = (2, "/r h claude\n", "") if is_installed else (0, "{}\n", "")
        assert (ran.returncode, ran.stdout, ran.stderr) == expected


def test_a_comment_after_our_toml_table_survives(tmp_path, apply):
    (file := tmp_path / "a.toml").write_text("a = 1\n")
    server = edits(file)[2:]
    apply(server)
    file.write_text(f"{file.read_text()}\n# about b\n[b]\nc = 2\n")
    apply(remove=server)
    assert file.read_text() == "a = 1\n\n# about b\n[b]\nc = 2\n"


def test_a_shared_entry_goes_only_with_the_last_of_the_file(tmp_path, apply):
    file = tmp_path / "hooks.json"
    ours = [Entry(file, ("version",), 1, shared=True), *edits(file)]
    apply(ours)
    apply(remove=ours)
    assert not file.exists()
    file.write_text('{"version": 2, "x": 1}')
    apply(ours)
    apply(remove=ours)
    assert loaded(file) == {"version": 2, "x": 1}


def test_a_link_and_a_mode_are_kept(tmp_path, apply):
    (real := tmp_path / "dotfiles.json").write_text('{"a": 1}')
    real.chmod(0o640)
    (link := tmp_path / "settings.json").symlink_to(real)
    apply(edits(link))
    assert link.is_symlink()
    assert "hooks" in loaded(real)
    assert stat.S_IMODE(real.stat().st_mode) == 0o640


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.json", b'{"a": 1,\n "b"}', "line 2"),
        ("a.json", b'{"a": [,]}', "line 1"),
        ("a.json", b"[]", "table of settings"),
        ("a.json", b'{"hooks": []}', "hooks is not a table"),
        ("a.json", b'{"hooks": {"Stop": "x"}}', "hooks.Stop is not a list"),
        ("a.json", b"[" * 100_000, "recursion"),
        ("a.json", "{}".encode("utf-16"), "UTF-8"),
        ("a.toml", b"a = ", "Invalid value"),
        ("a.toml", b"servers.x.y = 1\nz = 2\n", "cannot be changed safely"),
        ("a.yaml", b"key: secret\n  b: [", "not valid YAML at line 2"),
        ("a.yaml", b"x: &x {Stop: [a]}\nhooks: *x\n", "defined elsewhere"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_file_that_cannot_be_edited_is_left_alone(tmp_path, name, content, problem):
    (file := tmp_path / name).write_bytes(content)
    (change,) = plan(edits(file))
    assert problem in change.problem
    assert not change.is_needed


def test_a_file_changed_meanwhile_is_not_overwritten(tmp_path):
    (change,) = plan(edits(file := tmp_path / "a.json"))
    file.write_text('{"new": 1}')
    with pytest.raises(ValueError, match="just changed"):
        write(change, Backups(tmp_path))
    assert loaded(file) == {"new": 1}


def test_blocks_and_whole_files(tmp_path, apply):
    (guide := tmp_path / "AGENTS.md").write_text("# Mine\n")
    apply([Block(guide, "old")])
    guide.write_text(f"{guide.read_text()}\nMore.\n")
    apply([Block(guide, "new")])
    assert guide.read_text() == (
        "# Mine\n\n<!-- BEGIN RHIZO GUIDE -->\nnew\n<!-- END RHIZO GUIDE -->\n\nMore.\n"
    )
    apply(remove=[Block(guide, "")])
    assert guide.read_text() == "# Mine\n\nMore.\n"

    guide.write_text("<!-- BEGIN RHIZO GUIDE [v0.2] -->\nmine\n")
    assert "not one pair" in plan([Block(guide, "new")])[0].problem
    (other := tmp_path / "plugin.js").write_text("theirs")
    assert "another program" in plan([File(other, "ours")])[0].problem
    assert apply(remove=[File(other, "ours")]) == []


def test_check_tells_the_states_apart_and_finds_programs_that_moved(tmp_path, apply):
    file, program = tmp_path / "a.json", tmp_path / "my bin" / "rhizo-hook"

    def found(program):
        (finding,) = check([Item(file, ("Stop",), group(f"'{program}'"))])
        return finding.state, finding.missing_programs

    assert found(program) == ("absent", [])
    apply([Item(file, ("Stop",), group(f"'{program}'"))])
    assert found("/new/rhizo-hook") == ("outdated", [str(program)])
    apply([File(program, "#!/bin/sh\n", executable=True)])
    assert found(program) == ("installed", [])
    file.write_text("{")
    assert found(program) == ("unreadable", [])


TEXT = st.text('ab"\\/*,]}#: \né', max_size=5)
VALUES = st.recursive(
    st.integers(0, 9) | st.booleans() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
GAPS = st.sampled_from(["", " ", "\n  ", ' /* ,"] */ ', " // },\n", "\r\n"])


@st.composite
def commented(draw, value):
    """JSON with comments, trailing commas and any layout."""
    if isinstance(value, dict):
        members = [f"{json.dumps(k)}{draw(GAPS)}:{draw(commented(v))}" for k, v in value.items()]
    elif isinstance(value, list):
        members = [draw(commented(each)) for each in value]
    else:
        return draw(GAPS) + json.dumps(value) + draw(GAPS)
    opener, closer = "{}" if isinstance(value, dict) else "[]"
    comma = draw(st.sampled_from(["", ","])) if members else ""
    return f"{opener}{draw(GAPS)}{f',{draw(GAPS)}'.join(members)}{comma}{draw(GAPS)}{closer}"


@settings(max_examples=150)
@given(st.data(), st.dictionaries(TEXT, VALUES), st.lists(VALUES, min_size=1, max_size=3))
def test_any_json_keeps_its_data_and_comments(data, others, theirs):
    content, file = others | {"hooks": {"Stop": theirs}}, Path("a.json")
    text = data.draw(commented(content))
    document = Document(file, text)
    assert document.data == content
    document.add(edits(file))
    assert document.data["hooks"]["Stop"] == [*theirs, group("/bin/rhizo-hook")]
    document.remove(edits(file))
    assert format_of(file).load(document.text) == content
    assert "".join(document.text.split()) == "".join(text.split())


@settings(max_examples=40)
@given(st.dictionaries(TEXT, VALUES, max_size=3), st.lists(VALUES, min_size=1, max_size=3))
def test_any_yaml_comes_back_as_it_was(others, theirs):
    file = Path("a.yaml")
    text = ""
    for key, value in ({"hooks": {"Stop": theirs}} | others).items():
        text = format_of(file).put(text, (key,), value)
    document = Document(file, text)
    document.add(edits(file))
    assert document.data["hooks"]["Stop"] == [*theirs, group("/bin/rhizo-hook")]
    document.remove(edits(file))
    assert document.text == text
