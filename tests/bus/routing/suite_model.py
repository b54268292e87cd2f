"""The real local model. It is downloaded once, into a throwaway home."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import trio

from rhizod.bus.routing import local_model
from tests.bus.routing.support import DOWNLOADS, labelled, write
from tests.support.host import WAIT_TIMEOUT, Host, has_ended, kill, until


@pytest.fixture(scope="module")
def shared_daemon():
    with Host(**DOWNLOADS) as host:
        host("daemon", "start")
        assert "Downloading the routing model" in host("route", "lint", "--check-service").err
        yield host


@pytest.fixture
def snapshot(shared_daemon):
    return next(Path(shared_daemon.home.data, "models").glob("*/snapshots/*"))


def workers(host):
    children = psutil.Process(host.status["pid"]).children()
    living = (child for child in children if not has_ended(child.pid))
    return [child.pid for child in living if "rhizod.bus.routing._worker" in child.cmdline()]


def answers(host, text):
    return host.call("route.decide", text=text)["answers"]


def test_it_works_with_nothing_configured(rhizo):
    ran = rhizo("route", "Investigate PostgreSQL deadlock during migration")
    assert "Target Queue: queue:swarm:database" in ran.out
    assert "local model (Xenova/all-MiniLM-L6-v2)" in ran.out
    assert not ran.err


def test_it_has_not_got_worse_on_the_development_tasks(rhizo):
    tasks = labelled("development")
    right = [answers(rhizo, task["text"])["domain"]["choice"] == task["domain"] for task in tasks]
    assert sum(right) / len(tasks) >= 0.89


def test_it_answers_a_users_own_questions(rhizo):
    routes = """
        questions:
          team:
            type: choice
            instructions: Whose is it?
            criteria: {money: Invoices and refunds, people: Hiring and holidays, no: Gardening}
          size:
            type: score
            instructions: How big is it?
            levels: [A tiny edit, A rewrite of the whole system]
            examples: {0: [Change one word], A rewrite of the whole system: [Rebuild everything]}
          secure: {type: noul, instructions: Is this about security?}
    """
    write(rhizo.cwd / "rhizo-routes.yaml", routes)
    small = answers(rhizo, "Change a word on the refund receipt")
    large = answers(rhizo, "Rebuild the whole recruiting system, which hackers have breached")
    assert (small["team"]["choice"], large["team"]["choice"]) == ("money", "people")
    assert small["size"]["score"] < 0.5 < large["size"]["score"]
    assert small["secure"]["noul"] < 0.5 < large["secure"]["noul"]
    assert sum(small["team"]["probabilities"].values()) == pytest.approx(1, abs=0.001)


def test_an_example_teaches_it_a_word(rhizo):
    task = "Zorblax is acting up"
    other = "docs" if answers(rhizo, task)["domain"]["choice"] == "devops" else "devops"
    examples = f"{other}: [Restart Zorblax, Zorblax is misbehaving]"
    write(rhizo.cwd / "rhizo-routes.yaml", f"questions: {{domain: {{examples: {{{examples}}}}}}}")
    assert answers(rhizo, task)["domain"]["choice"] == other


def test_the_end_of_a_long_task_is_read(rhizo):
    opening = "Hello, and thanks for your time. " * 70
    ending = "The I2C driver on the STM32 board hangs in its interrupt handler. " * 60
    assert answers(rhizo, opening + ending)["domain"]["choice"] == "firmware"


@pytest.mark.parametrize(
    "text", ["?", "\x00", "修复按钮 🙂", "[SEP]", "a" * 8000], ids=lambda text: ascii(text[:5])
)
def test_any_text_gets_an_answer(rhizo, text):
    assert 0 < answers(rhizo, text)["domain"]["confidence"] <= 1


def test_callers_at_once_each_get_their_own_answer(rhizo):
    texts = [task["text"] for task in labelled("development")[::7]]
    clients = [rhizo.client() for _ in texts]
    with ThreadPoolExecutor(len(texts)) as pool:
        decisions = pool.map(
            lambda each, text: each.call("route.decide", text=text), clients, texts
        )
    assert [each["answers"] for each in decisions] == [answers(rhizo, text) for text in texts]


def test_a_stuck_model_holds_up_nothing_else_and_an_abandoned_call_leaves_no_stale_answer(rhizo):
    answers(rhizo, "Warm up")
    (pid,) = workers(rhizo)
    psutil.Process(pid).suspend()
    command = rhizo.start("route", "Fix the README", env={"RHIZO_MODEL": "unused"})
    assert b"`model` is for a service" in command.stderr.readline()  # so the call has begun
    assert rhizo.call("route.lint")["rules"]
    command.send_signal(signal.SIGINT)
    until(lambda: has_ended(pid), "the abandoned worker to be ended")
    assert answers(rhizo, "Fix button CSS")["domain"]["choice"] == "frontend"


def test_a_killed_model_comes_back_without_another_download(rhizo):
    answers(rhizo, "Warm up")
    kill(*workers(rhizo))
    assert not rhizo("route", "Fix button CSS").err


def test_a_folder_serves_and_a_bad_one_is_named(rhizo, snapshot):
    folder = shutil.copytree(snapshot, rhizo.cwd / "my model")

    def route(name, code=0):
        return rhizo("route", "Fix button CSS", env={"RHIZO_ROUTE_MODEL": name}, code=code)

    assert "needs tokenizer.json" in route("./absent", 1).err
    weights = next(folder.glob("onnx/*"))
    weights.rename(folder / "model.onnx")
    weights.write_bytes(b"damaged")
    assert f"Cannot use the model {folder}" in route("./my model", 1).err
    weights.unlink()
    assert "queue:swarm:frontend" in route("./my model").out


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_the_model_starts_on_first_use_and_ends_with_the_daemon(own, snapshot, how):
    own.env["RHIZO_ROUTE_MODEL"] = str(snapshot)
    own("route", "lint")
    assert not workers(own)
    own("route", "lint", "--check-service")
    (pid,) = workers(own)
    kill(own.status["pid"], how)
    until(lambda: has_ended(pid), "the worker to end")


async def test_an_idle_model_ends_and_starts_again(shared_daemon, snapshot, monkeypatch):
    monkeypatch.setattr(local_model, "IDLE", 0.01)
    monkeypatch.setattr(
        local_model.children, "own_environment", lambda *patterns: shared_daemon.env
    )
    daemon = SimpleNamespace(home=shared_daemon.home)
    worker = local_model.Worker(daemon)
    request = {"model": str(snapshot), "text": "A task", "training_sets": [[["only"]]]}
    for _ in range(2):
        with trio.fail_after(WAIT_TIMEOUT):
            async with trio.open_nursery() as nursery:  # which lasts as long as the process
                daemon.start = nursery.start
                assert await worker.ask(request, None) == {"probabilities": [[1]]}
