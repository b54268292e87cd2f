import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rhizod.harness.activity.items import redact_and_cut
from rhizod.harness.activity.redaction import redact

PREFIXES = ["ghp_", "github_pat_", "sk-ant-api03-", "sk-proj-", "glpat-", "xoxb-", "sk_live_"]
PREFIXES += ["AIza", "hf_", "npm_", "pypi-AgE", "tskey-auth-", "rhz1_"]
BODIES = st.text(string.ascii_letters + string.digits, min_size=40, max_size=90)
SEPARATORS = st.sampled_from(list(" \n\t\"'`=:(,/_é的"))
VALUE = "x9Kq2mPv7Lw4"


@given(st.text(), SEPARATORS, st.sampled_from(PREFIXES), BODIES, SEPARATORS, st.text())
def test_a_token_is_masked_in_any_text(before, left, prefix, body, right, after):
    masked = redact(f"{before}{left}{prefix}{body}{right}{after}")
    assert "[REDACTED:" in masked
    assert masked.count(body[:30]) <= f"{before} {after}".count(body[:30])


@given(st.integers(0, 250), st.sampled_from(PREFIXES), st.integers(0, 4))
def test_cutting_leaves_no_half_of_a_token(padding, prefix, earlier):
    token = prefix + "Zq7" * 20
    shown = redact_and_cut(f"{token} " * earlier + "é" * padding + f" {token} end", 200)
    assert "Zq7" not in shown
    assert len(shown.encode()) <= 200


@pytest.mark.parametrize(
    "line",
    [
        "DB_PASSWORD={}",
        "export AWS_SECRET_ACCESS_KEY={}",
        'password: "{}"',
        '{{"apiKey": "{}"}}',
        "client_secret = '{}'",
        "**Password:** `{}`",
        "The token is {}",
        "run it with --password={}",
        "postgres://app:{}@db.internal/shop",
        "redis://:p@ss{}@localhost:6379",
        "Authorization: Bearer {}",
        "https://example.com/cb?access_token={}&state=1",
        "-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n-----END OPENSSH PRIVATE KEY-----",
        "-----BEGIN RSA PRIVATE KEY-----\r\n{}\r\nand no end",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}",
        "AKIAIOSFODNN7EXAMPLE password={}",
    ],
)
def test_a_secret_is_known_by_what_surrounds_it(line):
    masked = redact(line.format(VALUE))
    assert VALUE not in masked
    assert "AKIA" not in masked
    assert redact(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "The token is refreshed on every request, and the password: field is optional.",
        "token = read_token(path)",
        "def login(password: str, api_key: SecretStr) -> Token:",
        "Set GITHUB_TOKEN=${{ secrets.GITHUB_TOKEN }} and API_KEY=<your key>",
        "Commit 3f786850e387550fdab836ed7e6dc881de23001b, id 28de2447-4440-4509-8632-af3b88aea61e",
        "git@github.com:shop/api.git and https://example.com:8443/a@b",
        "the task-scheduler-configuration-v2-loader, sk-learn-compatible-estimators",
        "Basic authentication, a Bearer Authorization header, basic OpenTelemetry support",
        "max_tokens: 128000, and the fencing token is 1798231392369",
        "-----BEGIN PUBLIC KEY-----",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


@given(st.text(string.ascii_lowercase + " .\n"))
def test_prose_is_left_alone(text):
    assert redact(text) == text


@given(st.text(st.characters(), max_size=300), st.integers(10, 200))
def test_any_text_comes_out_as_bounded_utf8(text, size):
    assert len(redact_and_cut(text, size).encode()) <= size
