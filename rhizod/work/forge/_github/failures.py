"""The error, with its fix, for each way in which a run of `gh` fails."""

import re

from rhizod.base.children import CommandResult
from rhizod.base.rpc.errors import Refused
from rhizod.harness.activity.redaction import redact
from rhizod.work.forge import plain_text
from rhizod.work.forge._github.address import Address
from rhizod.work.forge._github.replies import Reply

DEFAULT_PAUSE = 60
LONGEST_PAUSE = 3600

_NO_LOGIN = 4
"""The exit code of a `gh` that has no token."""
_SHOWN_CHARACTERS = 500
_URL_QUERY = re.compile(r'\?[^\s"]++')
"""That of a log's URL holds a signature, which is as good as a token."""
_STATUS = re.compile(r"\bHTTP (\d{3})\b|status code: (\d{3})\b")
_RATE_LIMIT = re.compile(r"rate limit|submitted too quickly|abuse detection", re.I)
_NO_CONNECTION = re.compile(r'error connecting to|\b(?:Get|Post) "http|dial (?:tcp|unix)')


def failure(address: Address, ran: CommandResult) -> Refused:
    """Return the error for a run that failed. Only `gh api --include` has the reply's headers."""
    reply, stderr = Reply.parse(ran.stdout), ran.stderr.decode(errors="replace")
    said = plain_text.line(redact(_URL_QUERY.sub("", stderr)), _SHOWN_CHARACTERS)
    said = said or f"gh {ran.problem}."
    reported = _STATUS.search(stderr)
    status = reply.status or (int(reported[1] or reported[2]) if reported else 0)
    host, is_used_up = address.host, reply.number("x-ratelimit-remaining") == 0
    if ran.code == _NO_LOGIN or status == 401:
        hint = (
            f"Run `gh auth login --hostname {host}`. If you log in with a variable, such as "
            "GH_TOKEN, run `rhizoctl land sync` in a shell that has it."
        )
        return Refused("logged_out", f"gh is not logged in to {host}.", hint)
    if status == 429 or (status == 403 and is_used_up) or _RATE_LIMIT.search(stderr):
        pause = reply.number("retry-after") or (reply.seconds_to_reset if is_used_up else None)
        return rate_limited(f"Your login has reached a rate limit of {host}.", pause)
    if not status and (ran.stopped or _NO_CONNECTION.search(stderr)):
        hint = "Check the network, and that github.repo or the remote's URL names the right host."
        return Refused("offline", f"Rhizo cannot reach {host}.\n{said}", hint)
    if status >= 500:
        hint = "If it lasts, check GitHub's status page."
    else:
        hint = (
            "Check with `gh auth status` that your login may write to that repository. "
            "If it is the wrong one, set github.repo."
        )
    return Refused("forge_failed", f"A request about {address} failed.\n{said}", hint)


def rate_limited(message: str, pause: float | None) -> Refused:
    seconds = DEFAULT_PAUSE if pause is None else min(max(round(pause), 1), LONGEST_PAUSE)
    hint = (
        "Rhizo goes on when the limit is lifted. All of your tools share it, so pause a busy one."
    )
    return Refused("rate_limited", message, hint, retry_after=seconds)
