"""The README and the manual say what the program does."""

import re
import shlex
import shutil
import sys

import pytest

from tests import reference
from tests.support.host import send
from tests.support.servers import CHECKOUT
from tests.support.terminal import Terminal

README = CHECKOUT / "README.md"
PAGES = [README, *sorted((CHECKOUT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def test_the_quickstart_works_in_three_real_terminals_with_no_configuration(own):
    (script,) = blocks(CHECKOUT / "docs/concepts.md", "sh")
    listeners = []
    for lines in re.split(r"# Terminal \w\n", script)[1:]:
        terminal = Terminal(own)
        for line in lines.strip().splitlines():
            if line.endswith("listen"):
                listeners.append(terminal.type(line))
            else:
                last = terminal(line)
    assert [heard().json["body"] for heard in listeners] == [
        "pytest tests/auth",
        "Verify build 1.2",
    ]
    assert "worker-2" in last.out


def test_the_python_example_runs(rhizo):
    (example,) = blocks(CHECKOUT / "docs/reference/protocol.md", "python")
    printed = rhizo.spawn(sys.executable, "-c", example).finish().out
    assert printed.startswith("pytest tests/auth\nunknown_recipient Did you mean 'worker'?")


def test_a_primitive_and_a_harness_take_only_the_files_that_the_manual_shows(new_host, tmp_path):
    for package in ("rhizod", "rhizoctl"):
        shutil.copytree(CHECKOUT / package, tmp_path / package)
    manual = (CHECKOUT / "docs/reference/architecture.md").read_text()
    for name, text in re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)^```", manual, re.S | re.M):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    host = new_host(PYTHONPATH=str(tmp_path))
    assert [host("count", "builds").text for _ in range(2)] == ["1", "2"]

    host("hook", "install", "--acme")
    assert "rhizo-hook acme prompt" in (host.folder / ".acme.json").read_text()
    env = {"RHIZO_AGENT_NAME": "coder", "RHIZO_HOOK_TIMEOUT": "60"}

    def prompt():
        hook = host.spawn("rhizo-hook", "acme", "prompt", env=env)
        return hook.finish(stdin=b'{"id": "s1"}').json["context"]

    assert "You are 'coder'" in prompt()
    send(host.agent("lead"), "coder", "Hello, Acme")
    assert "Hello, Acme" in prompt()


@pytest.mark.parametrize("page", reference.PAGES)
def test_a_reference_page_is_current(page):
    written = (CHECKOUT / "docs/reference" / page).read_text()
    assert written == reference.render(page), "run `python -m tests.reference`"


def test_the_list_of_mcp_tools_is_current():
    assert reference.OFFER.read_text() == reference.mcp_manifest(), (
        "run `python -m tests.reference`"
    )


def test_the_manual_calls_the_program_by_one_name():
    names = "|".join(name for name, _ in reference.every_command())
    pages = [page for page in PAGES if page.name != "from-the-original.md"]
    assert not [page for page in pages if re.search(rf"\brhizo ({names})\b", page.read_text())]


def test_every_example_names_real_commands_and_flags():
    commands = dict(reference.every_command())
    examples = [
        shlex.split(found.partition(" -- ")[0], comments=True)
        for page in PAGES
        for block in blocks(page, "sh")
        for found in re.findall(
            r"^rhizo(?:ctl)? ((?:[^|&<\n'\"]|'.*?'|\".*?\")*)", block.replace("\\\n", ""), re.M
        )
    ]
    assert len(examples) > 100
    for words in examples:
        if words[0] == "--profile":
            del words[:2]
        name = words[0]
        command = commands.get(" ".join([name, *words[1:2]])) or commands.get(name)
        assert command, words
        if command.context_settings.get("ignore_unknown_options"):  # the daemon judges those
            continue
        flags = {flag for each in command.params for flag in each.opts + each.secondary_opts}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= flags, words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{target}#{anchor}"


def test_the_table_of_contents_lists_every_page():
    contents = CHECKOUT / "docs/README.md"
    listed = {contents.parent / name for name in re.findall(r"\]\((.*?)\)", contents.read_text())}
    assert not set(PAGES) - listed - {README, contents}


@pytest.mark.parametrize("page", ["architecture.md", "protocol.md"])
def test_a_page_names_only_source_files_that_exist(page):
    manual = (CHECKOUT / "docs/reference" / page).read_text()
    examples = set(re.findall(r"^`(\S+)`:$", manual, re.M))
    named = set(re.findall(r"`([\w/]+/\w+\.(?:py|lua))`", manual)) - examples
    missing = [n for n in named if not any((CHECKOUT / top / n).exists() for top in ("", "rhizod"))]
    assert named and not missing
