"""The full output of each run can be read afterwards, and has no secret of an included file."""

from pathlib import Path

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from rhizod.work.workspace import secret_values
from rhizod.work.workspace.transcript import Transcript
from tests.support.host import drain
from tests.work.landing.support import Shop

SECRET = "s3cr3t-Value9"
INCLUDES = {".gitignore": ".env\n", ".worktreeinclude": ".env\n"}


def printed(file_text, *pieces):
    """What is kept of output that arrives in these pieces."""

    async def run():
        transcript = Transcript()
        transcript.hide(secret_values.in_text(file_text))
        for piece in pieces:
            await transcript.write(piece.encode())
        return (await transcript.end_command()).decode().removesuffix("\n")

    return trio.run(run)


@pytest.mark.parametrize(
    "line",
    [
        "ANYTHING={}",
        "export ANYTHING='{}'",
        'ANYTHING = "{}"  # from the dashboard',
        "ANYTHING={} # from the dashboard",
        "# OLD={}",
        "A=1\r\nANYTHING={}\r\n",
        "  anything: {}",
        '{{"a": 1, "nested": {{"anything": "{}", "b": 2}}}}',
        '{{"anything":"{}","b":2}}',
        "DATABASE_URL=postgres://app:{}@db/shop",
        "https://pat:{}@example.com",
        "//registry.example.com/:_authToken={}",
        "machine example.com login pat password {}",
        "<password>{}</password>",
        "SETTINGS['ANYTHING'] = '{}'",
        "CONNECTION=Server=db;Password={};Encrypt=yes",
        'KEYS=["{}", "another-long-one"]',
        "keys:\n  - {}",
        "{}",
        '{{"api_keys": ["other-long-one", "{}"]}}',
        "db: {{password: {}, user: x}}",
        "export TOKEN={} DEBUG=1",
        "K = {} ; a comment",
        "URL=https://example.com/hook?api_key={}&v=1",
        'HEADER="Bearer {}"',
        "https://{}@example.com",
        "KEYS=first,{}",
        "define('DB_PASSWORD', '{}');",
    ],
)
def test_a_secret_is_masked_however_its_file_is_written(line):
    assert printed(line.format(SECRET), f"sent {SECRET}.") == "sent [REDACTED]."


def test_short_passwords_and_each_line_of_a_key_are_masked():
    key = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQ\nshort1==\n-----END KEY-----"
    assert not {"MIIEvQIBADANBgkqhkiG9w0BAQ", "short1=="} & set(printed(key, key).split())
    assert printed("DB_PASS=fish", "fish, not selfish") == "[REDACTED], not selfish"
    assert printed("define('PASS', 'swordfish');", "swordfish") == "[REDACTED]"
    assert printed('KEY="first-of-two\\nsecond-of-two"', "second-of-two") == "[REDACTED]"


def test_ordinary_values_stay_readable():
    settings = "DEBUG=true\nPORT=8000\nHOST=localhost\nENV=development\nUSE_AUTH=false\n[database]"
    settings += "\nSECRET_KEY=test\nDB_PASS=pass\nDB_USER=postgres\nAPP=storefront\nS3_BUCKET="
    output = (
        "true 8000 localhost development false database test pass postgres storefront S3_BUCKET"
    )
    assert printed(settings, output) == output


@given(st.text("ab \n", max_size=20), st.text("ab \n", max_size=20), st.integers(0, 60))
def test_a_secret_is_masked_wherever_the_output_is_cut(before, after, cut):
    text = f"{before}{SECRET}{after}."
    assert printed(f"A={SECRET}", text[:cut], text[cut:]) == f"{before}[REDACTED]{after}."


def test_large_data_files_do_not_crowd_out_a_secret(tmp_path):
    names = [f"data{number}.json" for number in range(20)]
    for name in names:
        (tmp_path / name).write_text("".join(f'"key": "{name}-{n:030}"\n' for n in range(2000)))
    (tmp_path / "settings").write_text("DB_PASSWORD=hunter2")
    found = secret_values.in_files(tmp_path, [*names, "settings"])
    assert "hunter2" in found and len(found) <= 2 * secret_values.MOST_SECRETS


@given(st.text())
def test_any_file_can_be_searched_for_secrets(text):
    assert all(len(each) >= 4 and "\n" not in each for each in secret_values.in_text(text))


def test_all_of_the_output_is_kept_and_no_secret_is_stored_or_sent(rhizo):
    gate = "echo start; seq 200000; . ./.env; echo $TOKEN $EXTRA; ! ls red"
    shop = Shop(rhizo, INCLUDES, gate_command=gate, worktree_setup="cat .env", land_env=["EXTRA"])
    shop.write({".env": f"TOKEN={SECRET}\n"})
    shop.trust(EXTRA="from-the-shell")
    ann = shop.author("ann")
    failed = ann.land({"red": ""})
    assert failed["detail"].endswith("[REDACTED] [REDACTED]\nred")
    assert f"land log {failed['id']}" in (mail := drain(ann.client))[0]["body"]
    output = rhizo("land", "log", failed["id"]).out
    assert "TOKEN=[REDACTED]" in output and "start\n1\n2\n" in output and "\n200000\n" in output
    first, second = ann.now(failed)["runs"]
    assert first["started_at"] < first["ended_at"] <= second["started_at"]
    assert rhizo("land", "log", first["id"], "--json").json["text"] == output
    assert "the tip alone" in rhizo("land", "log", cwd=shop.path).err
    stored = [
        file
        for file in Path(rhizo.home.data).rglob("*")
        if file.suffix in (".log", ".db", ".db-wal")
    ]
    assert SECRET not in str(mail) and not [e for e in stored if SECRET.encode() in e.read_bytes()]


def test_pages_of_output_split_no_character_and_a_missing_run_is_named(rhizo, refused):
    ann = Shop(rhizo, gate_command="echo ééééé").author("ann")
    with refused("unknown_run"):
        ann.call("land.log")
    ann.land({"a": "ann\n"})
    pages = [ann.call("land.log", length=5)]
    while offset := pages[-1]["next_offset"]:
        pages.append(ann.call("land.log", offset=offset, length=5))
    assert "".join(page["text"] for page in pages).endswith("\nééééé\n")
    with refused("unknown_run"):
        ann.call("land.log", id="run_0")
