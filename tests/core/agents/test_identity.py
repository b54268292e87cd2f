import pytest

from tests.support.host import bodies, drain, send
from tests.support.terminal import Terminal


@pytest.fixture
def session(rhizo):
    return lambda name: {"CLAUDE_CODE_SESSION_ID": f"{rhizo.folder.name}-{name}"}


def whoami(rhizo, **options):
    return rhizo.client(**options).call("agent.identify")["agent"]


def test_the_quickstart_in_three_real_terminals_with_no_configuration(own):
    a, b, c = Terminal(own), Terminal(own), Terminal(own)
    assert "private server" in a('rhizo open worker-1 "backend,qa"').err
    b('rhizo open worker-2 "frontend,qa"')
    heard_by_a, heard_by_b = a.type("rhizo listen"), b.type("rhizo listen")
    c('rhizo send --to worker-1 --subject "Run Tests" --body "pytest tests/auth"')
    c('rhizo broadcast --tags "qa" --subject "Deploy Staging" --body "Verify build v1.2"')
    direct = heard_by_a().json
    assert (direct["body"], direct["from"]) == ("pytest tests/auth", f"tester-{c.shell.pid}")
    assert heard_by_b().json["body"] == a("rhizo listen").json["body"] == "Verify build v1.2"
    a(f"rhizo reply --reply-to {direct['id']} --body green")
    assert c("rhizo listen").json["from"] == "worker-1"
    a.close()
    own.await_row("worker-1", status="STALE")
    assert own.row("worker-2")["status"] == "ACTIVE"


def test_the_order_of_names(rhizo, session):
    owner, named = rhizo.owner(), {"RHIZO_AGENT_NAME": "from-env"}
    assert whoami(rhizo) == whoami(rhizo, owner=owner) == "tester"
    rhizo("open", "opened", owner=owner)
    assert whoami(rhizo, owner=owner) == "opened"
    assert whoami(rhizo, owner=owner, env=named) == "from-env"
    rhizo("open", "bound", env=session("a"))
    assert whoami(rhizo, owner=owner, env=named | session("a")) == "bound"
    assert whoami(rhizo, agent="explicit", env=named | session("a")) == "explicit"


def test_a_variable_only_proposes_a_sessions_name(rhizo, session):
    names = [whoami(rhizo, env={"RHIZO_AGENT_NAME": "dev"} | session(each)) for each in "aba"]
    assert names == ["dev", "dev-2", "dev"]
    assert whoami(rhizo, env=session("c")).startswith("claude-")


def test_open_inside_a_session_renames_it_and_keeps_its_mail(rhizo, session):
    lead, inside = rhizo.agent("lead"), rhizo.client(env=session("a"))
    old = inside.call("agent.open", tags=["qa"])["agent"]
    unsettled = send(lead, old, "read")["id"]
    drain(inside, settle=False)
    send(lead, old, "waiting")
    assert "qa" in inside.call("agent.open", agent="reviewer")["tags"]
    assert send(lead, old, "to the old name")["recipient"] == "reviewer"
    assert bodies(drain(inside)) == ["waiting", "to the old name"]
    assert inside.call("mail.ack", id=unsettled)["state"] == "settled"
    assert rhizo.row(old) is None


def test_a_live_sessions_name_is_its_own(rhizo, session, refused):
    harness = rhizo.owner()
    rhizo("open", "mine", env=session("a") | {"CLAUDE_PID": str(harness.pid)})
    for env in ({}, session("b")):
        for method, params in (
            ("mail.drain", {}),
            ("agent.open", {}),
            ("mail.broadcast", {"subject": "S", "body": "B"}),
        ):
            with refused("session_bound"):
                rhizo.client("mine", env=env).call(method, params)
    harness.kill()
    rhizo.await_row("mine", status="STALE")
    assert drain(rhizo.client("mine")) == []


def test_session_commands(rhizo):
    key = f"opencode:{rhizo.folder.name}"
    assert rhizo("session", "set", key, "Ada").text == f"OK [session] {key} -> ada"
    assert rhizo("session", "get", key).text == whoami(rhizo, session_id=key) == "ada"
    assert rhizo("session", "list", "--json").json[key]["agent"] == "ada"
    rhizo("session", "remove", key)
    rhizo("session", "get", key, code=1)


def test_names_are_reserved_once(rhizo):
    names = {rhizo.call("agent.reserve_name", prefix="qa")["name"] for _ in range(150)}
    assert len(names) == 150
    assert rhizo("name").text.startswith("default-")
    assert rhizo("open", "--json").json["agent"].startswith("default-")


def test_tags(rhizo):
    assert "not registered" in rhizo("tag", "add", "qa", "worker", code=1).err
    rhizo("open", "worker", "api")
    assert rhizo("tag", "add", " QA , ui", "worker").text == "api,default,qa,ui"
    assert rhizo("tag", "remove", "ui,absent", "worker").text == "api,default,qa"
    assert rhizo("tag", "set", "db", "worker").text == "db"
    assert [row["agent"] for row in rhizo("who", "db", "--json").json] == ["worker"]
    assert rhizo("who", "qa").text == "No agents found."


def test_worktrees_share_the_project_of_the_main_one(rhizo):
    rhizo.shell(
        "git init -q 'My Shop' && cd 'My Shop' && mkdir deep && "
        "git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m start && "
        "git worktree add -q -b lane ../lane"
    )
    for folder in ("My Shop/deep", "lane"):
        assert rhizo("config", "get", "project", cwd=rhizo.cwd / folder).text == "my-shop"
    owner = rhizo.owner()
    rhizo("open", "worker", cwd=rhizo.cwd / "lane", owner=owner)
    (row,) = rhizo("who", "--json", owner=owner).json  # elsewhere, but in the same terminal
    assert (row["project"], row["branch"]) == ("my-shop", "lane")
    assert rhizo("who", "--json").json == []
    assert "my-shop/worker" in rhizo("who", "-a").out


def test_two_remotes_in_one_project_get_a_warning(rhizo):
    remotes = [
        "git@example.com:a/app.git",
        "https://me:pw@example.com/a/app",
        "https://example.com/b/app",
    ]
    warnings = []
    for number, remote in enumerate(remotes):
        rhizo.shell(f"git init -q {number}/app && git -C {number}/app remote add origin {remote}")
        warnings.append(rhizo("open", f"w{number}", cwd=rhizo.cwd / f"{number}/app").err)
    assert warnings[:2] == ["", ""]
    assert "also used by example.com/a/app" in warnings[2]
