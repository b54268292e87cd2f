"""Sessions that are given tasks, played from captured hook input."""

from tests.harness.adapters.support import Window
from tests.support.host import until
from tests.work.landing.support import Checkout


class Worker(Window):
    def __init__(self, host, name, *tags, cwd=None):
        super().__init__(host, name=name, cwd=cwd)
        self.start()
        self.call = self.shell().call
        if tags:
            self.call("agent.tag", action="add", tags=list(tags))

    def takes(self, task_id):
        """Wait to be woken with a task, and return all that its model is told."""
        told = self.answer_bell()
        assert f"Task '{task_id}' is claimed for you" in told, told
        return told

    def rests(self, words="Done for now."):
        """End the turn. Returns what continues it, if anything does."""
        return self("Stop", last_assistant_message=words).text


def task_when(client, task_id, **expected):
    def matching():
        task = client.call("task.get", id=task_id)
        return task if expected.items() <= task.items() else None

    return until(matching, f"task {task_id} to show {expected}")


def after_a_pass(client, worker, marker):
    """Return once dispatch has seen all that happened so far: it gives `worker` a later task."""
    client.call("task.create", id=marker, target=worker.name)
    worker.takes(marker)
    worker.call("task.complete", id=marker)
    worker.rests()


def worker_in(shop, name, *tags):
    path = shop.path.with_name(f"shop-{name}")
    shop.git("worktree", "add", "--quiet", "-b", name, path, "main")
    return Worker(shop.host, name, *tags, cwd=path), Checkout(shop.host, path)
