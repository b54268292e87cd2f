"""Agents that have announced `blocked`. Each is listed as needing the person until it resumes."""

import time
from functools import partial

from rhizod.base.rpc.registry import Model
from rhizod.bus.mail import person_messages
from rhizod.core.agents import attention, person
from rhizod.core.agents.attention import Item, Response, lists_items
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project

LONGEST_TEXT = 2000


class Block(Model):
    """The stored record of one agent's `blocked` announcement."""

    project_key: str
    agent: str
    text: str
    since: float
    has_rested: bool = False
    """True once the turn that announced the block is over. The next turn then ends the block."""


class Blocks:
    """The service that keeps the current block of each blocked agent, in local.db."""

    def __init__(self, daemon: Daemon) -> None:
        self._blocks = daemon.database.table("blocks", Block)

    def __contains__(self, agent: Agent) -> bool:
        return agent.key in self._blocks

    def within(self, project: Project) -> list[Block]:
        return [each for each in self._blocks.values() if each.project_key == project.key]

    def begin(self, agent: Agent, text: str) -> None:
        text = text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}\n[Cut.]"
        self._blocks[agent.key] = Block(
            project_key=agent.project.key, agent=agent.name, text=text, since=time.time()
        )
        attention.changed(agent.project)

    def end(self, agent: Agent) -> None:
        self._blocks.pop(agent.key, None)

    def follow_turn(self, agent: Agent, *, busy: bool) -> None:
        """Note that an agent became busy or idle. Starting a new turn ends its block."""
        if block := self._blocks.get(agent.key):
            if busy and block.has_rested:
                self.end(agent)
            elif not (busy or block.has_rested):
                self._blocks[agent.key] = block.model_copy(update={"has_rested": True})

    def follow_rename(self, old: Agent, new: Agent) -> None:
        """Copy the block to the new name. The old name's departure, which follows, ends its own."""
        if block := self._blocks.get(old.key):
            self._blocks[new.key] = block.model_copy(update={"agent": new.name})


@lists_items
async def blocked_agents(daemon: Daemon, project: Project) -> list[Item]:
    """List each blocked agent as a question for the person."""
    items = []
    for block in daemon.service(Blocks).within(project):
        respond = partial(_respond, Agent(project, block.agent))
        about = (f"blocked {block.since}", block.agent, block.text, block.since)
        items.append(Item(project, "question", *about, answer=respond, dismiss=respond))
    return items


async def _respond(agent: Agent, caller: Caller, response: Response) -> str:
    """Send the person's answer, if there is one, to a blocked agent, and end the block."""
    person.require_outside_sessions(caller, "answer for the person")
    outcome = f"It is put away, and {agent.name} is not told."
    if body := person_messages.answer_body(response):
        outcome = await person_messages.send_answer(
            caller, agent, "Re: blocked", body, response.request_id
        )
    caller.daemon.service(Blocks).end(agent)
    return outcome
