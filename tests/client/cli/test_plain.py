"""Plain calls skip typer, and must mean the same."""

import sys
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rhizoctl.cli import invocation
from rhizoctl.commands import _plain, _tree

COMMANDS = {name: _tree.build().get_command(None, name) for name in _plain.COMMANDS}
VALUES = ["a", "two words", "", "-", "@x", "30", "1.5", "10m", "a=b", "-5", "--", "-x", "é", "1_0"]


def words_for(name):
    flags = [flag for p in COMMANDS[name].params for flag in (*p.opts, *p.secondary_opts)]
    flag = st.sampled_from([each for each in flags if each.startswith("-")])
    value = st.sampled_from(VALUES)
    phrase = st.one_of(
        st.tuples(value),
        st.tuples(flag),
        st.tuples(flag, value),
        st.tuples(st.builds("{}={}".format, flag, value)),
    )
    return st.lists(phrase, max_size=4).map(lambda all: [word for each in all for word in each])


def read_by_typer(name, words):
    with mock.patch.dict(invocation.flags, clear=True):
        params = COMMANDS[name].make_context(name, words).params
        return params, dict(invocation.flags)


def as_passed(values):
    return {k: list(v) or None if isinstance(v, (list, tuple)) else v for k, v in values.items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
@settings(max_examples=300)
@given(data=st.data())
def test_a_call_that_skips_typer_means_what_it_would_to_typer(name, data):
    words = data.draw(words_for(name))
    if plain := _plain.parse([name, *words]):
        params, flags = read_by_typer(name, words)
        assert (as_passed(plain[1]), plain[2]) == (as_passed(params), flags)


def test_plain_calls_load_no_typer(rhizo):
    rhizo("open", "me")
    job = rhizo.call("queue.add", queue="q", body="job")["id"]
    for line in (
        "send --to me --subject S --body B --id m --json",
        "reply --reply-to m --body B",
        "check-inbox",
        "lock file:a.py 60 --reason R",
        "unlock file:a.py",
        "claim q --lease 1m",
        f"ack q {job}",
        "now --line",
    ):
        command = (sys.executable, "-X", "importtime", "-m", "rhizoctl", *line.split())
        ran = rhizo.spawn(*command, env={"RHIZO_AGENT_NAME": "me"}).finish()
        assert ran.out and "rhizoctl.client" in ran.err and "typer" not in ran.err, line
