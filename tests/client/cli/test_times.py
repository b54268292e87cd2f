import pytest
from hypothesis import given
from hypothesis import strategies as st

from rhizoctl.common import durations
from rhizod.core.config.settings import KEYS, Settings
from tests.reference import every_command

TIME_WORDS = {"ttl", "timeout", "lease", "cadence", "seconds", "since", "wait", "expires"}


@given(st.dictionaries(st.sampled_from(list(durations.UNITS)), st.integers(0, 999), min_size=1))
def test_parts_add_up(parts):
    text = "".join(f"{count}{unit}" for unit, count in parts.items())
    total = sum(count * durations.UNITS[unit] for unit, count in parts.items())
    assert durations.parse(text) == durations.parse(f" {text.upper()} ") == total


@pytest.mark.parametrize("text", ["", "m", "-1", "10x", "1h30", "5ms", "nan", "1..2s", "9" * 99])
def test_anything_else_is_no_time(text):
    assert durations.parse(text) is None


def test_no_command_takes_a_time_as_a_bare_number():
    plain = [
        f"{path}: {param.name}"
        for path, command in every_command()
        for param in command.params
        if param.name.rpartition("_")[2] in TIME_WORDS
        and param.type.name.startswith(("int", "float"))
    ]
    assert plain == []


@pytest.mark.parametrize("key", [k for k, f in KEYS.items() if f.description.startswith("Seconds")])
def test_a_setting_in_seconds_takes_a_unit(key):
    assert Settings.model_validate({key: "2m"}).model_dump(by_alias=True)[key] == 120


def test_commands_take_units(rhizo):
    assert rhizo("lock", "deploy", "2h", "--wait", "1m", "--json").json["lease_sec"] == 7200
    rhizo("remind", "add", "Run the tests", "--cadence", "10m")
    assert "10m" in rhizo("remind", "list").out
    assert "10m, 2h" in rhizo("lock", "other", "soon", code=2).err
    assert "whole number" in rhizo("lock", "other", "1.5s", code=2).err


def test_listen_tells_a_time_from_an_agent_with_such_a_name(rhizo):
    rhizo.agent("3d").call("mail.send", to="3d", subject="Render", body="now")
    assert rhizo("listen", "3d", "2h").json["subject"] == "Render"
