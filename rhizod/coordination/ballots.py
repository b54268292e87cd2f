"""Ballots. Nobody sees how the votes stand until all are in, so no voter can anchor another."""

from collections import Counter
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from rhizod.agents.caller import Acting, Caller
from rhizod.coordination import sheets
from rhizod.coordination.lease import Seconds
from rhizod.coordination.sheets import Sheet
from rhizod.rpc.errors import Invalid, Refused, did_you_mean
from rhizod.rpc.registry import Model, Params, method

Option = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
State = Literal["open", "closed"]


class Paper(Model):
    options: list[str]
    voters: list[str]
    status: State = "open"
    serial: str
    """Votes are kept under it, so that those of an earlier ballot of this name cannot count."""


class Vote(Model):
    voter: str
    option: str


class Status(Model):
    ballot_id: str
    status: State
    options: list[str]
    voters: str = Field(description="Names with commas between, or `*` for anyone.")
    voted_count: int


class Tally(Model):
    ballot_id: str
    status: State = "closed"
    total_votes: int
    tally: dict[str, int]
    winner: str | None = Field(description="Null after a tie, or if nobody voted.")


class Ballot(Params):
    id: str

    async def sheet(self, caller: Caller) -> Sheet:
        project = await caller.project()
        return Sheet(project, f"ballot:{project.normalise(self.id, 'ballot')}")


def _id_of(sheet: Sheet) -> str:
    return sheet.name.removeprefix("ballot:")


async def _read(sheet: Sheet) -> tuple[Paper, dict[str, str]]:
    if not (paper := await sheet.get(Paper, "paper")):
        hint = "Check the name, or open it with `rhizoctl ballot open`."
        raise Refused("unknown_ballot", f"There is no ballot '{_id_of(sheet)}'.", hint)
    return paper, {vote.voter: vote.option for vote in await sheet.all(Vote, paper.serial)}


def _status(sheet: Sheet, paper: Paper, votes: dict[str, str]) -> Status:
    return Status(
        ballot_id=_id_of(sheet),
        status=paper.status,
        options=paper.options,
        voters=",".join(paper.voters) or "*",
        voted_count=len(votes),
    )


def _close(sheet: Sheet, paper: Paper) -> None:
    paper.status = "closed"
    sheet.put(paper, "paper")
    sheet.emit("ballot.closed", id=_id_of(sheet))


class Open(Ballot):
    options: list[Option] = Field(min_length=1, max_length=100)
    voters: list[str] = Field([], max_length=1000, description="Empty means anyone.")
    ttl: Seconds = 3600


@method("ballot.open")
async def open_ballot(caller: Caller, params: Open) -> Status:
    """Open a ballot. With listed voters, the last one's vote closes it."""
    found = await params.sheet(caller)
    project = found.project
    if len({option.casefold() for option in params.options}) < len(params.options):
        raise Invalid("invalid_params", "An option is listed twice.", "List each once.")
    voters = [project.normalise(v, "voter") for v in params.voters if params.voters != ["*"]]

    async def decide(sheet: Sheet) -> Status:
        if await sheet.get(Paper, "paper"):
            message = f"Ballot '{_id_of(sheet)}' exists."
            raise Refused("ballot_exists", message, "Choose another name for a new vote.")
        serial = f"votes-{params.request_id}"
        paper = Paper(options=params.options, voters=list(dict.fromkeys(voters)), serial=serial)
        sheet.put(paper, "paper")
        sheet.expire_in(params.ttl)
        sheet.emit("ballot.opened", id=_id_of(sheet))
        return _status(sheet, paper, {})

    return await sheets.change(
        caller.daemon, project, found.name, params.request_id, Status, decide
    )


class Cast(Ballot, Acting):
    vote: Option


@method("ballot.cast")
async def cast(caller: Caller, params: Cast) -> Status:
    """Vote. Until the ballot closes, a later vote replaces an earlier one."""
    found, voter = await params.sheet(caller), (await caller.agent(params.agent)).name

    async def decide(sheet: Sheet) -> Status:
        paper, votes = await _read(sheet)
        if paper.status == "closed":
            raise Refused("ballot_closed", "Ballot is not open.", "`ballot tally` has the result.")
        if paper.voters and voter not in paper.voters:
            hint = f"The voters are: {', '.join(paper.voters)}."
            raise Refused("not_eligible", f"'{voter}' is not eligible to vote.", hint)
        options = {option.casefold(): option for option in paper.options}
        if not (option := options.get(params.vote.casefold())):
            hint = f"{did_you_mean(params.vote, paper.options)}Options: {', '.join(paper.options)}."
            raise Refused("invalid_vote", f"Invalid vote choice '{params.vote}'.", hint)
        sheet.put(Vote(voter=voter, option=option), paper.serial, voter)
        sheet.emit("ballot.cast", id=_id_of(sheet), agent=voter)
        votes[voter] = option
        if paper.voters and votes.keys() >= set(paper.voters):
            _close(sheet, paper)
        return _status(sheet, paper, votes)

    request = params.request_id
    return await sheets.change(caller.daemon, found.project, found.name, request, Status, decide)


@method("ballot.status")
async def status(caller: Caller, params: Ballot) -> Status:
    """How many have voted, and never how."""
    sheet = await params.sheet(caller)
    return _status(sheet, *await _read(sheet))


class Count(Ballot):
    close: bool = Field(False, description="Close it first, with the votes that are in.")


@method("ballot.tally")
async def tally(caller: Caller, params: Count) -> Tally:
    """The result of a closed ballot."""

    async def decide(sheet: Sheet) -> Tally:
        paper, votes = await _read(sheet)
        if paper.status == "open" and not params.close:
            message = f"Ballot '{_id_of(sheet)}' is sealed while it is open: {len(votes)} voted."
            raise Refused("ballot_sealed", message, "Wait for the voters, or pass --close.")
        if paper.status == "open":
            _close(sheet, paper)
        counts = Counter(votes.values())
        leading = [option for option, n in counts.items() if n == max(counts.values())]
        return Tally(
            ballot_id=_id_of(sheet),
            total_votes=len(votes),
            tally={option: counts[option] for option in paper.options},
            winner=leading[0] if len(leading) == 1 else None,
        )

    found, request = await params.sheet(caller), params.request_id
    return await sheets.change(caller.daemon, found.project, found.name, request, Tally, decide)
