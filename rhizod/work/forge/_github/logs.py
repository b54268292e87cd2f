"""What a failed check has to say: the end of an Actions job's log, or else its own summary."""

import re
from dataclasses import replace

import trio

from rhizod.base._visible_text import visible_text
from rhizod.base.children import MIB
from rhizod.harness.activity.redaction import redact
from rhizod.work.forge import plain_text
from rhizod.work.forge._github import checks
from rhizod.work.forge._github.client import ABSENT, Client
from rhizod.work.forge._github.failures import failure
from rhizod.work.forge._github.replies import Part
from rhizod.work.forge.interface import Check

LONGEST = 3000
"""The most characters that are returned."""

_JOB_URL = re.compile(r"/runs/(?:\d{1,20}/jobs?/)?(\d{1,20})(?:[?#]|$)", re.ASCII)
_TIMESTAMP = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]{8,20}Z ?", re.M)
_RUNNER_MARK = re.compile(r"^##\[(?:endgroup\]\n?|(?:group|command|section)\])", re.M)
_CLEAN_UP = re.compile(r"^(?:Post job cleanup\.|Cleaning up orphan processes)$", re.M)
_FAILED_STEP = re.compile(r"^##\[error\]Process completed with exit code.*", re.M)
_ERROR = re.compile(r"^##\[error\].*+(?:\n(?!##\[|Post job|Cleaning up).*+){0,20}", re.M)
_SUMMARY = """
query Summary($owner: String!, $name: String!, $id: ID!) {
  repository(owner: $owner, name: $name) { id }
  node(id: $id) {
    ... on CheckRun { title summary text }
    ... on StatusContext { description }
  }
}"""


class _Summary(Part):
    title: str = ""
    summary: str = ""
    text: str = ""
    description: str = ""

    def visible(self) -> str:
        """Return its start, where a summary has what matters. Call it in a thread."""
        parts = (self.title, self.summary, self.text, self.description)
        shown = (visible_text(plain_text.cleaned(each)) for each in parts)
        return redact("\n\n".join(filter(None, shown)))[:LONGEST]


async def end_of(client: Client, check: Check) -> str:
    # Only the job's number is taken from the URL, which whoever reports a check may choose.
    if (job := _JOB_URL.search(check.url)) and (log := await _download(client, job[1])):
        return await trio.to_thread.run_sync(useful_end, log)
    node = (await client.query(_SUMMARY, id=checks.node_id(check))).get("node")
    return "" if node == ABSENT else await trio.to_thread.run_sync(_Summary.of(node).visible)


def useful_end(log: str) -> str:
    """Return the lines of a job's log that lead up to its failure, as plain text."""
    # A progress bar rewrites its line, and only the last version was left on the screen.
    lines = (each.rstrip("\r").rpartition("\r")[2] for each in log.split("\n"))
    text = _TIMESTAMP.sub("", plain_text.cleaned("\n".join(lines)))
    steps = _CLEAN_UP.split(text, maxsplit=1)[0]
    text = _up_to_failure(steps) or _up_to_failure(text) or steps
    text = _RUNNER_MARK.sub("", text[-10 * LONGEST :]).replace("##[error]", "Error: ")
    text = redact(text).strip("\n")
    if len(text) <= LONGEST:
        return text
    partial, _, whole_lines = text[-LONGEST:].partition("\n")
    return whole_lines if len(partial) < LONGEST // 10 else text[-LONGEST:]


def _up_to_failure(text: str) -> str:
    # A command's exit code comes first: steps that report or upload often fail after it.
    errors = list(_FAILED_STEP.finditer(text)) or list(_ERROR.finditer(text))
    return text[: errors[-1].end()] if errors else ""


async def _download(client: Client, job: str) -> str:
    """Return the last megabytes of a job's log. Empty if it has expired, or is far too long."""
    path = client.path(f"actions/jobs/{job}/logs")
    # A new gh prints a coloured log only with this flag, which an old one rejects at once.
    for flags in (["--allow-escape-sequences"], []):
        ran = await client.run("api", *flags, path, tail=2 * MIB, limit=1024 * MIB)
        if not ran.stdout.startswith(b"unknown flag"):
            break
    if ran.ok:
        return ran.stdout.decode(errors="replace")
    if not ran.stopped:
        # The two streams were joined. gh's own message comes last, and has no timestamp.
        last_lines = ran.output.splitlines()[-3:]
        said = "\n".join(each for each in last_lines if not _TIMESTAMP.search(each))
        error = failure(client.address, replace(ran, stdout=b"", stderr=said.encode()))
        if error.code != "forge_failed":
            raise error
    return ""
