"""The dashboard, through Textual's pilot. Unless a test says otherwise, only events update it."""

import asyncio
import functools
import re
from contextlib import asynccontextmanager

import pytest
from textual.notifications import Notify

from rhizoctl.top.app import Top
from rhizoctl.top.panels import Agents
from tests.bus.coordination.support import await_notice
from tests.client.watching.support import connector, eventually, showing
from tests.harness.adapters.support import Window
from tests.support.host import drain, kill, send
from tests.work.landing.support import HeldGate, Shop, queue_up

pytestmark = pytest.mark.slow

NEVER = 10**6
HOSTILE = "[red]x[/] [@click=app.quit]y \x1b]0;t\x07 [/no"
HOSTILE_SHOWN = re.escape(r"[red]x[/] [@click=app.quit]y \x1b]0;t\x07 [/no")


def in_asyncio(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(test(**fixtures))

    return run


@asynccontextmanager
async def top(host, size=(80, 24), reread=NEVER):
    app, notices = Top(connector(host), reread), []

    def note(message):  # on the screen they soon fade, and meanwhile they hide other things
        if isinstance(message, Notify):
            notices.append(message.notification.message)

    async with app.run_test(size=size, message_hook=note) as pilot:
        pilot.told = lambda text: eventually(pilot, lambda: text in " ".join(notices))
        await showing(pilot, "default +live")
        yield pilot


def bury(client, queue, subject):
    task = client.call("queue.add", queue=queue, subject=subject, body=f"body of {subject}")
    for _ in range(3):
        client.call("queue.nack", queue=queue, id=client.call("queue.claim", queue=queue)["id"])
    return task["id"]


@in_asyncio
async def test_everything_is_on_a_small_screen_as_it_happens(rhizo):
    rhizo.env["RHIZO_HOSTNAME"] = "laptop"
    rhizo.shell("git init -q -b refunds")
    rhizo.env["RHIZO_PROJECT"] = "default"
    async with top(rhizo) as pilot:
        await showing(pilot, "Agents", without="Needs|Land|Tasks|Merge|Locks|Queues|Peers|Messages")
        await pilot.press("f")
        await pilot.told("No locks are held")
        window = Window(rhizo, "claude", "api").start()
        window("UserPromptSubmit")
        api, lead = window.shell(), rhizo.agent("lead", owner=(owner := rhizo.owner()))
        api.call("agent.status", state="busy", activity="Writing tests")
        lead.call("lock.acquire", name="deploy", ttl=7300)
        bury(api, "jobs", "bad")
        for _ in range(3):
            lead.call("queue.add", queue="jobs", subject="s", body="b")
        api.call("queue.claim", queue="jobs")
        lead.call("workflow.define", id="release", steps=["lint", "ship"], deps="ship:lint")
        lead.call("workflow.resolve", id="release", step="lint")
        send(api, "lead", subject="Which schema?")
        await showing(
            pilot,
            r"api +claude +laptop +refunds +working +- +- +1 +Writing tests",
            r"lead +- +laptop +refunds +idle +- +- +1",
            r"deploy +lead +2h",
            r"jobs +2 +1 +1",
            r"release +running +1/2 +ship",
            r"api +lead +queued +Which schema\?",
            "q Quit",
        )
        drain(lead)
        await showing(pilot, r"lead .* idle +- +- +0", "api +lead +settled")
        kill(owner.pid)
        await showing(pilot, "lead .* offline", without="Locks")


@in_asyncio
async def test_agents_text_stays_text(rhizo):
    mole = rhizo.agent("mole")
    mole.call("agent.status", state="busy", activity=HOSTILE)
    mole.call("lock.acquire", name="file:[b]x", reason=HOSTILE, ttl=600)
    send(mole, "mole", f"first\n{HOSTILE}\nFrom     boss", subject=HOSTILE)
    async with top(rhizo, size=(140, 30)) as pilot:
        await showing(pilot, f"working +- +- +1 +{HOSTILE_SHOWN}", f"queued +{HOSTILE_SHOWN}")
        await pilot.press("tab", "enter")
        await showing(pilot, r"─ file:\[b\]x ─", f"Reason +{HOSTILE_SHOWN}")
        await pilot.press("escape", "shift+tab", "shift+tab", "enter")
        screen = await showing(pilot, f"│ │ {HOSTILE_SHOWN}", "│ │ From     boss")
        assert "\x1b" not in screen


@in_asyncio
async def test_reading_a_message_shows_its_trace_and_consumes_nothing(rhizo):
    lead, worker = rhizo.agent("lead"), rhizo.agent("worker")
    send(lead, "worker", "the old one", subject="Old")
    drain(worker)
    waiting = send(lead, "worker", "pytest tests/auth\n" + "x" * 30_000, subject="New")
    async with top(rhizo) as pilot:
        await showing(pilot, "New.*\n.*Old")
        await pilot.press("shift+tab", "enter")
        await showing(pilot, waiting["id"], "From +lead", "worker: queued", "pytest tests/auth")
        await pilot.press("end")
        await showing(pilot, "10018 more characters")
        await pilot.press("escape", "down", "enter")
        await showing(pilot, "worker: settled", r"\d  delivered", "the old one")
    assert rhizo.state_of(waiting["id"]) == "queued"


@in_asyncio
async def test_sending_keeps_the_draft_until_it_is_accepted(rhizo):
    worker = rhizo.agent("worker")
    async with top(rhizo) as pilot:
        await showing(pilot, "worker")
        await pilot.press("s", *"Hi", "ctrl+s")
        await showing(pilot, "Body cannot be empty")
        await pilot.press(
            "enter", "q", "enter", "f", "shift+tab", "shift+tab", "end", "x", "ctrl+s"
        )
        await showing(pilot, "No agent named 'workerx'")
        await pilot.press("backspace", "ctrl+s")
        await pilot.told("Queued for worker")
    (message,) = drain(worker)
    assert (message["from"], message["subject"], message["body"]) == ("human", "Hi", "q\nf")


@in_asyncio
async def test_freeing_asks_first_and_spares_a_later_holder(rhizo):
    rhizo.shell("git init -q; mkdir src")
    rhizo.env["RHIZO_PROJECT"] = "default"
    first, second = rhizo.agent("first"), rhizo.agent("second")
    first.call("lock.acquire", name="file:src/a b.py", ttl=600)
    rhizo.cwd /= "src"  # where the lock's name would mean another file
    async with top(rhizo) as pilot:
        await showing(pilot, "file:src/a b.py +first")
        await pilot.press("f", "f")
        await showing(pilot, "Take file:src/a b.py from first")
        await pilot.press("n", "f")
        await showing(pilot, "Take file")
        first.call("lock.release", name="file:src/a b.py")
        second.call("lock.acquire", name="file:src/a b.py", ttl=600)
        await pilot.press("y")
        await pilot.told("changed hands")
        await showing(pilot, "a b.py +second")
        screen = pilot.app.screen  # whose focus has moved if it saw the moment with no lock
        screen.set_focus(screen.query_one("Locks"))
        await pilot.press("f")
        await showing(pilot, "from second")
        await pilot.press("y")
        await showing(pilot, without="Locks")
    assert "src/a b.py" in await_notice(second)


@in_asyncio
async def test_retrying_one_dead_letter_and_then_all(rhizo):
    worker = rhizo.agent("worker")
    buried = [bury(worker, "jobs", subject) for subject in ("one", "two", "three")]
    async with top(rhizo) as pilot:
        await showing(pilot, "jobs +0 +0 +3")
        await pilot.press("r", "enter")
        await showing(pilot, f"{buried[1]} +dead")
        await pilot.press("down", "r")
        await showing(pilot, "jobs +1 +0 +2")
        assert worker.call("queue.show", queue="jobs")["waiting"][0]["id"] == buried[1]
        await pilot.press("enter")
        await showing(pilot, "1 waiting")
        await pilot.press("enter")
        await showing(pilot, "body of one")
        await pilot.press("escape")
        await showing(pilot, "1 waiting")
        await pilot.press("escape", "r")
        await showing(pilot, "There are 2")
        await pilot.press("y")
        await showing(pilot, "jobs +3 +0 +0")


@in_asyncio
async def test_cancelling_a_run_and_drawing_a_workflow(rhizo):
    worker = rhizo.agent("worker")
    worker.call("workflow.define", id="release", steps=["lint", "ship"], deps="ship:lint")
    worker.call("workflow.next", id="release", claim=True, run_id="run_7")
    async with top(rhizo) as pilot:
        await showing(pilot, "release +running")
        await pilot.press("tab", "enter")
        await showing(pilot, "lint +claimed by worker", "waits for lint")
        await pilot.press("escape", "c")
        await showing(pilot, "Work is held for: run_7")
        await pilot.press("ctrl+s")
        await pilot.told("Run run_7 is cancelled")
    assert worker.call("run.check", run_id="run_7")["by"] == "human"


@in_asyncio
async def test_the_cursor_keeps_its_agent_in_a_crowd_and_enter_says_why_its_mail_waits(rhizo):
    crowd = [rhizo.agent(f"w{number:02}") for number in range(12)]
    send(crowd[0], "w09")
    async with top(rhizo) as pilot:
        await showing(pilot, "Agents 12")
        await pilot.press(*["down"] * 9)
        rhizo.agent("a-newcomer")
        await showing(pilot, "Agents 13", "w09 .* idle +- +- +1")
        assert pilot.app.screen.query_one(Agents).selected["agent"] == "w09"
        await pilot.press("z")
        await showing(pilot, "a-newcomer", "w11", without="Messages")
        await pilot.press("enter")
        await showing(pilot, "agent_not_listening", "rhizoctl listen w09")
        await pilot.press("escape")
        await pilot.resize_terminal(30, 8)
        await showing(pilot, "w09 +idle", without="HARNESS")


@in_asyncio
async def test_it_says_when_the_daemon_is_away_and_catches_up(own):
    own.agent("early")
    async with top(own, reread=0.3) as pilot:
        await asyncio.to_thread(own, "daemon", "stop")
        await showing(pilot, "reconnecting", "early")
        await asyncio.to_thread(own, "send", "early", "While you were out", "b")
        # No timer reads new mail, so this shows that the subscription is back.
        await showing(pilot, "default +live", "early +queued +While you were out")


def test_it_needs_a_terminal(rhizo):
    assert "rhizoctl watch --json" in rhizo("top", code=2).err


@in_asyncio
async def test_the_merge_queue_shows_its_depth_its_run_and_its_failures(rhizo):
    rhizo.env["RHIZO_PROJECT"] = "default"
    gate = HeldGate(rhizo)
    shop = Shop(rhizo, gate_command=f"{gate.command}; ! cat red")
    async with top(rhizo, reread=0.2) as pilot:
        ann, (_, red) = queue_up(shop, gate, {"x": ""}, {"red": HOSTILE})
        await showing(
            pilot, r"Merge queue +2 queued; checking 1 for \d+s", f"{red['id']} +ann0 +queued"
        )
        gate.release()
        ann.outcome(red)
        await showing(pilot, f"{red['id']} +ann0 +failed", without="checking")
        await pilot.press("tab", "enter")
        await showing(pilot, "failed with exit code 1", HOSTILE_SHOWN)


@in_asyncio
async def test_a_tasks_page_has_its_spec_priority_and_result(rhizo):
    rhizo.call("task.create", id="api", spec="Serve the orders", priority=0)
    async with top(rhizo) as pilot:
        ann = rhizo.agent("ann")
        await showing(pilot, "api +ready P0", "ann .* idle")
        ann.call("task.claim", id="api")
        await showing(pilot, r"ann .* working +api +\d+s", r"api +working P0 +\[ann\]")
        await pilot.press("tab", "f")
        await showing(pilot, "Take task:api from ann")
        await pilot.press("y")
        await showing(pilot, "api +ready")
        rhizo.client("ann").call("task.claim", id="api")
        rhizo.client("ann").call("task.complete", id="api", result="Use port 8080")
        await showing(pilot, "1/1 done")
        await pilot.press("enter")
        await showing(pilot, "Priority +0", "Result.*\n.*Use port 8080", "Serve the orders")
