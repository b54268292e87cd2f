"""`route` as people use it, and the files that it finds."""

from pathlib import Path

import pytest

from tests.bus.routing.support import choice, make_repository, score, write


def rule(name):
    return f"routes: [{{name: {name}, match: {{domain: docs}}, target: {{queue: 'swarm:{name}'}}}}]"


def test_a_decision_says_what_decided_it(routed, service):
    shown = routed("route", "Investigate PostgreSQL", "deadlock").out
    assert shown.startswith(
        "Routing Decision:\n"
        "  Target Queue: queue:swarm:database\n"
        "  Confidence:   0.94\n"
        f"  Evaluator:    local-systemone ({service.url})\n"
        "  Rule:         default-domain-swarm (built-in)\n"
    )
    assert service.requests[0].body["state"] == "Investigate PostgreSQL deadlock"

    decision = routed("route", "--json", "-", stdin="From a pipe").json
    assert service.requests[1].body["state"] == "From a pipe"
    assert decision["matched_rule"] == "default-domain-swarm"
    assert decision["target"] == {
        "queue": "queue:swarm:database",
        "tags": ["auto-routed"],
        "lease_seconds": 1800,
    }
    assert decision["answers"]["domain"] == service.answers["domain"]
    assert decision["aggregation"] == {"strategy": "direct", "chunks_evaluated": 1}


def test_flags_may_stand_before_a_subcommand_and_their_values_are_not_one(routed, service):
    assert routed("route", "-m", "init", "--json", "check").json["service"]["model"] == "init"
    routed("route", "--", "init")
    assert service.requests[-1].body["state"] == "init"


def test_the_starter_sends_incidents_and_doubtful_tasks_aside(routed, service):
    path = Path(routed("route", "init").text)
    assert path == routed.cwd / "rhizo-routes.yaml"

    def decide(**answers):
        service.answers |= answers
        return routed.call("route.decide", text="A task")

    assert decide()["target"]["queue"] == "queue:swarm:database"
    doubtful = decide(domain=choice("docs", 0.3))
    assert doubtful["target"]["queue"] == "queue:swarm:triage"
    assert doubtful["target"]["tags"] == ["auto-routed", "maybe-docs"]
    assert (doubtful["confidence"], doubtful["file"]) == (0.3, str(path))
    assert "name: triage" in path.read_text().splitlines()[doubtful["line"] - 1]
    urgent = decide(urgency=score(1.5))["target"]
    assert (urgent["queue"], urgent["lease_seconds"]) == ("queue:swarm:incidents", 3600)


def test_init_leaves_an_existing_file_alone_unless_forced(routed):
    path = write(routed.cwd / "rhizo-routes.yaml", "# mine")
    assert "exists" in routed("route", "init").err
    assert path.read_text() == "# mine"
    routed("route", "init", "-f")
    assert "triage" in path.read_text()


def test_the_five_layers(own, service):
    own.env["RHIZO_SERVICE_URL"] = service.url
    make_repository(own.cwd)
    package = own.cwd / "packages" / "api"
    global_file = Path(own("route", "init", "--global").text)
    assert global_file == Path(own.home.config, "routes.yaml")
    layers = {
        "above-the-repository": own.folder / "rhizo-routes.yaml",
        "global": global_file,
        "global-local": global_file.with_name("routes.local.yaml"),
        "root": own.cwd / "rhizo-routes.yml",
        "packages": own.cwd / "packages" / ".rhizo" / "routes.yaml",
        "package": package / "rhizo-routes.yaml",
        "root-local": own.cwd / "rhizo-routes.local.yaml",
        "package-local": package / "rhizo-routes.local.yaml",
    }
    for name, path in layers.items():
        write(path, rule(name))
    report = own.client(cwd=str(package)).call("route.lint")
    assert report["rules"] == [*list(layers)[:0:-1], "default-domain-swarm"]
    assert report["files"] == ["built-in", *map(str, list(layers.values())[1:])]


def test_a_named_file_replaces_those_found_but_keeps_its_twin_and_the_built_in_rules(routed):
    for name in ("rhizo-routes", "named", "named.local", "mine"):
        write(routed.cwd / f"{name}.yaml", rule(name))
    env = {"RHIZO_ROUTES_LOCAL_FILE": "mine.yaml", "RHIZO_ROUTES_FILE": "absent.yaml"}
    report = routed("route", "lint", "--routes-file", "named.yaml", "--json", env=env).json
    assert report["rules"] == ["mine", "named.local", "named", "default-domain-swarm"]
    assert "absent.yaml: there is no such file" in routed("route", "x", env=env, code=1).err


def test_lint_reports_every_mistake_and_an_edit_counts_at_once(routed):
    path = write(routed.cwd / "rhizo-routes.yaml", "limits:\n  max_chunks: 0\n  size: 1")
    failed = routed("route", "lint", code=1)
    assert not failed.out
    assert f"{path}:2: limits.max_chunks" in failed.err
    assert f"{path}:3: limits.size" in failed.err
    write(path, rule("a"))
    passed = routed("route", "lint", env={"RHIZO_API_KEY": "sk-123"}).out
    assert passed.startswith("Route configuration is valid")
    assert "api_key [configured]" in passed
    assert f"{path}:1: version" in passed


def test_a_long_task_is_asked_about_in_chunks(routed, service):
    write(routed.cwd / "rhizo-routes.yaml", "limits: {chunk_size: 10, defaults: {score: sum}}")
    service.answers = lambda text: {
        "domain": choice("docs", 0.99) if "README" in text else choice("backend", 0.5),
        "urgency": score(1),
    }
    decision = routed.call("route.decide", text="x" * 10 + "README" + "x" * 10)
    assert decision["target"]["queue"] == "queue:swarm:docs"
    assert decision["answers"]["urgency"]["score"] == len(service.requests) == 3
    assert decision["aggregation"] == {
        "strategy": "split_aggregate",
        "chunks_evaluated": 3,
        "answers": decision["answers"],
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("A task", "No rule matches this task (domain = database"),
        ("x" * 72_801, "at most 72800"),
        (" ", "empty"),
    ],
    ids=["no rule", "too large", "blank"],
)
def test_no_route_exits_2(routed, text, words):
    write(routed.cwd / "rhizo-routes.yaml", rule("default-domain-swarm"))
    assert words in routed("route", text, code=2).err
