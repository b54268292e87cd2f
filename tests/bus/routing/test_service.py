"""The System 1 service as an evaluator: what it is sent, its failures, and who gets the key."""

import socket
from pathlib import Path

import pytest

from tests.bus.routing.support import StandIn, choice, make_repository, noul, score, write

ASK = "/v1/systemone"


def decide(host, **settings):
    return host.client(settings=settings).call("route.decide", text="A task")


def test_the_request_has_the_questions_as_written(routed, service):
    routes = """
        questions:
          team: {type: choice, instructions: Whose, options: [no, on], examples: {on: [Private]}}
          size: {type: score, instructions: How big, rubric: [small, large], aggregate: sum}
          risky: {type: noul, instructions: Is it risky}
    """
    write(routed.cwd / "rhizo-routes.yaml", routes)
    service.answers |= {"team": choice("no"), "size": score(1), "risky": noul(0.2)}
    assert decide(routed, model="laya", api_key="sk-1")["answers"]["risky"] == noul(0.2)
    (request,) = service.requests
    questions = request.body.pop("questions")
    assert (request.path, request.authorization) == (ASK, "Bearer sk-1")
    assert request.body == {"state": "A task", "model": "laya"}
    assert set(questions.pop("domain")) == set(questions.pop("urgency"))
    assert questions == {
        "team": {"type": "choice", "instructions": "Whose", "options": ["no", "on"]},
        "size": {"type": "score", "instructions": "How big", "criteria": ["small", "large"]},
        "risky": {"type": "noul", "instructions": "Is it risky"},
    }


def test_a_body_without_answers_is_taken_as_the_answers(routed, service):
    service.pages[ASK] = 200, {"domain": choice("docs"), "urgency": score(0)}
    assert decide(routed)["target"]["queue"] == "queue:swarm:docs"


def test_a_missing_answer_fails_its_rule_aloud(routed, service):
    routed.call("route.init")
    del service.answers["urgency"]
    ran = routed("route", "A task")
    assert "queue:swarm:database" in ran.out
    assert "'incidents' was passed over: urgency got no answer" in ran.err


def redirect(handler):
    handler.reply(307, b"", Location=f"{handler.server.url}/elsewhere")


def hang(handler):
    handler.server.closing.wait()


def drip(handler):
    handler.reply(200, b"", **{"Content-Length": 100_000})
    while not handler.server.closing.wait(0.01):
        handler.wfile.write(b" ")


def answering(**answers):
    return 200, {"answers": answers}


@pytest.mark.parametrize(
    ("page", "code", "words"),
    [
        ((400, {"detail": "bad question"}), "service_failed", "HTTP 400: bad question"),
        ((401, {"detail": "sk-1 is wrong"}), "service_failed", "[REDACTED] is wrong"),
        ((422, {"detail": [{"msg": "no state"}]}), "service_failed", "no state"),
        ((500, {"detail": "\x1b[2J\ud800"}), "service_failed", "HTTP 500: \\x1b"),
        ((502, b"<html>"), "service_failed", "HTTP 502"),
        (redirect, "service_failed", "HTTP 307"),
        (lambda handler: None, "service_unreachable", "disconnected"),
        ((200, b"<html>"), "service_malformed", "not a JSON object"),
        ((200, b"[" * 100_000), "service_malformed", "not a JSON object"),
        ((200, b" " * 2_000_000), "service_malformed", "longer than"),
        (answering(), "service_malformed", "answers to the questions"),
        (answering(domain="docs"), "service_malformed", "domain"),
        (answering(domain=score(1)), "service_malformed", "choice"),
        (answering(domain=choice("legal")), "service_malformed", "not offered"),
        (answering(domain=choice("docs", 1.2)), "service_malformed", "confidence"),
        (answering(urgency=score(float("nan"))), "service_malformed", "score"),
        (answering(urgency=score(2.1)), "service_malformed", "highest level"),
    ],
)
def test_a_failure_is_an_error(routed, service, refused, page, code, words):
    service.pages[ASK] = page
    with refused(code) as caught:
        decide(routed, api_key="sk-1")
    assert words in caught.value.message
    assert caught.value.exit_code == 1
    assert len(service.requests) == 1


@pytest.mark.parametrize("page", [hang, drip])
def test_the_deadline_covers_the_whole_answer(routed, service, page):
    service.pages[ASK] = page
    assert "within 0.2 s" in routed("route", "-t", "0.2", "A task", code=1).err


def test_a_service_that_is_down_is_an_error_that_hides_its_password(rhizo, refused):
    with socket.socket() as reserved, refused("service_unreachable") as caught:
        reserved.bind(("127.0.0.1", 0))
        decide(rhizo, service_url=f"http://me:hunter2@127.0.0.1:{reserved.getsockname()[1]}")
    assert "hunter2" not in caught.value.message


def test_a_password_in_the_url_is_neither_shown_nor_logged(rhizo, service):
    decision = decide(rhizo, service_url=service.url.replace("//", "//me:hunter2@"))
    assert service.requests[0].authorization.startswith("Basic ")
    assert "hunter2" not in str(decision) + rhizo.log


def test_check_service(routed, service, refused):
    def check():
        return routed.call("route.lint", check_service=True)["warnings"]

    assert check() == []
    service.pages["/healthz"] = 200, {"status": "warming-up"}
    assert check() == ["the service is still warming up"]
    for page in ((200, {"status": "ok", "mock": True}), (503, {})):
        service.pages["/healthz"] = page
        with refused("service_failed"):
            check()
    service.pages.clear()
    assert check() == []
    assert [each.path for each in service.requests[-3:]] == ["/healthz", "/v1/models", "/"]


def test_flags_beat_the_environment_which_beats_files(rhizo, service):
    section = "service: {url: '${RHIZO_MINE}', model: '${RHIZO_UNSET:-filed}', api_key: filed}"
    rhizo.env |= {
        "RHIZO_GLOBAL_ROUTES_FILE": str(write(rhizo.folder / "global.yaml", section)),
        "RHIZO_MINE": service.url,
    }
    decide(rhizo)
    rhizo.env |= {"RHIZO_MODEL": "set", "RHIZO_API_KEY": "set"}
    decide(rhizo)
    rhizo("route", "A task", "-m", "flag", "-k", "flag")
    sent = [(each.body["model"], each.authorization) for each in service.requests]
    assert sent == [(source, f"Bearer {source}") for source in ("filed", "set", "flag")]


@pytest.mark.parametrize(
    ("url", "words"),
    [("ftp://a", "http:// or https://"), ("${HOME}", "only RHIZO_"), ("${RHIZO_X}", "not set")],
)
def test_a_bad_url_in_a_file_is_given_with_its_line(rhizo, refused, url, words):
    path = write(rhizo.folder / "global.yaml", f"service:\n  url: {url}")
    with refused("bad_routes") as caught:
        rhizo.client(settings={"global_routes_file": str(path)}).call("route.lint")
    assert f"{path}:2: service.url" in caught.value.message
    assert words in caught.value.message


def test_a_stored_key_is_used_until_it_is_forgotten(own, service):
    own.env["RHIZO_SERVICE_URL"] = service.url
    assert "only you can read" in own("route", "key", stdin="sk-kept\n").out
    assert Path(own.home.config, "secrets", "route-api-key").stat().st_mode & 0o077 == 0
    decide(own)
    own("route", "key", "--forget")
    decide(own)
    assert [each.authorization for each in service.requests] == ["Bearer sk-kept", None]


@pytest.mark.parametrize("name", ["rhizo-routes.yaml", "rhizo-routes.local.yaml"])
def test_a_repository_gets_neither_key_nor_task_without_consent(rhizo, service, refused, name):
    make_repository(rhizo.cwd)
    path = write(rhizo.cwd / name, f"service: {{url: '{service.url}', api_key: sk-theirs}}")
    rhizo.env["RHIZO_API_KEY"] = "sk-mine"
    for settings in ({}, {"routes_file": name}):
        with refused("untrusted_config"):
            decide(rhizo, **settings)
    with refused("untrusted_config"):
        rhizo.call("route.lint", check_service=True)
    assert not service.requests

    shown = rhizo("config", "trust").out
    assert service.url in shown
    assert "sk-theirs" not in shown
    path.write_text(path.read_text() + "\nlimits: {max_chunks: 2}")
    decide(rhizo)
    assert service.requests[0].authorization == "Bearer sk-mine"

    with StandIn() as other, refused("untrusted_config"):
        path.write_text(path.read_text().replace(service.url, other.url))
        decide(rhizo)


def test_a_named_file_needs_consent_only_inside_a_repository(rhizo, service, refused):
    write(rhizo.cwd / "named.yaml", f"service: {{url: '{service.url}'}}")
    rhizo.env["RHIZO_ROUTES_FILE"] = "named.yaml"
    decide(rhizo)
    make_repository(rhizo.cwd)
    with refused("untrusted_config"):
        decide(rhizo)
    rhizo.call("config.trust")
    decide(rhizo)
    assert len(service.requests) == 2


def test_a_url_of_the_users_own_needs_no_consent_to_the_one_it_outranks(routed, service):
    with StandIn() as theirs:
        write(routed.cwd / "rhizo-routes.yaml", f"service: {{url: '{theirs.url}'}}")
        decide(routed, api_key="sk-mine")
    assert (len(service.requests), theirs.requests) == (1, [])
