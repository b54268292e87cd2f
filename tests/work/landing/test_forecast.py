import pytest

from tests.harness.adapters.support import Window
from tests.support.attention import await_item, await_nothing
from tests.support.host import until
from tests.work.landing.support import Checkout, Shop

LINES = "".join(f"line {n}\n" for n in range(30))


class Desk(Checkout):
    """A session in a worktree of its own."""

    def __init__(self, shop, name):
        super().__init__(shop.host, shop.path.with_name(name))
        shop.git("worktree", "add", "--quiet", "-b", f"by-{name}", self.path, "main")
        self.window = Window(shop.host, name=name, cwd=self.path).start()
        self.call = self.window.shell().call

    def change(self, line, text, file="code"):
        self.write({file: self.read(file).replace(f"line {line}\n", f"{text}\n")})

    def end_turn(self):
        self.window("Stop")

    @property
    def notices(self):
        return [each["body"] for each in self.call("mail.peek", all=True)]


@pytest.fixture
def shop(rhizo):
    return Shop(rhizo, {"code": LINES, ".gitignore": "ignored\n"})


def overlaps(shop):
    found = shop.host.client(cwd=str(shop.path)).call("overlaps.list")
    return [(each["agents"], each["files"], each["conflict"]) for each in found]


def test_separate_edits_overlap_and_the_same_line_conflicts(shop):
    ana, ben, _ = (Desk(shop, name) for name in ("ana", "ben", "cleo"))
    ana.write({"ignored": "ana's"})
    ben.write({"ignored": "ben's"})
    assert overlaps(shop) == []
    ana.change(2, "ana's")
    ana.git("commit", "--all", "--message", "Early")
    ben.change(25, "ben's")
    assert overlaps(shop) == [(["ana", "ben"], ["code"], False)]
    ben.change(2, "ben's")
    assert overlaps(shop) == [(["ana", "ben"], ["code"], True)]
    assert "conflict" in shop.host("overlaps", cwd=ana.path).out


def test_new_files_and_renames_count(shop):
    ana, ben = Desk(shop, "ana"), Desk(shop, "ben")
    ana.write({"new/é b.txt": "ana's"})
    ben.write({"new/é b.txt": "ben's"})
    assert overlaps(shop) == [(["ana", "ben"], ["new/é b.txt"], True)]
    ben.write({"new/é b.txt": None, "code": None, "moved": LINES})
    ana.change(2, "ana's")
    assert overlaps(shop) == [(["ana", "ben"], ["code"], False)]


PACKAGE = {"src/old/one": LINES, "src/old/deep/two": LINES.upper(), "src/other": "other\n"}
RENAMED = {"src/old/one": None, "src/old/deep/two": None} | {
    "src/new/one": LINES,
    "src/new/deep/two": LINES.upper(),
}
SPLIT = {"src/old/one": None, "src/old/deep/two": None, "x/one": LINES, "y/deep/two": LINES.upper()}
CLASHES = {
    "renamed folder": (RENAMED, {"src/old/added": "new\n"}, "src/new/added"),
    "renamed subfolder": (RENAMED, {"src/old/deep/added": "new\n"}, "src/new/deep/added"),
    "split folder": (SPLIT, {"src/old/added": "new\n"}, "src/old"),
    "file and folder": ({"docs": "a file\n"}, {"docs/deep/page": "a page\n"}, "docs"),
}


@pytest.mark.parametrize("landed", [None, 0, 1], ids=["neither", "first", "second"])
@pytest.mark.parametrize("clash", CLASHES)
def test_changes_to_different_paths_can_conflict(shop, clash, landed):
    *sides, path = CLASHES[clash]
    shop.commit(PACKAGE)
    desks = [Desk(shop, "ana"), Desk(shop, "ben")]
    for number, (desk, files) in enumerate(zip(desks, sides, strict=True)):
        (shop.commit if number == landed else desk.write)(files)
    agents = [name for number, name in enumerate(["ana", "ben"]) if number != landed]
    assert overlaps(shop) == [(agents, [path], True)]


def test_a_folder_that_was_removed_or_only_partly_moved_is_no_overlap(shop):
    shop.commit(PACKAGE)
    ana, ben = Desk(shop, "ana"), Desk(shop, "ben")
    ben.write({"src/old/added": "new\n"})
    ana.commit({"src/old/one": None, "src/new/one": LINES})
    assert overlaps(shop) == []
    ana.commit({"src/old/deep/two": None})
    assert overlaps(shop) == [(["ana", "ben"], ["src/new/added"], True)]
    ana.commit({"src/new/one": None})
    assert overlaps(shop) == []


def test_work_that_meets_no_other_is_not_read(shop):
    shop.commit(PACKAGE | {".gitattributes": "added filter=spy\n"})
    shop.git("config", "filter.spy.clean", f"tee {(read := shop.host.folder / 'read')}")
    ana, ben = Desk(shop, "ana"), Desk(shop, "ben")
    ana.write(RENAMED)
    ben.write({"src/added": "new\n"})
    assert overlaps(shop) == [] and not read.exists()
    ben.write({"src/old/added": "new\n"})
    assert overlaps(shop) and read.exists()


def test_what_has_landed_is_nobodys_work(shop):
    ana = Desk(shop, "ana")
    ana.change(2, "ana's")
    shop.commit({"code": LINES.replace("line 2\n", "landed\n")})
    ben = Desk(shop, "ben")
    assert overlaps(shop) == [(["ana"], ["code"], True)]
    ben.change(25, "ben's")
    assert overlaps(shop) == [(["ana"], ["code"], True), (["ana", "ben"], ["code"], False)]


def test_work_built_on_anothers_commit_does_not_conflict_with_it(shop):
    ana, ben = Desk(shop, "ana"), Desk(shop, "ben")
    ben.git("merge", ana.commit({"a": "ana's\n"}))
    ben.write({"a": "ben's, on top\n"})
    shop.commit({"b": "landed\n"})
    assert overlaps(shop) == [(["ana", "ben"], ["a"], False)]


def test_with_landing_off_work_starts_from_the_main_checkout(rhizo):
    shop = Shop(rhizo, land_branch=None)
    ana = Desk(shop, "ana")
    Window(rhizo, name="pat", cwd=shop.path).start()
    ana.commit({"a": "ana's\n"})
    shop.write({"a": "pat's\n"})
    assert overlaps(shop) == [(["ana", "pat"], ["a"], True)]


def test_it_leaves_no_trace(shop):
    shop.git("config", "core.splitIndex", "true")
    ana, ben = Desk(shop, "ana"), Desk(shop, "ben")
    shop.commit({"b": "landed\n"})
    ana.write({"a": "ana's\n", "new": "new\n"})
    ben.write({"a": "ben's\n"})

    def files():
        return {path: path.read_bytes() for path in shop.host.cwd.rglob("*") if path.is_file()}

    before = files()
    assert overlaps(shop) == [(["ana", "ben"], ["a"], True)]
    assert files() == before


def test_both_are_told_once_and_quietly_each_time_a_conflict_begins(shop):
    ana, ben, cleo = (Desk(shop, name) for name in ("ana", "ben", "cleo"))

    def after_a_look(marker):
        """Cleo begins a conflict with a newcomer, which one look must have seen."""
        other = Desk(shop, marker)
        other.write({marker: "theirs"})
        cleo.write({marker: "cleo's"})
        ana.window.edit("code", when="Post")
        until(lambda: other.notices, "the look")

    ana.change(2, "ana's")
    ben.change(25, "ben's")
    after_a_look("first")
    assert not ana.notices
    ben.change(2, "ben's")
    ben.end_turn()
    (told,) = until(lambda: ana.notices)
    assert all(part in told for part in ("ben", "by-ben", "code"))
    assert "by-ana" in until(lambda: ben.notices)[0]
    assert not ben.window.bell.read_text()
    after_a_look("second")
    assert len(ana.notices) == len(ben.notices) == 1

    ben.git("checkout", "code")
    after_a_look("third")
    ben.change(2, "again")
    after_a_look("fourth")
    until(lambda: len(ana.notices) == 2, "a second notice")


def test_a_worktree_that_git_cannot_read_is_named(rhizo):
    shop = Shop(rhizo)
    rhizo.cwd = shop.path
    ana, _ = Desk(shop, "ana"), Desk(shop, "ben")
    index = shop.path / ".git/worktrees/ana/index"
    whole = index.read_bytes()
    index.write_text("damaged")
    assert f"Left out {ana.path}" in rhizo("overlaps").err
    ana.end_turn()
    await_item(rhizo, "broken", "may go untold")
    index.write_bytes(whole)
    ana.end_turn()
    await_nothing(rhizo)
