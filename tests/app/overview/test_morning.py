"""The screens of someone back from a night's sleep, on a terminal of 80 columns and 24 rows."""

import re

import pytest

from tests.app.overview.morning import AGENTS, stage
from tests.client.watching.test_top import in_asyncio, showing, top
from tests.harness.adapters.support import Window
from tests.support.host import send, until
from tests.support.terminal import printed
from tests.work.landing.support import Shop


def assert_has(lines, *patterns):
    text = "\n".join(lines)
    assert max(map(len, lines)) <= 80, text
    assert [each for each in patterns if not re.search(each, text, re.MULTILINE)] == [], text


@pytest.mark.slow
@in_asyncio
async def test_each_screen_says_what_landed_and_what_needs_the_person(rhizo):
    rhizo.env["RHIZO_PROJECT"] = "default"
    _, gate = stage(rhizo)
    until(lambda: len(rhizo.call("overview.now")["needs_you"]) == 6, "both stalls")
    everywhere = (
        r"Landed +5 in the last day",
        r"\[invoices-schema\] Number invoices without gaps",
        r"frontend +review",
        r"Tasks +5/49 done, 1 stalled, 1 in review",
        r"2 queued, 1 in review; checking 1 for",
        r"migrations +working +tax-schema +\d+[sm] .*\d+[sm] in Bash",
        *(f"^ ?{name} +(working|idle)" for name in AGENTS),
    )

    now = printed(rhizo, "now")
    assert len(now) < 24
    assert_has(now, *everywhere, r"^Needs you \(6\)", "infra +mail", "Did not land +refunds-end")
    assert "Finding 30" in rhizo("now", "--all").out
    async with top(rhizo) as pilot:
        shown = await showing(pilot, "Needs you 6", without="Locks|Queues|Workflows|Peers")
        assert_has(shown.splitlines(), *everywhere)

    tasks = printed(rhizo, "task", "list")
    assert len(tasks) == 1 + 50 + 1
    assert_has(tasks[-3:], r"^gift-cards-schema +stalled +\[docs gave it up", "in_review")
    assert_has(
        tasks,
        r"^tax-endpoints +blocked P0 +\[after tax-schema\]",
        r"^orders-release-notes +blocked +\[after orders-admin-pages \+1\]",
        r"^shipping-schema +working +\[infra: 2 of 5\]",
    )
    piped = rhizo("task", "list").out.splitlines()[1:]
    listed = rhizo.call("task.list")
    assert [line.split()[0] for line in piped] == [task["id"] for task in listed]
    assert all(task["title"] in line for task, line in zip(listed, piped, strict=True))

    assert_has(
        printed(rhizo, "log")[-23:],
        'migrations landed invoices-schema: "Number invoices',
        "refunds-endpoints by backend-1 failed to land",
        "docs gave up task gift-cards-schema",
        r"^Mail, leases.*--all shows them\.\Z",
    )
    gate.release()


def test_a_finished_board_is_one_item_and_none_while_new_tasks_run(rhizo):
    ann = rhizo.agent("ann")

    def mail():
        return [each["body"] for each in rhizo.call("mail.peek", agent="human")]

    for count in (1, 2, 3):
        ids = [f"round-{count}-{number}" for number in range(count)]
        for task_id in ids:
            ann.call("task.create", id=task_id)
        until(lambda: not mail(), "the last round's notice to go")
        assert rhizo.call("overview.now")["needs_you"] == []
        for task_id in ids:
            ann.call("task.complete", id=task_id)
        assert until(mail) == [f"Completed: {count}. Cancelled: 0."]

    for number in range(10):  # rounds that end before the notice of the one before has been sent
        ann.call("task.create", id=f"quick-{number}")
        ann.call("task.complete", id=f"quick-{number}")
    for task_id in "ab":
        ann.call("task.create", id=task_id)
    for task_id in "ab":
        ann.call("task.complete", id=task_id)
    until(lambda: mail() == ["Completed: 2. Cancelled: 0."], "only the last notice to be left")


def test_a_private_session_shows_neither_its_tool_nor_its_time(rhizo):
    window = Window(rhizo, name="ann").start()
    window("UserPromptSubmit")
    rhizo.call("task.create", id="tax")
    window.shell().call("task.claim", id="tax")
    window("PreToolUse-Bash")
    (ann,) = rhizo.call("overview.now")["agents"]
    assert ann["tool"]["name"] == "Bash" and ann["task_since"]

    rhizo.call("session.visibility", session="ann", visibility="private")
    (ann,) = rhizo.call("overview.now")["agents"]
    assert (ann["task"], ann["tool"], ann["task_since"]) == ("tax", None, None)


def test_a_script_with_unread_mail_is_idle_or_working_and_not_deaf(rhizo):
    ann, bob = rhizo.agent("ann"), rhizo.agent("bob")
    send(ann, "bob"), send(bob, "ann")
    ann.call("task.create", id="tax")
    ann.call("task.claim", id="tax")
    agents = rhizo.call("overview.now")["agents"]
    assert [(each["condition"], each["unread"]) for each in agents] == [("working", 1), ("idle", 1)]


@pytest.mark.slow
def test_a_failure_is_no_news_once_its_task_has_landed(rhizo):
    ann = Shop(rhizo, gate_command="! cat red").author("ann")
    ann.call("task.create", id="tax")
    ann.call("task.claim", id="tax")
    ann.land({"red": ""}, task="tax")
    assert [each["task"] for each in ann.call("overview.now")["failed"]] == ["tax"]
    ann.land({"red": None, "tax": ""}, task="tax")
    seen = ann.call("overview.now")
    assert (seen["failed"], seen["landed_in_last_day"]) == ([], {"shop": 1})
