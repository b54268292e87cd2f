"""Choosing and reserving an agent name that nobody is using."""

import random
from itertools import product

from rhizod.base.names import HUMAN
from rhizod.base.rpc.errors import Refused
from rhizod.core.store.project import Project
from rhizod.core.store.scripts import script

_ADJECTIVES = """amber ash blue bold brisk calm clay coral dawn dusk fair fern frost glad gold green
grey jade keen lime mild mint moss north oak pale pine plum quick red rose rust sage sand sky slate
snow swift teal wild"""
_ANIMALS = """bear bee carp crow deer dove elk finch fox hare hawk jay lark lynx mole moth newt owl
pike seal swan toad vole wolf wren"""
WORDS = [adjective + animal for adjective, animal in product(_ADJECTIVES.split(), _ANIMALS.split())]
SHORT_HOLD = 10


async def codename(project: Project, prefix: str, hold: int = SHORT_HOLD) -> str:
    """Reserve a name `prefix-word` that the project has never seen, for `hold` seconds."""
    candidates = [f"{prefix}-{word}" for word in random.sample(WORDS, len(WORDS))]
    return await _reserve(project, candidates, hold, reuse=False)


async def reserve_like(project: Project, name: str) -> str:
    """Reserve `name`, or `name-N` if the name is `human`, reserved or a live agent's."""
    candidates = [name, *(f"{name}-{number}" for number in range(2, 1000))]
    if name == HUMAN:
        candidates.remove(HUMAN)
    return await _reserve(project, candidates, SHORT_HOLD, reuse=True)


@script("agents/reserve")
async def _hold(
    project: Project, /, *, candidates: list[str], ttl: int, reuse: bool
) -> str | None: ...


async def _reserve(project: Project, candidates: list[str], hold: int, *, reuse: bool) -> str:
    project.normalise(max(candidates, key=len), "agent")
    if name := await _hold(project, candidates=candidates, ttl=hold * 1000, reuse=reuse):
        return name
    raise Refused(
        "no_free_name", f"Every name like '{candidates[0]}' is in use.", "Name it yourself."
    )
