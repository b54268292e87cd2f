"""`report`: what landed, what it cost, and what needs the person."""

import time

import pytest
import trio

from rhizoctl.cli.document import as_markdown
from rhizoctl.cli.report import blocks, for_terminal
from rhizod.app.overview import report_needs, report_tasks
from rhizod.app.overview.report import PeriodReport, ReportTotals
from rhizod.core.store.slices import SLICE
from rhizod.work.tasks.index import TaskIndex
from rhizod.work.tasks.records import Attempt, SessionUsage, StoredTask
from rhizod.work.tasks.snapshot import Snapshot
from tests.app.overview.test_screens import at_terminal
from tests.support.attention import await_item, await_tokens
from tests.support.host import send, until
from tests.work.landing.support import Shop, is_held
from tests.work.tasks.support import Worker
from tests.work.tasks.test_usage import begin, spend

CART = "def test_adds():\n    assert add(1)\n\n\ndef test_pays():\n    assert pay(2)\n"


def by_id(report):
    return {each["id"]: each for each in report["tasks"]}


def test_an_empty_period_says_so(rhizo):
    rhizo.call("task.create", id="later")
    text = rhizo("report", "--since", "inf").out
    assert "Nothing landed, and no task was worked on" in text
    assert "Open tasks: 1 ready." in text
    assert "##" not in text
    assert rhizo.call("overview.report")["tasks"] == []


def test_a_report_that_scrolls_ends_with_its_totals(rhizo):
    rhizo.call("task.create", id="q")
    rhizo.call("task.complete", id="q", result="Yes")
    report = rhizo.call("overview.report")
    whole, scrolled = (for_terminal(report, 80, height) for height in (100, 5))
    assert whole.count("1 completed without landing") == 1
    assert "1 completed without landing" in scrolled.removeprefix(whole)


def test_results_cancellations_and_work_under_way(rhizo):
    ann, bob = rhizo.agent("ann"), rhizo.agent("bob")
    for name in ("plan", "dropped", "busy", "ready"):
        rhizo.call("task.create", id=name, title="A | <b>[x](y)\x1b[2J", no_commit=name == "plan")
    bob.call("task.claim", id="plan"), bob.call("task.yield", id="plan")
    ann.call("task.claim", id="plan")
    ann.call("task.complete", id="plan", result="# Steps\n" + "One more step.\n" * 100)
    rhizo.call("task.cancel", id="dropped")
    bob.call("task.claim", id="busy")

    report = rhizo.call("overview.report")
    assert [(e["id"], e["stage"], e["attempts"], e["tokens"]) for e in report["tasks"]] == [
        ("plan", "completed", 2, None),
        ("dropped", "cancelled", 0, None),
        ("busy", "working", 1, None),
    ]
    assert report["needs_you"] == []
    assert list(by_id(rhizo.call("overview.report", seconds=1e-6))) == ["busy"]
    assert rhizo.client(project="other").call("overview.report")["tasks"] == []

    text = rhizo("report").out
    assert "1 completed without landing, 1 cancelled." in text
    assert "Tokens are unknown: no count came from ann, bob." in text
    assert r"| plan | A \| &lt;b&gt;\[x\](y)\\x1b\[2J | completed | ann |" in text
    assert (text.count("One more step."), "> \\# Steps" in text) == (2, True)
    assert "`rhizoctl task get plan --result`" in text


def test_a_sessions_tokens_are_a_lower_bound_once_another_worker_gives_none(rhizo):
    rhizo("task", "import", "-", "--fine", stdin=b"- [x] Done long ago\n- [ ] Next\n")
    ann = Worker(rhizo, "ann")
    begin(rhizo, ann, "work")
    spend(ann, 12_345)
    ann.call("task.complete", id="work")
    ann.rests()
    await_tokens(rhizo, work=12_345)
    assert list(by_id(rhizo.call("overview.report"))) == ["work"]
    assert "in 1 attempt, and 12k tokens." in rhizo("report").out

    rhizo.agent("script").call("task.next")
    text = rhizo("report").out
    assert "at least 12k tokens. That is a lower bound: no count came from script." in text
    assert "| 12k | 1 |" in text
    assert "| unknown | 1 |" in text


def test_what_holds_up_the_most_tasks_comes_first(rhizo):
    ann = rhizo.agent("ann")
    send(ann, "human", "Hello")
    needs = {"lost": [], "a": ["lost"], "asks": [], "b": ["asks"], "c": ["asks"], "d": ["b", "c"]}
    for name, depends_on in needs.items():
        rhizo.call("task.create", id=name, depends_on=depends_on)
    rhizo.call("task.cancel", id="lost")
    ann.call("task.claim", id="asks")
    ann.call("mail.announce", event="blocked", detail="Which key?")

    report = rhizo.call("overview.report")
    found = [(each["kind"], each["task"], each["behind"]) for each in report["needs_you"]]
    assert found == [("question", "asks", 3), ("stalled", "a", 0), ("mail", None, 0)]
    assert set(by_id(report)) == {"lost", "a", "asks"}
    screen = at_terminal(rhizo, "report")
    assert "3 things need you." in screen
    assert "3 tasks wait behind it" in screen
    assert f"  rhizoctl answer {report['needs_you'][0]['id']} TEXT" in screen


@pytest.mark.slow
def test_landings_with_a_revert_a_flaky_run_deleted_tests_a_review_and_a_red_branch(rhizo):
    flake = rhizo.folder / "flake"
    gate = f"! rm {flake} && test ! -e broken"
    shop = Shop(rhizo, {"test_cart.py": CART}, gate_command=gate)
    ann, person = shop.author("ann"), rhizo.client(cwd=str(shop.path))
    person.call("task.create", id="cart", title="Simplify the cart")
    person.call("task.create", id="pay", depends_on=["cart"])
    ann.call("task.claim", id="cart")
    flake.touch()
    cart = ann.land({"test_cart.py": CART[:35], "a": "a\nb\n"}, task="cart")
    ann.commit({"c": "c\n"}, "Fix a typo")
    typo = ann.land()
    assert by_id(person.call("overview.report"))["cart"]["commit"] == cart["tip"]
    revert = ann.outcome(person.call("land.revert", id=cart["id"]))
    await_item(person, "stalled", "reverted")

    report = person.call("overview.report")
    assert [(e["id"], e["task"], e["reverts"], e["reverted_by"]) for e in report["landed"]] == [
        (cart["id"], "cart", None, revert["id"]),
        (typo["id"], None, None, None),
        (revert["id"], None, cart["id"], None),
    ]
    ((flaky,), (stall,)) = report["flaky"], report["needs_you"]
    assert person.call("land.log", id=flaky["run"])["run"]["outcome"] == "failed"
    assert (stall["task"], stall["behind"]) == ("cart", 1)
    text = rhizo("report", cwd=shop.path).out
    assert "3 landed (+6 -5 lines)." in text
    assert "1 thing needs you. 1 landing deleted tests. 1 run was flaky." in text
    assert f"| cart | (reverted) Simplify the cart | ann | {cart['tip'][:8]} | 2 | +1 -4 |" in text
    assert "> test_cart.py: test_pays" in text
    assert "`rhizoctl task reopen cart --note TEXT`" in text

    person.call("task.reopen", id="cart", note="Keep the test.")
    ann.call("task.claim", id="cart")
    ann.git("merge", "--quiet", "main")
    ann.submit({"d": "d\n"}, task="cart", reviewer="human")
    shop.commit({"broken": ""})
    bob = shop.author("bob")
    held = bob.submit({"e": "e\n"})
    until(lambda: is_held(bob.now(held)), "the branch to be found red")
    needs = person.call("overview.report")["needs_you"]
    assert [(e["kind"], e["behind"]) for e in needs] == [("broken", 0), ("review", 1)]


def snapshot_of(*tasks):
    index = TaskIndex()
    index.put(*tasks)
    return Snapshot(index, time.time(), most_dispatches=3)


def test_which_tasks_belong_to_a_period():
    def task(name, phase, ended_at=None, **fields):
        attempts = (Attempt(agent="a", daemon="", began_at=1, ended_at=ended_at),)
        return StoredTask(id=name, phase=phase, attempts=attempts if ended_at else (), **fields)

    snapshot = snapshot_of(
        task("done-earlier", "completed", 50, closed_at=50, changed_at=150),
        task("done", "completed", 50, closed_at=150),
        task("done-by-an-old-release", "completed", changed_at=160),
        task("done-before-import", "completed", closed_at=150, was_done_before=True),
        task("given-back-earlier", "open", 50, dispatches=1),
        task("given-back", "open", 150, created_at=1),
        task("stalled-earlier", "open", 50, dispatches=3, created_at=2),
        task("untried", "open", changed_at=150),
    )
    found = trio.run(report_tasks.tasks_since, snapshot, 100, ())
    expected = ["done", "done-by-an-old-release", "given-back", "stalled-earlier"]
    assert [each.id for each in found] == expected


def test_a_large_board_is_read_in_slices():
    count = 10 * SLICE
    snapshot = snapshot_of(
        *(StoredTask(id=str(n), phase="open", depends_on=(str(n - 1),)) for n in range(count))
    )

    async def turns_of_another_task(function, *arguments):
        turns = 0

        async def run():
            results.append(await function(*arguments))

        async with trio.open_nursery() as nursery:
            results = []
            nursery.start_soon(run)
            while not results:
                turns += 1
                await trio.lowlevel.checkpoint()
        return turns, results[0]

    turns, behind = trio.run(turns_of_another_task, report_needs.count_behind, snapshot.index, "0")
    assert (turns >= 10, behind) == (True, count - 1)
    turns, tasks = trio.run(turns_of_another_task, report_tasks.tasks_since, snapshot, 0, ())
    assert (turns >= 10, [each.id for each in tasks]) == (True, ["0"])


@pytest.mark.parametrize(
    ("counts", "total", "cell"),
    [
        ([1_000_000, 299_999], "and 1.2M tokens.", "1.2M"),
        ([0, None], "Tokens are unknown: no count came from h1.", "unknown"),
        ([4200, None], "at least 4.2k tokens. That is a lower bound", "≥4.2k"),
        ([None, None], "Tokens are unknown: no count came from h0, h1.", "unknown"),
    ],
)
def test_missing_tokens_are_said_in_words(counts, total, cell):
    usage = [
        SessionUsage(session="s", harness=f"h{number}", seconds=1900, tokens=tokens)
        for number, tokens in enumerate(counts)
    ]
    attempts = tuple(Attempt(agent="ann", daemon="", usage=(each,)) for each in usage)
    task = StoredTask(id="a", phase="completed", closed_at=1, attempts=attempts)
    tasks = trio.run(report_tasks.tasks_since, snapshot_of(task), 0, ())
    empty = {"needs_you": [], "more_needs": 0, "stages": {}, "landed": [], "flaky": []}
    found = PeriodReport(project="p", since=0, totals=ReportTotals.of(tasks), tasks=tasks, **empty)
    text = as_markdown(blocks(found.model_dump(mode="json")))
    assert total in text
    assert f"| 1h03m | {cell} | 2 |" in text
