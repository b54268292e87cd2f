"""Nobody is charged for a failure that the branch has by itself."""

import pytest

from tests.support.attention import await_item, await_nothing, needs
from tests.support.host import drain, kill, until
from tests.work.landing.support import RunCounter, Shop, is_held

pytestmark = pytest.mark.slow

GATE = "ls; ! grep -r broken --exclude-dir=.git --exclude=.rhizo.toml --exclude=.git ."


def red_shop(host):
    shop = Shop(host, gate_command=GATE)
    shop.commit({"b": "broken by the person"})
    return shop


def held_mail(author):
    return [each for each in drain(author.client) if "is red" in each["subject"]]


def test_landings_wait_each_author_is_told_once_and_the_person_has_one_item(rhizo):
    shop = red_shop(rhizo)
    ann, bob = shop.author("ann"), shop.author("bob")
    ann.call("task.create", id="t")
    ann.call("task.claim", id="t")
    first, second = ann.land({"anns": ""}, task="t"), bob.land({"bobs": ""})
    assert is_held(first) and is_held(second)
    assert (
        "anns" in first["detail"] and "bobs" not in first["detail"] and "bobs" in second["detail"]
    )
    said = rhizo("--agent-name", "bob", "land", cwd=bob.path, code=1).out
    assert "fails the gate by itself" in said and "unless fixing it is your task" in said
    (item,) = needs(ann)
    assert "broken by the person" in item["text"] and "anns" not in item["text"]
    assert "broken by the person" in rhizo("now", "--here", cwd=shop.path).out

    shop.commit({"b": "still broken"})
    assert "still broken" in ann.outcome(first)["detail"]
    assert [each["id"] for each in needs(ann)] == [item["id"]]
    shop.commit({"b": "mended"})
    assert ann.outcome(first)["state"] == bob.outcome(second)["state"] == "landed"
    assert not needs(ann, "broken")
    assert ["anns" in each["body"] for each in held_mail(ann)] == [True]
    assert len(held_mail(bob)) == 1 and not ann.now(first)["flaky"]
    history = [each["text"] for each in ann.call("task.get", id="t")["history"]]
    assert not [text for text in history if f"{first['id']} failed" in text]


def test_a_change_that_turns_it_green_lands_and_then_a_bad_one_is_blamed(rhizo):
    shop = red_shop(rhizo)
    ann, bob, cy = map(shop.author, ("ann", "bob", "cy"))
    good, bad = ann.land({"anns": ""}), bob.land({"bobs": "broken by bob"})
    assert cy.land({"b": "mended"})["state"] == "landed"
    assert (ann.outcome(good)["state"], bob.outcome(bad)["state"]) == ("landed", "failed")
    assert "by the person" not in bob.now(bad)["detail"]


def test_a_tip_that_passed_before_is_checked_again_before_anyone_is_blamed(rhizo):
    outage, runs = rhizo.folder / "outage", RunCounter(rhizo)
    shop = Shop(rhizo, gate_command=f"{runs.command}; test ! -e {outage}")
    ann = shop.author("ann")
    assert ann.land({"a": "1"})["state"] == "landed"
    outage.touch()
    assert is_held(landing := ann.land({"a": "2"})) and runs.runs == 5
    outage.unlink()
    assert ann.call("land.check")["passed"]
    assert ann.outcome(landing)["state"] == "landed" and not needs(ann)


def test_a_gate_that_cannot_run_is_the_persons_to_mend(rhizo):
    shop = Shop(rhizo, gate_command="no-such-program")
    ann = shop.author("ann")
    assert is_held(landing := ann.land({"a": "ann\n"}))
    item = await_item(ann, "broken", "exit code 127")
    assert "`no-such-program` is not on the gate's PATH" in item["text"]
    shop.write({".rhizo.toml": shop.read(".rhizo.toml").replace("no-such-program", "true")})
    shop.trust()
    assert ann.outcome(landing)["state"] == "landed"


def test_the_item_goes_when_the_tip_is_mended_although_nothing_waits(rhizo):
    shop = red_shop(rhizo)
    ann = shop.author("ann")
    ann.call("land.cancel", id=ann.land({"anns": ""})["id"])
    assert len(needs(ann)) == 1
    shop.commit({"b": "mended"})
    await_nothing(ann)


def test_a_red_tip_outlasts_a_restart_with_no_second_mail(own):
    shop = red_shop(own)
    ann = shop.author("ann")
    landing, (item,) = ann.land({"anns": ""}), needs(ann)
    kill(own.status["pid"])
    until(lambda: own("ping", code=None).code == 0)
    assert is_held(ann.outcome(landing)) and [each["id"] for each in needs(ann)] == [item["id"]]
    shop.commit({"b": "mended"})
    assert ann.outcome(landing)["state"] == "landed" and len(held_mail(ann)) == 1


def test_a_pass_from_before_the_tip_went_red_is_not_used(rhizo):
    outage = rhizo.folder / "outage"
    shop = Shop(rhizo, gate_command=f"test ! -e {outage}")
    ann, bob = shop.author("ann"), shop.author("bob")
    reviewed = ann.when(ann.submit({"a": "ann\n"}, reviewer="bob"), "in_review")
    outage.touch()
    assert is_held(bob.land({"b": "bob\n"}))
    bob.call("land.approve", id=reviewed["id"])
    assert is_held(ann.outcome(reviewed))


def test_with_no_gate_nobody_is_blamed_for_a_setup_that_fails_on_the_tip(rhizo):
    shop = Shop(rhizo, worktree_setup="false")
    ann = shop.author("ann")
    shop.commit({"b": "moved on"})
    assert is_held(ann.land({"a": "ann\n"}))


def test_a_tip_that_cannot_be_checked_out_fails_nobody(rhizo):
    shop = Shop(rhizo, {".gitattributes": "b filter=f\n"}, gate_command="true")
    ann = shop.author("ann")
    ann.commit({"a": "ann\n"})
    shop.commit({"c": ""})
    for key, value in {"smudge": "false", "clean": "cat", "required": "true"}.items():
        shop.git("config", f"filter.f.{key}", value)
    assert "filter" in ann.blocked(landing := ann.submit())
    shop.git("config", "filter.f.smudge", "cat")
    assert ann.outcome(landing)["state"] == "landed"
