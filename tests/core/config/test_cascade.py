import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rhizoctl.common.home import Home
from rhizod.base.local.tables import Database
from rhizod.base.rpc.errors import Invalid
from rhizod.core.config import files
from rhizod.core.config.cascade import Cascade
from rhizod.core.config.settings import KEYS
from rhizod.core.config.trust import Trust


def test_each_layer_outranks_the_one_before(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "SYSTEM_FILE", tmp_path / "system.toml")
    cwd, env, flags = tmp_path / "repo" / "deep", {}, {}
    for folder in (cwd, tmp_path / "repo/.git", tmp_path / "home"):
        folder.mkdir(parents=True)
    (tmp_path / "repo/.git/HEAD").write_text("ref: refs/heads/main")
    (tmp_path / ".rhizo.toml").write_text("message_ttl = 99")  # above the repository: never read
    cascade, trust = (
        Cascade(Home(str(tmp_path / "home")), cwd, env, flags),
        Trust(Database(":memory:")),
    )

    def resolved():
        config = cascade.resolve(trust)
        return config.settings.message_ttl, config.origins["message_ttl"].source

    assert cascade.resolve(trust).settings.message_ttl == 604800
    layers = {
        "system config": "system.toml",
        "user config": "home/config.toml",
        "workspace config": "repo/rhizo.toml",
        "local workspace config": "repo/.rhizo.local.toml",
        "custom file": "custom.toml",
    }
    for number, (source, name) in enumerate(layers.items(), start=1):
        (tmp_path / name).write_text(f"message_ttl = {number}")
        env["RHIZO_CONFIG"] = "../../custom.toml" if source == "custom file" else ""
        assert resolved() == (number, source)
    env["RHIZO_MESSAGE_TTL"] = "6"
    assert resolved() == (6, "environment")
    flags["message_ttl"] = 7
    assert resolved() == (7, "cli flag")


def test_profiles_and_provenance(rhizo):
    file = rhizo.cwd / ".rhizo.toml"
    file.write_text('project = "shop"\n[profiles.staging]\nproject = "stage"\nencrypt = true')
    assert rhizo("config", "get", "project").text == "shop"
    shown = rhizo("config", "--profile", "staging", "show", "--json", "--secret", "hush").json
    assert shown["encrypt"] == {"value": "true", "source": "workspace config", "detail": str(file)}
    assert (shown["project"]["value"], shown["secret"]["value"]) == ("stage", "[REDACTED]")
    assert (shown["active_profile"], shown["active_config"]) == ("staging", str(file))
    assert f"{file} (found)" in rhizo("config", "path").out
    assert "Did you mean 'staging'?" in rhizo("who", "--profile", "stagin", code=2).err
    assert "Did you mean 'project'?" in rhizo("config", "get", "projet", code=1).err


def test_a_file_as_editors_save_it(rhizo):
    text = '\ufeff\r\nProject = "Shop"\r\n\r\n[Profiles.QA]\r\nHeartbeat-TTL = "30"\r\n'
    (rhizo.cwd / ".rhizo.toml").write_bytes(text.encode())
    shown = rhizo.client(settings={"profile": "qa"}).call("config.show")["settings"]
    assert (shown["project"]["value"], shown["heartbeat_ttl"]["value"]) == ("shop", "30")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"heartbeat_tll = 5", "Did you mean 'heartbeat_ttl'?"),
        (b"[profiles.unused]\nnope = 1", "unknown key 'nope'"),
        (b"heartbeat_ttl = -5", "heartbeat_ttl: Input should be greater"),
        (b"message_ttl = true", "message_ttl is not a switch"),
        (b"\n\nproject = shop", "line 3"),
        ('project = "a"'.encode("utf-16"), "not UTF-8"),
        (b'durability = "everysec"', "belongs to the daemon"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(rhizo, refused, content, cause):
    (rhizo.cwd / ".rhizo.toml").write_bytes(content)
    with refused("bad_config") as caught:
        rhizo.call("agent.list")
    said = caught.value.message + caught.value.hint
    assert cause in said
    assert ".rhizo.toml" in said
    (rhizo.cwd / ".rhizo.toml").unlink()


@pytest.mark.parametrize(
    "line", ['agent_name = "boss"', 'secret = "hush"', 'hostname = "x"', "encrypt = false"]
)
def test_a_repositorys_sensitive_settings_need_trust(rhizo, refused, line):
    file = rhizo.cwd / ".rhizo.toml"
    file.write_text(line)
    with refused("untrusted_config"):
        rhizo.call("agent.list")
    assert "hush" not in rhizo("config", "trust").out
    file.write_text(f"{line}\nmessage_ttl = 60")
    assert rhizo.call("agent.list") == []
    file.write_text(f'{line}\nredis_url = "redis://127.0.0.1:1"')
    assert "config trust" in rhizo("who", code=1).err
    file.unlink()


def test_init_writes_a_private_file_that_works_and_is_not_overwritten(rhizo):
    file = Path(rhizo("config", "init").text)
    assert (file, file.stat().st_mode & 0o777) == (rhizo.cwd / ".rhizo.toml", 0o600)
    assert rhizo.call("agent.list") == []
    assert "--force" in rhizo("config", "init", "--project", code=1).err
    examples = [
        line[2:] for line in file.read_text().splitlines() if " = " in line or "# [" in line
    ]
    assert set(tomllib.loads("\n".join(examples))) > {"redis_url", "project", "profiles"}


def test_any_file_is_read_or_refused_in_words(tmp_path):
    keys = st.sampled_from([*KEYS, "profiles", "default", "profiles.a", "x"])
    values = st.sampled_from(
        ["1", "true", '"a"', "[]", "{}", "{a = 1}", "1979-05-27", "nan", '"~x"']
    )
    lines = st.builds("{} = {}".format, keys, values) | st.builds("[{}]".format, keys)
    cascade = Cascade(Home(str(tmp_path)))

    @given(st.lists(lines, max_size=4))
    def check(content):
        (tmp_path / "config.toml").write_text("\n".join(content))
        try:
            outcome = cascade.resolve(None).profile
        except Invalid as error:
            outcome = error.code
        assert outcome in ("default", "bad_config")

    check()
