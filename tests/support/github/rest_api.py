"""The REST API: pull requests, job logs and permissions."""

import json
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.github.server import ApiError, Reply

LOG_STORAGE = "/job-logs/"
"""Where GitHub redirects for a log. That is another host, which is sent no token."""


def answer(github, request):
    url = urlsplit(request.path)
    path = url.path.removeprefix("/api/v3").removeprefix(f"/repos/{github.name}")
    match request.method, *map(unquote, path.strip("/").split("/")):
        case "GET", "user":
            return Reply(body={"login": github.login})
        case "POST", "pulls":
            return _create(github, json.loads(request.body))
        case "GET", "pulls":
            return _list(github, dict(parse_qsl(url.query)))
        case "GET", "pulls", number if int(number) in github.pulls:
            return Reply(body=_pull(github, github.pulls[int(number)]))
        case "GET", "collaborators", login, "permission":
            role = github.permissions.get(login, "read")  # anyone may read a public repository
            permission = {"maintain": "write", "triage": "read"}.get(role, role)
            user = {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}
            return Reply(body={"permission": permission, "role_name": role, "user": user})
        case "GET", "actions", "jobs", job, "logs" if check := _job(github, job):
            if check.log is None:
                return Reply(410, {"message": "Server Error"})
            return Reply(302, headers={"Location": f"https://storage.invalid{LOG_STORAGE}{job}"})
        case "GET", "job-logs", job:
            return Reply(body=_log(_job(github, job)))
    return Reply(404, {"message": "Not Found"})


def _create(github, asked):
    branch = asked["head"].removeprefix(f"{github.owner}:")
    try:
        pull = github.open_pull(branch, asked["title"], asked.get("body") or "", asked["base"])
    except ApiError as error:
        errors = [{"resource": "PullRequest", "code": "custom", "message": str(error)}]
        return Reply(422, {"message": "Validation Failed", "errors": errors})
    return Reply(201, _pull(github, pull))


def _list(github, query):
    found = [
        each
        for each in (_pull(github, pull) for pull in reversed(github.pulls.values()))
        if query.get("state", "open") in ("all", each["state"])
        # GitHub ignores a `head` that lacks its owner.
        and (":" not in query.get("head", "") or query["head"] == each["head"]["label"])
        and query.get("base") in (None, each["base"]["ref"])
    ]
    page, size = int(query.get("page", 1)), min(int(query.get("per_page", 30)), github.page_size)
    more = (
        f"https://api.github.com/repos/{github.name}/pulls?{urlencode(query | {'page': page + 1})}"
    )
    headers = {"Link": f'<{more}>; rel="next"'} if page * size < len(found) else {}
    return Reply(200, found[(page - 1) * size : page * size], headers)


def _pull(github, pull):
    owner = pull.fork or github.owner
    repository = {"full_name": f"{owner}/{github.name.partition('/')[2]}"}
    head = {"label": f"{owner}:{pull.branch}", "ref": pull.branch, "sha": pull.head}
    return {
        **{name: getattr(pull, name) for name in ("number", "title", "body", "created_at")},
        "node_id": f"PR_{pull.number}",
        "html_url": pull.url,
        "state": "open" if pull.state == "OPEN" else "closed",
        "merged": pull.state == "MERGED",
        "head": head | {"repo": repository},
        "base": {"ref": pull.base, "repo": {"full_name": github.name}},
    }


def _job(github, job):
    checks = (each for found in github.checks.values() for each in found)
    return next((e for e in checks if str(e.id) == job and e.conclusion and not e.is_status), None)


def _log(check):
    """The text of a job's log as Actions stores it, with the runner's own lines around it."""
    has_failed = check.conclusion == "FAILURE"
    lines = [
        *("##[group]Run make test", "\x1b[36;1mmake test\x1b[0m", "##[endgroup]"),
        *(f"\x1b[31m{line}\x1b[0m" for line in check.log.splitlines()),
        *(["##[error]Process completed with exit code 1."] if has_failed else []),
        *("Post job cleanup.", "[command]/usr/bin/git version", "Cleaning up orphan processes"),
    ]
    return "\ufeff" + "".join(f"{check.created_at[:-1]}.1234567Z {line}\n" for line in lines)
