"""The GraphQL API: GitHub's schema, executed over the stand-in's state.

An object is a dict of its fields. A field that takes arguments or costs work is a function.
"""

import base64
import json
import time

from graphql import GraphQLError, execute_sync, parse, validate

from tests.support.github import references
from tests.support.github.cost import cost
from tests.support.github.schema import schema
from tests.support.github.server import ApiError, Reply

MOST_PER_PAGE = 100
MOST_NODES = 500_000
_STATES = {None: "PENDING", "SUCCESS": "SUCCESS", "NEUTRAL": "SUCCESS", "SKIPPED": "SUCCESS"}


def answer(github, request):
    asked = json.loads(request.body)
    variables = asked.get("variables") or {}
    try:
        document = parse(asked["query"])
    except GraphQLError as error:
        return Reply(body={"errors": [error.formatted]})
    if errors := validate(schema(), document):
        return Reply(body={"errors": [each.formatted for each in errors]})
    request.points, nodes = cost(schema(), document, variables)
    if nodes > MOST_NODES:
        message = f"This query requests up to {nodes:,} possible nodes, over {MOST_NODES:,}."
        return Reply(body={"errors": [{"type": "MAX_NODE_LIMIT_EXCEEDED", "message": message}]})
    root = _Objects(github).root(request.points, nodes)
    result = execute_sync(schema(), document, root, variable_values=variables)
    errors = {"errors": list(map(_formatted, result.errors))} if result.errors else {}
    return Reply(body={"data": result.data} | errors)


def _formatted(error):
    if isinstance(error.original_error, ApiError):
        return {"type": error.original_error.kind} | error.formatted
    if error.path:  # a field that the stand-in lacks, or a fault in it
        raise error
    return error.formatted


def _not_found(what):
    return ApiError("NOT_FOUND", f"Could not resolve to {what}.")


def _cursor(index):
    return base64.b64encode(f"cursor:{index}".encode()).decode()


def _index(cursor):
    return int(base64.b64decode(cursor).partition(b":")[2])


class _Objects:
    def __init__(self, github):
        self._github, self._branches = github, github.refresh()
        self._url = f"https://github.com/{github.name}"

    def root(self, points, nodes):
        github = self._github
        reset = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(github.reset_at))
        limit = {"limit": 5000, "remaining": 5000 - github.points, "used": github.points}
        return {
            "viewer": self._user(github.login),
            "rateLimit": limit | {"cost": points, "nodeCount": nodes, "resetAt": reset},
            "repository": self._find_repository,
            "node": self._node,
            "createPullRequest": self._create,
        }

    def _connection(self, items, shape):
        def resolve(info, first=None, last=None, after=None, before=None, **_):
            name, size = info.field_name, last if first is None else first
            if size is None:

                def refuse(_):
                    message = f"You must provide a `first` or `last` value to paginate `{name}`."
                    raise ApiError("MISSING_PAGINATION_BOUNDARIES", message)

                return {"totalCount": len(items), "nodes": refuse, "edges": refuse}
            if size > MOST_PER_PAGE:
                message = f"Requesting {size} records on the `{name}` connection exceeds the limit."
                raise ApiError("EXCESSIVE_PAGINATION", message)
            size = min(size, self._github.page_size)
            span = range(
                _index(after) + 1 if after else 0, _index(before) if before else len(items)
            )
            page = span[max(0, len(span) - size) :] if first is None else span[:size]
            edges = [{"cursor": _cursor(index), "node": shape(items[index])} for index in page]
            return {
                "totalCount": len(items),
                "edges": edges,
                "nodes": [edge["node"] for edge in edges],
                "pageInfo": {
                    "hasPreviousPage": bool(page) and page.start > 0,
                    "hasNextPage": page.stop < len(items),
                    "startCursor": edges[0]["cursor"] if edges else None,
                    "endCursor": edges[-1]["cursor"] if edges else None,
                },
            }

        return resolve

    def _node(self, _, id):
        for pull in self._github.pulls.values():
            if id == f"PR_{pull.number}":
                return self._pull(pull)
            for thread in (each for each in pull.threads if id == f"PRRT_{each.id}"):
                return self._thread(pull, thread)
            for review in (each for each in pull.reviews if id == f"PRR_{each.id}"):
                return self._review(pull, review)
        for check in (each for found in self._github.checks.values() for each in found):
            if id == (shaped := self._check(check))["id"]:
                return shaped
        kind, _, commit = id.partition("_")
        if kind in ("C", "SCR") and self._github.origin.has(commit):
            return self._commit(commit) if kind == "C" else self._rollup(commit)
        raise _not_found(f"a node with the global id of '{id}'")

    def _user(self, login):
        if not login:
            return None
        name = login.removesuffix("[bot]")
        kind = "User" if name == login else "Bot"
        return {"__typename": kind, "id": f"U_{name}", "login": name, "name": name.title()}

    def _find_repository(self, _, owner, name, **__):
        if f"{owner}/{name}".lower() != self._github.name.lower():
            raise _not_found(f"a Repository with the name '{owner}/{name}'")
        return self._repository()

    def _repository(self):
        github = self._github
        flags = (
            "hasIssuesEnabled",
            "mergeCommitAllowed",
            "rebaseMergeAllowed",
            "squashMergeAllowed",
        )
        return dict.fromkeys(flags, True) | {
            "__typename": "Repository",
            "id": "R_1",
            "databaseId": 1,
            "name": github.name.partition("/")[2],
            "nameWithOwner": github.name,
            "owner": self._user(github.owner) | {"__typename": "Organization"},
            "url": self._url,
            "sshUrl": f"git@github.com:{github.name}.git",
            **dict.fromkeys(("hasWikiEnabled", "isPrivate", "isFork", "isArchived"), False),
            "viewerPermission": github.permissions.get(github.login, "read").upper(),
            "defaultBranchRef": self._ref("main"),
            "ref": lambda _, **given: self._ref(given["qualifiedName"].removeprefix("refs/heads/")),
            "object": self._object,
            "pullRequest": self._find_pull,
            "pullRequests": self._pulls,
        }

    def _ref(self, name):
        if name not in self._branches:
            return None
        target = self._commit(self._branches[name])
        return {"id": f"REF_{name}", "name": name, "prefix": "refs/heads/", "target": target}

    def _object(self, _, oid=None, expression=None):
        origin, name = self._github.origin, oid or expression
        return self._commit(origin.git("rev-parse", name)) if origin.has(name) else None

    def _commit(self, commit):
        fields = {"__typename": "Commit", "id": f"C_{commit}", "oid": commit}
        return fields | {"statusCheckRollup": lambda _: self._rollup(commit)}

    def _rollup(self, commit):
        if not (checks := self._github.checks.get(commit)):
            return None
        latest = {each.name: _STATES.get(each.conclusion, "FAILURE") for each in checks}
        return {
            "__typename": "StatusCheckRollup",
            "id": f"SCR_{commit}",
            "commit": self._commit(commit),
            "state": min(latest.values(), key=("FAILURE", "PENDING", "SUCCESS").index),
            "contexts": self._connection(checks, self._check),
        }

    def _check(self, check):
        if check.is_status:
            return {
                "__typename": "StatusContext",
                "id": f"SC_{check.id}",
                "context": check.name,
                "state": check.conclusion or "PENDING",
                "description": check.log,
                "targetUrl": f"https://ci.example/builds/{check.id}",
                "createdAt": check.created_at,
                "isRequired": False,
            }
        run = {"databaseId": 1, "event": check.event, "workflow": {"name": check.workflow}}
        return {
            "__typename": "CheckRun",
            "id": f"CR_{check.id}",
            "databaseId": check.id,
            "name": check.name,
            "status": "COMPLETED" if check.conclusion else "IN_PROGRESS",
            "conclusion": check.conclusion,
            "startedAt": check.created_at,
            "completedAt": check.conclusion and check.created_at,
            "summary": check.summary,
            "detailsUrl": check.url or f"{self._url}/actions/runs/1/job/{check.id}",
            "url": f"{self._url}/runs/{check.id}",
            "checkSuite": {"app": {"slug": "github-actions"}, "workflowRun": run},
            "isRequired": False,
        }

    def _find_pull(self, _, number):
        if number not in self._github.pulls:
            raise _not_found(f"a PullRequest with the number of {number}")
        return self._pull(self._github.pulls[number])

    def _pulls(self, info, states=None, **given):
        found = [
            pull
            for pull in self._github.pulls.values()
            if pull.state in (states or [pull.state])
            and given.get("headRefName") in (None, pull.branch)
            and given.get("baseRefName") in (None, pull.base)
        ]
        if (given.get("orderBy") or {}).get("direction") == "DESC":
            found.reverse()
        return self._connection(found, self._pull)(info, **given)

    def _create(self, _, input):
        branch, base = input["headRefName"], input["baseRefName"]
        pull = self._github.open_pull(branch, input["title"], input.get("body") or "", base)
        return {"pullRequest": self._pull(pull)}

    def _pull(self, pull):
        head, reviews = pull.heads[-1], [e for e in pull.reviews if self._is_visible(e)]
        threads = [e for e in pull.threads if self._is_visible(e.comments[0].review)]
        opinions = {e.author: e for e in reviews if e.state not in ("COMMENTED", "PENDING")}
        verdicts = {each.state for each in opinions.values() if self._can_push(each.author)}
        written = [*pull.comments, *reviews, *(e for thread in threads for e in thread.comments)]

        def of_reviews(found):
            return self._connection(list(found), lambda each: self._review(pull, each))

        return {
            "__typename": "PullRequest",
            "id": f"PR_{pull.number}",
            **{name: getattr(pull, name) for name in ("number", "url", "title", "body", "state")},
            "author": self._user(pull.fork or self._github.login),
            "closed": pull.state != "OPEN",
            "merged": pull.state == "MERGED",
            "isDraft": False,
            "createdAt": pull.created_at,
            "updatedAt": max([pull.created_at, *(e.edited_at or e.created_at for e in written)]),
            "baseRefName": pull.base,
            "baseRefOid": self._branches.get(pull.base),
            "baseRef": self._ref(pull.base),
            "headRefName": pull.branch,
            "headRefOid": head,
            "headRef": self._ref(pull.branch),
            "headRepositoryOwner": self._user(pull.fork or self._github.owner),
            "isCrossRepository": bool(pull.fork),
            "mergeCommit": pull.merge_commit and self._commit(pull.merge_commit),
            "mergeable": lambda _: self._mergeable(pull),
            "reviewDecision": max(verdicts - {"DISMISSED"}, default=None),
            "statusCheckRollup": lambda _: self._rollup(head),
            "commits": lambda info, **given: self._commits(pull)(info, **given),
            "totalCommentsCount": sum(bool(each.body) for each in written),
            "comments": self._connection(pull.comments, lambda e: self._comment(pull, e, "IC")),
            "reviews": lambda info, states=None, **given: of_reviews(
                each for each in reviews if not states or each.state in states
            )(info, **given),
            "latestReviews": of_reviews({each.author: each for each in reviews}.values()),
            "latestOpinionatedReviews": of_reviews(opinions.values()),
            "reviewThreads": self._connection(threads, lambda each: self._thread(pull, each)),
        }

    def _mergeable(self, pull):
        if pull.state != "OPEN" or not self._github.knows_mergeability:
            return "UNKNOWN"
        has_conflict = self._github.origin.conflict(self._branches[pull.base], pull.heads[-1])
        return "CONFLICTING" if has_conflict else "MERGEABLE"

    def _commits(self, pull):
        listed = self._github.origin.git("rev-list", "--reverse", f"{pull.base}..{pull.heads[-1]}")
        commits = listed.split() or pull.heads[-1:]
        return self._connection(commits, lambda each: {"commit": self._commit(each)})

    def _is_visible(self, review):
        return review.state != "PENDING" or review.author == self._github.login

    def _can_push(self, login):
        return self._github.permissions.get(login) in ("write", "maintain", "admin")

    def _comment(self, pull, comment, prefix):
        is_member = comment.author in self._github.permissions
        return {
            "id": f"{prefix}_{comment.id}",
            "databaseId": comment.id,
            "fullDatabaseId": str(comment.id),
            "url": f"{pull.url}#comment-{comment.id}",
            "author": self._user(comment.author),
            "authorAssociation": "MEMBER" if is_member else "NONE",
            "viewerDidAuthor": comment.author == self._github.login,
            "body": comment.body,
            "bodyHTML": lambda _: references.html(comment.body),
            "isMinimized": comment.is_minimized,
            "createdAt": comment.created_at,
            "publishedAt": comment.created_at,
            "updatedAt": comment.edited_at or comment.created_at,
            "lastEditedAt": comment.edited_at,
            "editor": self._user(comment.editor),
        }

    def _review(self, pull, review):
        own = [(t, each) for t in pull.threads for each in t.comments if each.review is review]
        return self._comment(pull, review, "PRR") | {
            "__typename": "PullRequestReview",
            "state": review.state,
            "submittedAt": None if review.state == "PENDING" else review.created_at,
            "commit": self._commit(review.commit),
            "authorCanPushToRepository": self._can_push(review.author),
            "comments": self._connection(own, lambda pair: self._line_comment(pull, *pair)),
        }

    def _thread(self, pull, thread):
        comments = [each for each in thread.comments if self._is_visible(each.review)]
        return self._place(thread) | {
            "__typename": "PullRequestReviewThread",
            "id": f"PRRT_{thread.id}",
            "isResolved": thread.is_resolved,
            "isOutdated": thread.is_outdated,
            "comments": self._connection(comments, lambda e: self._line_comment(pull, thread, e)),
        }

    def _line_comment(self, pull, thread, comment):
        first = thread.comments[0]
        return {
            **self._comment(pull, comment, "PRRC"),
            **self._place(thread),
            "state": "PENDING" if comment.review.state == "PENDING" else "SUBMITTED",
            "outdated": thread.is_outdated,
            "pullRequestReview": lambda _: self._review(pull, comment.review),
            "replyTo": None if comment is first else self._line_comment(pull, thread, first),
        }

    def _place(self, thread):
        line = None if thread.is_outdated else thread.line
        return {"path": thread.path, "line": line, "originalLine": thread.line}
