"""Ballots. No tally is shown until a ballot closes, so early votes cannot sway later ones."""

from collections import Counter
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from rhizod.base.names import Who
from rhizod.base.rpc.errors import Invalid, Refused, did_you_mean
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.leases import transactions
from rhizod.bus.leases.forgery import StrictReader
from rhizod.bus.leases.lease import Seconds
from rhizod.bus.leases.transactions import Transaction
from rhizod.core.agents.caller import Acting
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import shared_method

Option = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
State = Literal["open", "closed"]


class Paper(Model):
    """The stored definition and state of a ballot."""

    options: list[str]
    voters: list[str]
    status: State = "open"
    serial: str
    """The prefix of this ballot's votes, so that an earlier ballot of the same name adds none."""


class Vote(Model):
    voter: str
    option: str


class Status(Model):
    ballot_id: str
    status: State
    options: list[str]
    voters: Who = Field(description="Names with commas between, or `*` for anyone.")
    voted_count: int


class Tally(Model):
    ballot_id: str
    status: State = "closed"
    total_votes: int
    tally: dict[str, int]
    winner: str | None = Field(description="Null after a tie, or if nobody voted.")


class Ballot(Params):
    id: str

    async def transaction(self, holder: Holder) -> Transaction:
        project = await holder.project()
        return Transaction(
            project, f"ballot:{project.normalise(self.id, 'ballot')}", warn=holder.warn
        )


def _id_of(transaction: Transaction) -> str:
    return transaction.name.removeprefix("ballot:")


async def _paper(transaction: Transaction) -> Paper | None:
    subject, fix = f"Ballot '{_id_of(transaction)}'", "Open a new ballot under another name."
    return await StrictReader(transaction, subject, fix).get(Paper, "paper")


async def _read(transaction: Transaction, *, strict: bool = False) -> tuple[Paper, dict[str, str]]:
    """Return the ballot and each voter's choice. Unless `strict`, a forged vote is left out."""
    if not (paper := await _paper(transaction)):
        hint = "Check the name, or open it with `rhizoctl ballot open`."
        raise Refused("unknown_ballot", f"There is no ballot '{_id_of(transaction)}'.", hint)
    reader: Transaction | StrictReader = transaction
    if strict:
        fix = "Open a new ballot under another name."
        if paper.status == "open":
            fix = "Have the voters cast their votes again, or open a ballot under another name."
        reader = StrictReader(transaction, f"A vote in ballot '{_id_of(transaction)}'", fix)
    return paper, {vote.voter: vote.option for vote in await reader.all(Vote, paper.serial)}


def _status(transaction: Transaction, paper: Paper, votes: dict[str, str]) -> Status:
    return Status(
        ballot_id=_id_of(transaction),
        status=paper.status,
        options=paper.options,
        voters=",".join(paper.voters) or "*",
        voted_count=len(votes),
    )


def _close(transaction: Transaction, paper: Paper) -> None:
    paper.status = "closed"
    transaction.put(paper, "paper")
    transaction.emit("ballot.closed", id=_id_of(transaction))


class Open(Ballot):
    options: list[Option] = Field(min_length=1, max_length=100)
    voters: list[Who] = Field([], max_length=1000, description="Empty means anyone.")
    ttl: Seconds = 3600


@shared_method("ballot.open")
async def open_ballot(holder: Holder, params: Open) -> Status:
    """Open a ballot. With listed voters, the last one's vote closes it."""
    found = await params.transaction(holder)
    project = found.project
    if len({option.casefold() for option in params.options}) < len(params.options):
        raise Invalid("invalid_params", "An option is listed twice.", "List each once.")
    voters = [project.member_named(v, "voter") for v in params.voters if params.voters != ["*"]]

    async def decide(transaction: Transaction) -> Status:
        if await _paper(transaction):
            message = f"Ballot '{_id_of(transaction)}' exists."
            raise Refused("ballot_exists", message, "Choose another name for a new vote.")
        serial = f"votes-{params.request_id}"
        paper = Paper(options=params.options, voters=list(dict.fromkeys(voters)), serial=serial)
        transaction.put(paper, "paper")
        transaction.expire_in(params.ttl)
        transaction.emit("ballot.opened", id=_id_of(transaction))
        return _status(transaction, paper, {})

    return await transactions.change(
        holder.daemon, project, found.name, params.request_id, Status, decide
    )


class Cast(Ballot, Acting):
    vote: Option


@shared_method("ballot.cast")
async def cast(holder: Holder, params: Cast) -> Status:
    """Vote. Until the ballot closes, a later vote replaces an earlier one."""
    found, voter = await params.transaction(holder), (await holder.agent(params.agent)).name

    async def decide(transaction: Transaction) -> Status:
        paper, votes = await _read(transaction)
        if paper.status == "closed":
            raise Refused("ballot_closed", "Ballot is not open.", "`ballot tally` has the result.")
        if paper.voters and voter not in paper.voters:
            hint = f"The voters are: {', '.join(paper.voters)}."
            raise Refused("not_eligible", f"'{voter}' is not eligible to vote.", hint)
        options = {option.casefold(): option for option in paper.options}
        if not (option := options.get(params.vote.casefold())):
            hint = f"{did_you_mean(params.vote, paper.options)}Options: {', '.join(paper.options)}."
            raise Refused("invalid_vote", f"Invalid vote choice '{params.vote}'.", hint)
        transaction.put(Vote(voter=voter, option=option), paper.serial, voter)
        transaction.emit("ballot.cast", id=_id_of(transaction), agent=voter)
        votes[voter] = option
        if paper.voters and votes.keys() >= set(paper.voters):
            _close(transaction, paper)
        return _status(transaction, paper, votes)

    request = params.request_id
    return await transactions.change(
        holder.daemon, found.project, found.name, request, Status, decide
    )


@shared_method("ballot.status")
async def status(holder: Holder, params: Ballot) -> Status:
    """How many have voted, and never how."""
    transaction = await params.transaction(holder)
    return _status(transaction, *await _read(transaction))


class Count(Ballot):
    close: bool = Field(False, description="Close it first, with the votes that are in.")


@shared_method("ballot.tally")
async def tally(holder: Holder, params: Count) -> Tally:
    """The result of a closed ballot."""

    async def decide(transaction: Transaction) -> Tally:
        paper, votes = await _read(transaction, strict=True)
        if paper.status == "open" and not params.close:
            message = (
                f"Ballot '{_id_of(transaction)}' is sealed while it is open: {len(votes)} voted."
            )
            raise Refused("ballot_sealed", message, "Wait for the voters, or pass --close.")
        if paper.status == "open":
            _close(transaction, paper)
        counts = Counter(votes.values())
        leading = [option for option, n in counts.items() if n == max(counts.values())]
        return Tally(
            ballot_id=_id_of(transaction),
            total_votes=len(votes),
            tally={option: counts[option] for option in paper.options},
            winner=leading[0] if len(leading) == 1 else None,
        )

    found, request = await params.transaction(holder), params.request_id
    return await transactions.change(
        holder.daemon, found.project, found.name, request, Tally, decide
    )
