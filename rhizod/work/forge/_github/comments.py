"""A pull request's reviews, conversation and threads on lines, without strangers' text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import trio
from pydantic import AliasPath, Field

from rhizod.base._visible_text import visible_text
from rhizod.work.forge import plain_text
from rhizod.work.forge._github.address import Address
from rhizod.work.forge._github.client import Client
from rhizod.work.forge._github.replies import BACKWARDS, Page, Part
from rhizod.work.forge._github.writers import Writers
from rhizod.work.forge.interface import Comment

MOST_PAGES = 10
"""Pages are read from the newest, so a flood of comments cannot hide those that follow it."""

_LIKELY_WRITERS = {"OWNER", "MEMBER", "COLLABORATOR"}
_POST = (
    "id body createdAt authorAssociation author { __typename login } editor { __typename login }"
)
_LINE_COMMENTS = f"""
{BACKWARDS} nodes {{ {_POST} state isMinimized pullRequestReview {{ id state }} }}"""
_LONG_THREAD = f"""
query Thread($owner: String!, $name: String!, $id: ID!, $before: String) {{
  repository(owner: $owner, name: $name) {{ id }}
  node(id: $id) {{
    ... on PullRequestReviewThread {{
      id comments(last: 100, before: $before) {{ {_LINE_COMMENTS} }}
    }}
  }}
}}"""


class _Account(Part):
    """A person or a bot, which can have the same login. The default is a deleted account."""

    login: str = "ghost"
    kind: str = Field(default="", validation_alias="__typename")


class _Post(Part):
    """A review, or a comment of either kind."""

    id: str
    body: str = Field("", repr=False)
    author: _Account = Field(default_factory=_Account)
    editor: _Account | None = None
    author_association: str = ""
    created_at: str = ""
    submitted_at: str = ""
    state: str = ""
    is_minimized: bool = False
    review_id: str = Field("", validation_alias=AliasPath("pullRequestReview", "id"))
    review_state: str = Field("", validation_alias=AliasPath("pullRequestReview", "state"))

    @property
    def time(self) -> str:
        return self.submitted_at or self.created_at

    @property
    def logins(self) -> list[str]:
        """Those of its author and its last editor, or none unless both are people."""
        editor = self.editor or self.author
        return (
            [self.author.login, editor.login] if self.author.kind == editor.kind == "User" else []
        )

    @property
    def is_shown(self) -> bool:
        states = {self.state, self.review_state}
        return not self.is_minimized and states.isdisjoint({"PENDING", "DISMISSED"})


class _Thread(Part):
    id: str
    is_resolved: bool = False
    path: str = ""
    line: int = 0
    original_line: int = 0
    comments: Page[_Post] | None = None

    @property
    def place(self) -> str:
        path, number = plain_text.line(self.path), self.line or self.original_line
        return f"{path}:{number}" if number else path


class _Discussion(Part):
    id: str
    """Tells a pull request with no comments from an empty reply."""
    reviews: Page[_Post] | None = None
    comments: Page[_Post] | None = None
    threads: Page[_Thread] | None = None


@dataclass(frozen=True)
class _Standing:
    """A post that still stands, before its author has been checked."""

    post: _Post
    time: str
    asks_for_changes: bool = False
    place: str = ""


async def read(client: Client, number: int) -> list[Comment]:
    pages = await _pages(client, number)
    await _complete_threads(client, pages)
    standing = sorted(_standing(pages), key=lambda each: each.time)
    posts = [each.post for each in reversed(standing)]
    posts.sort(key=lambda post: post.author_association not in _LIKELY_WRITERS)
    logins = (login for post in posts for login in post.logins)
    writers = await client.daemon.service(Writers).among(client, logins)
    return await trio.to_thread.run_sync(lambda: list(_comments(standing, writers)))


def _query(address: Address) -> str:
    minimized = "isMinimized" if address.has_newest_schema else ""
    return f"""
    query Comments(
      $owner: String!, $name: String!, $number: Int!,
      $reviews: String, $comments: String, $threads: String
    ) {{
      repository(owner: $owner, name: $name) {{
        pullRequest(number: $number) {{
          id
          reviews(last: 100, before: $reviews) {{
            {BACKWARDS} nodes {{ {_POST} state submittedAt {minimized} }}
          }}
          comments(last: 100, before: $comments) {{ {BACKWARDS} nodes {{ {_POST} isMinimized }} }}
          threads: reviewThreads(last: 100, before: $threads) {{
            {BACKWARDS}
            nodes {{
              id isResolved path line originalLine comments(last: 100) {{ {_LINE_COMMENTS} }}
            }}
          }}
        }}
      }}
    }}"""


async def _pages(client: Client, number: int) -> list[_Discussion]:
    """Read the three lists side by side, and return their pages from the oldest."""
    pages: list[_Discussion] = []
    cursors: dict[str, str] = {}
    for _ in range(MOST_PAGES):
        data = await client.query(_query(client.address), number=number, **cursors)
        pages.insert(0, page := _Discussion.of(data["repository"].get("pullRequest")))
        lists = {"reviews": page.reviews, "comments": page.comments, "threads": page.threads}
        if not any(each and each.next for each in lists.values()):
            break
        for name, each in lists.items():  # a list that has ended gives empty pages from here
            if each and each.page_info and each.page_info.position:
                cursors[name] = each.page_info.position
    return pages


async def _complete_threads(client: Client, pages: Sequence[_Discussion]) -> None:
    """Add their earlier comments to the threads that have more than a page of them."""
    threads = [each for page in pages if page.threads for each in page.threads.nodes]
    requests = 0
    for thread in reversed(threads):
        while not thread.is_resolved and (known := thread.comments) and known.next:
            if (requests := requests + 1) > MOST_PAGES:
                return
            data = await client.query(_LONG_THREAD, id=thread.id, before=known.next)
            thread.comments = _Thread.of(data.get("node")).comments or Page[_Post]()
            thread.comments.nodes += known.nodes


def _standing(pages: Sequence[_Discussion]) -> Iterator[_Standing]:
    reviews = [each for page in pages if page.reviews for each in page.reviews.nodes]
    withdrawn, times = _withdrawn(reviews), {each.id: each.time for each in reviews}
    for review in reviews:
        asks = review.state == "CHANGES_REQUESTED"
        if review.is_shown and review.id not in withdrawn and (asks or review.body.strip()):
            yield _Standing(review, review.time, asks)
    for page in pages:
        conversation = page.comments.nodes if page.comments else []
        yield from (_Standing(post, post.time) for post in conversation if post.is_shown)
        for thread in page.threads.nodes if page.threads else []:
            for post in thread.comments.nodes if thread.comments else []:
                if post.is_shown and not thread.is_resolved and post.review_id not in withdrawn:
                    # It was a draft until its review was submitted.
                    time = max(post.time, times.get(post.review_id, ""))
                    yield _Standing(post, time, post.review_state != "APPROVED", thread.place)


def _withdrawn(reviews: Sequence[_Post]) -> set[str]:
    """Return the ids of the requests for changes whose authors have approved since.

    A push can dismiss that approval, which does not bring the request back.
    """
    satisfied, withdrawn = set(), set()
    for review in sorted(reviews, key=lambda each: each.time)[::-1]:
        author = review.author.kind, review.author.login
        if review.state in ("APPROVED", "DISMISSED"):
            satisfied.add(author)
        elif review.state == "CHANGES_REQUESTED" and author in satisfied:
            withdrawn.add(review.id)
    return withdrawn


def _comments(standing: Sequence[_Standing], writers: set[str]) -> Iterator[Comment]:
    """Yield the comments, with only the writers' text. This is slow, so call it in a thread."""
    for each in standing:
        post = each.post
        text = visible_text(post.body) if post.logins and writers.issuperset(post.logins) else None
        if text != "" or each.asks_for_changes:
            author = plain_text.line(post.author.login)
            yield Comment(post.id, author, text, each.asks_for_changes, each.place)
