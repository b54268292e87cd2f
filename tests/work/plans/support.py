"""Shorthands for reading a plan in a test."""

from textwrap import dedent

import pytest

from rhizod.base.rpc.errors import Invalid
from rhizod.work.plans.reader import read_plan


def read(text, fine=False):
    return read_plan(dedent(text).removeprefix("\n"), fine=fine)


def graph(text, fine=False):
    """Each task's id, in order, with the ids that it depends on after a `<`."""
    tasks = read(text, fine).tasks
    return " ".join(f"{task.id}<{','.join(task.depends_on)}".rstrip("<") for task in tasks)


def notes(text, fine=False):
    return " ".join(read(text, fine).notes)


def refusal(text, fine=False):
    with pytest.raises(Invalid) as caught:
        read(text, fine)
    assert caught.value.hint
    return f"{caught.value.code}: {caught.value.message} {caught.value.hint}"
