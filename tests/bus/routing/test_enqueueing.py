"""`enqueue --route`."""

import pytest

from tests.bus.routing.support import score, write

DATABASE = "queue:swarm:database"


def waiting_task(host, queue=DATABASE):
    return host.call("queue.claim", queue=queue, wait=False)


def test_the_rules_tags_and_lease_travel_with_the_task(routed, service):
    routed.call("route.init")
    service.answers["urgency"] = score(2)
    task_id = routed(
        "enqueue", "--route", "The database", "is down", "--tags", "mine,database"
    ).text
    task = routed("claim", "queue:swarm:incidents", "--json").json
    assert task["id"] == task_id
    assert task["subject"] == task["body"] == "The database is down"
    assert (task["tags"], task["lease_sec"]) == (["mine", "database", "auto-routed"], 3600)


def test_a_lease_of_ones_own_wins_and_a_long_first_line_is_cut(routed):
    text = "x" * 81 + "\nmore"
    added = routed("enqueue", "--route", "-", "--lease", "7", "--json", stdin=text).json
    assert added["decision"]["target"]["queue"] == DATABASE
    task = waiting_task(routed)
    assert (task["subject"], task["body"], task["lease_sec"]) == ("x" * 80 + "...", text, 7)


@pytest.mark.parametrize(
    ("given", "asked", "subject", "body"),
    [
        (["--subject", "S", "--body", "B"], "S\nB", "S", "B"),
        (["T", "--subject", "S"], "S\nT", "S", "T"),
        (["T", "--body", "B"], "T", "T", "B"),
        (["--subject", "S"], "S", "S", "S"),
        (["@@T"], "@T", "@T", "@T"),
    ],
)
def test_what_is_asked_about_and_what_is_stored(routed, service, given, asked, subject, body):
    routed("enqueue", "--route", *given)
    task = waiting_task(routed)
    assert (service.requests[0].body["state"], task["subject"], task["body"]) == (
        asked,
        subject,
        body,
    )


def test_a_repeated_call_adds_one_task(routed):
    first, again = (routed.call("route.enqueue", body="T", request_id="same") for _ in range(2))
    assert first["id"] == again["id"] == waiting_task(routed)["id"]
    assert not waiting_task(routed)


def test_nothing_is_enqueued_after_an_error(routed, service):
    def fails(text, code):
        assert not routed("enqueue", "--route", text, code=code).out

    fails("x" * 80_000, 2)
    rule = f"{{name: default-domain-swarm, match: {{domain: docs}}, target: {{queue: {DATABASE}}}}}"
    write(routed.cwd / "rhizo-routes.yaml", f"routes: [{rule}]")
    fails("No rule matches", 2)
    service.pages["/v1/systemone"] = 500, {"detail": "out of memory"}
    fails("The service fails", 1)
    assert not waiting_task(routed)


def test_a_flag_for_routing_is_not_ignored_without_route(routed):
    assert "--route" in routed("enqueue", "jobs", "A task", "--model", "laya", code=2).err
