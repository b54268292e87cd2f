"""Sharing the screen's height among the dashboard's panels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

FOCUSED_ROWS = 5


@dataclass(frozen=True)
class Claim:
    """What one band of the screen, which has one panel or two, asks for."""

    rows: int
    """How many rows it has to show."""
    first_rows: int
    """How many of them it gets before the rest of the screen is shared out."""
    has_headings: bool
    has_focus: bool


def heights(claims: Sequence[Claim], room: int) -> list[int]:
    """Return each band's height. With too little room, a band shrinks to its title alone."""
    bands, shown = range(len(claims)), [0] * len(claims)
    room -= len(claims)
    limits = [
        [FOCUSED_ROWS if claim.has_focus else min(claim.first_rows, 1) for claim in claims],
        [claim.first_rows for claim in claims],
        [claim.rows for claim in claims],
    ]
    for limit, _, n in product(limits, range(room), bands):
        cost = 2 if claims[n].has_headings and not shown[n] else 1
        if shown[n] < min(limit[n], claims[n].rows) and cost <= room:
            shown[n] += 1
            room -= cost
    return [1 + rows + (c.has_headings and rows > 0) for c, rows in zip(claims, shown, strict=True)]
