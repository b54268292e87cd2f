"""`enqueue --route`: deciding, and then adding the task to the queue that was chosen."""

from pydantic import Field

from rhizod.base.rpc.registry import method
from rhizod.bus.queues import methods
from rhizod.bus.queues.methods import SUBJECT_FROM_BODY, Add, Enqueued, NewTask
from rhizod.bus.routing.decision import Decision, decide
from rhizod.core.agents.caller import Caller


class EnqueueRoutedParams(NewTask):
    text: str | None = Field(None, description="What to route by. Unset means subject and body.")


class RoutedEnqueueResult(Enqueued):
    decision: Decision


@method("route.enqueue", waits=True)
async def enqueue(caller: Caller, params: EnqueueRoutedParams) -> RoutedEnqueueResult:
    """Add a task to the queue that the routes choose, with the rule's tags and lease.

    The task's own tags are kept, and its own lease wins. After an error nothing is enqueued.
    """
    written = dict.fromkeys(filter(None, (params.subject, params.body)))
    text = params.text or "\n".join(written)
    decision = await decide(caller, text)
    target = decision.target
    filled_in = {
        "queue": target.queue,
        "subject": params.subject or _headline(text),
        "tags": list(dict.fromkeys(params.tags + target.tags)),
        "lease": params.lease or target.lease_seconds,
    }
    given = params.model_dump(exclude={"text"})
    added = await methods.add(caller, Add.model_construct(None, **given | filled_in))
    return RoutedEnqueueResult(**vars(added), decision=decision)


def _headline(text: str) -> str:
    line = text.strip().splitlines()[0]
    return f"{line[:SUBJECT_FROM_BODY]}..." if len(line) > SUBJECT_FROM_BODY else line
