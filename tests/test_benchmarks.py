"""`python -m tests.bench --write` changes only what belongs to the benchmark that ran."""

from types import SimpleNamespace

from tests.bench import Figure, Headline, _page

OPENING = "# Page\n\n| | What |\n|---|---|\n| 1 | By hand |\n| 10 | Last |\n\nProse.\n"


def write(page, name, *results):
    _page.write(page, name, SimpleNamespace(TITLE=name.title(), __doc__="Method.\n"), results)
    return page.read_text()


def test_a_benchmark_replaces_its_own_section_and_headline_in_place(tmp_path):
    (page := tmp_path / "page.md").write_text(OPENING)
    write(page, "mail", Figure("Send", 1234.5, "ms", 3), Headline(2, "Send", "slow", "fast"))
    before = write(page, "locks", Figure("Lock", 1, "ms"))
    assert "| Send | 1,234 ms | ≤ 3 ms: **missed** |" in before
    row = "| 2 | Send | slow | fast | `python -m tests.bench mail` |\n"
    assert before.startswith(OPENING.replace("| 10", f"{row}| 10"))

    after = write(page, "mail", Figure("Send", 2, "ms", 3), Headline(2, "Send", "ok", "fast"))
    expected = before.replace("1,234 ms | ≤ 3 ms: **missed**", "2 ms | ≤ 3 ms: met")
    assert after == expected.replace("| slow |", "| ok |")
