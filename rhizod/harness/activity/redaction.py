"""Masks the secrets that can be recognised by their shape. Every rule runs in linear time."""

import re
from functools import cache

_TOKENS = {
    "api-key": r"sk-(?=[\w-]{0,40}[0-9A-Z])[\w-]{20,}|xai-\w{40,}|gsk_\w{40,}",
    "aws-key": r"(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    "github-token": r"gh[opsur]_\w{30,}|github_pat_\w{30,}",
    "gitlab-token": r"gl(?:pat|dt|rt|ptt)-[\w-]{20,}",
    "google-key": r"AIza[\w-]{35,}|ya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}",
    "hugging-face-token": r"hf_[A-Za-z0-9]{30,}",
    "invitation": r"rhz\d_[\w-]{20,}",
    "jwt": r"eyJ[\w-]{8,500}+\.[\w-]{8,}+\.[\w-]*",
    "npm-token": r"npm_[A-Za-z0-9]{30,}",
    "pypi-token": r"pypi-Ag[\w-]{30,}",
    "slack-token": r"(?:xox[a-z]|xapp)-[\w-]{10,}|hooks\.slack\.com/services/[\w/]{20,}",
    "stripe-key": r"(?:[sr]k_(?:live|test)|whsec)_\w{16,}",
    "tailscale-key": r"tskey-[\w-]{20,}",
}
_KEY_LABEL = r"[A-Z0-9 ]{0,40}PRIVATE KEY(?: BLOCK)?-----"
_NAME = r"(?i:pass(?:word|wd|phrase)|secret|token|(?:api|access|private|secret|account)[_ -]?key)"
_IS = r"""["'`*]{0,3}(?:[ \t]{0,8}(?::=|=>|[:=])\*{0,2}[ \t]{0,8}| is | )"""
_NO_PLACEHOLDER = r"(?![$<{\[*=])"
_VALUE = r"""[^\s"'`,;()]"""

# Each rule is (name, pattern of the text before the secret, pattern of the secret).
_RULES = [
    ("private-key", "", rf"-----BEGIN{_KEY_LABEL}(?s:.*?)(?:-----END{_KEY_LABEL}|\Z)"),
    ("url-password", r"://[^\s:/@]{0,200}:", rf"{_NO_PLACEHOLDER}[^\s/]{{1,300}}(?=@)"),
    (
        "authorization",
        r"\b(?i:bearer|basic) ",
        r"(?=[\w.~+/-]{1,60}[0-9A-Z=])(?![A-Za-z]{1,23}\b(?!=))[\w.~+/-]{12,}=*",
    ),
    # After a name like "password", mask a value that is quoted, follows `NAME=` or has a digit.
    (
        "credential",
        rf"""{_NAME}["']?[ \t]{{0,8}}[:=][ \t]{{0,8}}["']""",
        rf"""{_NO_PLACEHOLDER}[^"'\n]{{6,300}}(?=["'])""",
    ),
    (
        "credential",
        rf"(?:(?:PASSWORD|PASSWD|SECRET|TOKEN|_KEY)|--{_NAME})=",
        rf"{_NO_PLACEHOLDER}{_VALUE}{{6,}}",
    ),
    (
        "credential",
        rf"""{_NAME}{_IS}["'`]?""",
        rf"{_NO_PLACEHOLDER}(?={_VALUE}{{0,60}}\d)(?={_VALUE}{{0,60}}[A-Za-z]){_VALUE}{{8,}}",
    ),
]


@cache
def _patterns() -> list[re.Pattern[str]]:
    """Compile the rules. In each pattern, the named group that matches is the secret.

    All kinds of token share one pattern, for speed.
    """

    def named(name: str, secret: str) -> str:
        return f"(?P<{name.replace('-', '_')}>{secret})"

    tokens = "|".join(named(*each) for each in _TOKENS.items())
    rules = (before + named(name, secret) for name, before, secret in _RULES)
    return [re.compile(each, re.ASCII) for each in (rf"(?<![A-Za-z0-9])(?:{tokens})", *rules)]


def _mask(found: re.Match[str]) -> str:
    name = found.lastgroup or ""
    return f"{found.string[found.start() : found.start(name)]}[REDACTED:{name.replace('_', '-')}]"


def redact(text: str) -> str:
    for pattern in _patterns():
        text = pattern.sub(_mask, text)
    return text
