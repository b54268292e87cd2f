"""What the person sees of what needs them."""

from pathlib import Path

from tests.support.host import until


def needs(host, kind=None):
    return [item for item in overview(host)["needs_you"] if kind in (None, item["kind"])]


def overview(host):
    return host.call("overview.now", here=True)


def await_item(host, kind, text=""):
    def find():
        return next((item for item in needs(host, kind) if text in item["text"]), None)

    return until(find, f"a {kind} item with {text!r}")


def await_nothing(host):
    until(lambda: not needs(host), "nothing to need the person")


def tokens_of(host, name):
    return next(each["tokens"] for each in overview(host)["agents"] if each["agent"] == name)


def allow_answers(host):
    Path(host.home.config).mkdir(parents=True, exist_ok=True)
    Path(host.home.config, "config.toml").write_text("answer_prompts = true\n")


def costs(client):
    """What `report` says of each task, by its id."""
    return {each["id"]: each for each in client.call("overview.report")["tasks"]}


def await_tokens(client, **expected):
    def matches():
        return expected.items() <= {key: e["tokens"] for key, e in costs(client).items()}.items()

    until(matches, f"the tokens {expected}")
